"""`predict` from disk to table, start-up included, beside the usual networks and the bare engine.

The `quick` model classifies planktonset as its JPEG files, and then as IFCB bins.
"""

import tempfile
from pathlib import Path

import baselines
import harness
import streams

BINS = 12

table, model = streams.planktonset(), harness.quick_run() / "model"
images = streams.decoded(table["path"][: streams.ROIS])
# Measured before and after, since a shared machine's speed drifts.
before = baselines.bare_engine_rate(model, images[:1024])
figures = {"files": streams.predict(model, harness.unpacked("planktonset") / "images")}
with tempfile.TemporaryDirectory() as folder:
    streams.write_bins(Path(folder), images, range(BINS))
    figures["bins"] = streams.predict(model, folder)
rates = {
    "bare_engine": (before + baselines.bare_engine_rate(model, images[:1024])) / 2,
    "inception": baselines.inception_rate(),
    "resnet": baselines.resnet_rate(),
    "plain_pytorch": baselines.plain_pytorch_rate(model, table["path"][:512].to_list()),
}
for each in figures.values():
    each |= {f"times_{name}": each["rate"] / rate for name, rate in rates.items()}
harness.publish("predict_speed", figures | {"rates": rates, "gflops": baselines.matrix_gflops()})
