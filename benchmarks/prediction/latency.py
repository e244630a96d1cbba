"""`Model.predict` on one array at a time, beside a batch of the same, with the quick model."""

import time

import numpy as np

import taxasieve
from benchmarks import harness, streams

images = streams.decoded(streams.planktonset()["path"][:500])
model = taxasieve.Model.load(harness.quick_run())
model.predict(images[0])
times = []
for image in images:
    start = time.perf_counter()
    model.predict(image)
    times.append(1000 * (time.perf_counter() - start))
start = time.perf_counter()
model.predict(images)
batched = 1000 * (time.perf_counter() - start) / len(images)
median, slow = np.percentile(times, [50, 95])
figures = {"median_ms": median, "p95_ms": slow, "batched_ms": batched, "ratio": median / batched}
harness.publish("predict_latency", figures)
