"""`predict` from disk to table, start-up included, beside the usual networks and the bare engine.

    python benchmarks/predict_speed.py [quick] [one-target] [four-targets]

The `quick` model classifies planktonset's JPEG files. A detector classifies a stream that is 99%
background, as IFCB bins, drawn from the images that it was not trained on.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import baselines
import harness
import polars as pl
import streams

BINS = 12


def predict(model, inputs):
    with tempfile.TemporaryDirectory() as out:
        cost = harness.measure("predict", model, inputs, "-o", out)
        images = pl.read_csv(Path(out, "predictions.csv"))["prediction"].count()
    return {"rate": images / cost.seconds, "images": images, **vars(cost)}


def trained_detector(table, count):
    """A default detector of classes with 300 to 900 images, and its targets."""
    sizes = table["label"].value_counts().filter(pl.col("count").is_between(300, 900))
    targets = sizes["label"].sort().sample(4, seed=0)[:count].to_list()
    run = harness.WORK / f"speed-detector-{count}"
    if not (run / "metrics.json").exists():
        options = [part for target in targets for part in ("--target", target)]
        harness.measure("train", "-o", run, "--previous", harness.quick_run(), *options)
    return run, targets


def quick(table):
    model, images = harness.quick_run() / "model", streams.decoded(table["path"][:1024])
    before = baselines.bare_engine_rate(model, images)
    figures = predict(model, harness.unpacked("planktonset") / "images")
    rates = {
        "bare_engine": (before + baselines.bare_engine_rate(model, images)) / 2,
        "inception": baselines.inception_rate(),
        "resnet": baselines.resnet_rate(),
        "plain_pytorch": baselines.plain_pytorch_rate(model, table["path"][:512].to_list()),
    }
    figures |= {f"times_{name}": figures["rate"] / rate for name, rate in rates.items()}
    return figures | {"rates": rates, "matrix_gflops": baselines.matrix_gflops()}


def detector(count, table):
    run, targets = trained_detector(table, count)
    unseen, wanted = table.filter(pl.col("split") != "train"), pl.col("label").is_in(targets)
    rare = streams.ROIS // 100
    parts = [unseen.filter(wanted)[:rare], unseen.filter(~wanted)[: streams.ROIS - rare]]
    with tempfile.TemporaryDirectory() as folder:
        images = streams.decoded(pl.concat(parts)["path"].shuffle(0))
        streams.write_bins(Path(folder), images, range(BINS))
        figures = predict(run, folder)
    inception = baselines.inception_rate()
    return figures | {"inception": inception, "times_inception": figures["rate"] / inception}


PARTS = {"quick": quick, "one-target": partial(detector, 1), "four-targets": partial(detector, 4)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        harness.publish(f"predict_speed_{part}", PARTS[part](streams.planktonset()))
