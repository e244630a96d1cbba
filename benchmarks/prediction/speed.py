"""`predict` from disk to table, start-up included, beside the usual networks and the bare engine.

The `quick` and `fast` models classify planktonset as its JPEG files, and then as IFCB bins.
"""

import tempfile
from pathlib import Path

from benchmarks import harness, streams
from benchmarks.prediction import baselines

BINS = 12

images = streams.decoded(streams.planktonset()["path"][: streams.ROIS])
models = {name: harness.quick_run(name) / "model" for name in ("quick", "fast")}
# Measured before and after, since a shared machine's speed drifts.
before, figures = baselines.inception_rate(), {}
with tempfile.TemporaryDirectory() as bins:
    streams.write_bins(Path(bins), images, range(BINS))
    for name, model in models.items():
        figures[f"{name}_files"] = streams.predict(
            model, harness.unpacked("planktonset") / "images"
        )
        figures[f"{name}_bins"] = streams.predict(model, bins)
rates = {"inception": (before + baselines.inception_rate()) / 2, "resnet": baselines.resnet_rate()}
for each in figures.values():
    each |= {f"times_{name}": each["rate"] / rate for name, rate in rates.items()}
rates |= {f"bare_{n}": baselines.bare_engine_rate(m, images[:1024]) for n, m in models.items()}
harness.publish("predict_speed", figures | {"rates": rates, "gflops": baselines.matrix_gflops()})
