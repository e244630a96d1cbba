"""`explore` beside `predict` on the same bins, and what a search then costs.

    python -m benchmarks.reviewing.explore_scale [BINS]

Each bin has 5,000 images, and the default is 200 bins.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import harness, streams
from taxasieve.embeddings import search, store
from taxasieve.store.results import open_results


def query_seconds(vectors):
    rng, times = np.random.default_rng(0), []
    for _ in range(5):
        yes, no = (vectors[rng.choice(len(vectors), count)] for count in (5, 50))
        start = time.perf_counter()
        search.best(search.scores(vectors, yes, no), 120)
        times.append(time.perf_counter() - start)
    return np.median(times)


def main(bins):
    model, images = harness.quick_run(), streams.decoded(streams.planktonset()["path"])
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        inputs, out = Path(scratch, "bins"), harness.WORK / "explored-at-scale"
        for first in range(6):
            streams.write_bins(inputs, images[first * streams.ROIS :], range(first, bins, 6))
        explored = harness.measure("explore", inputs, "-o", out, "--overwrite")
        predicted = harness.measure("predict", model, inputs, "-o", Path(scratch, "predicted"))
        vectors = store.embeddings_of(open_results(out), 1).vectors
    size = sum(path.stat().st_size for path in (out / store.FOLDER).iterdir())
    figures = {
        "images": len(vectors),
        "explore": vars(explored),
        "predict": vars(predicted),
        "time_ratio": explored.seconds / predicted.seconds,
        "bytes_an_image": size / len(vectors),
        "query_seconds": query_seconds(vectors),
    }
    harness.publish("explore_scale", figures)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
