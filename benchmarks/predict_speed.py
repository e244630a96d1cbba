"""`predict` from disk to table, start-up included, beside the usual networks and the bare engine.

The `quick` model classifies planktonset's JPEG files. A detector of four taxa classifies a stream
that is 99% background, as IFCB bins, drawn from the images that it was not trained on.
"""

import tempfile
from pathlib import Path

import baselines
import harness
import polars as pl
import streams

TARGETS = 4
BINS = 12


def predict(model, inputs):
    with tempfile.TemporaryDirectory() as out:
        cost = harness.measure("predict", model, inputs, "-o", out)
        images = pl.read_csv(Path(out, "predictions.csv"))["prediction"].count()
    return {"rate": images / cost.seconds, "images": images, **vars(cost)}


def detector(table):
    """A default detector of classes with 300 to 900 images, and its targets."""
    sizes = table["label"].value_counts().filter(pl.col("count").is_between(300, 900))
    targets = sizes["label"].sort().sample(TARGETS, seed=0).to_list()
    run = harness.WORK / "speed-detector"
    if not (run / "metrics.json").exists():
        options = [part for target in targets for part in ("--target", target)]
        harness.measure("train", "-o", run, "--previous", harness.quick_run(), *options)
    return run, targets


def main():
    table, model = streams.planktonset(), harness.quick_run() / "model"
    run, targets = detector(table)
    images = streams.decoded(table["path"][:2048])
    before = baselines.bare_engine_rate(model, images)
    quick = predict(model, harness.unpacked("planktonset") / "images")
    rates = {
        "bare_engine": (before + baselines.bare_engine_rate(model, images)) / 2,
        "inception": baselines.inception_rate(),
        "resnet": baselines.resnet_rate(),
        "plain_pytorch": baselines.plain_pytorch_rate(model, table["path"][:512].to_list()),
    }
    unseen, wanted = table.filter(pl.col("split") != "train"), pl.col("label").is_in(targets)
    rare = streams.ROIS // 100
    stream = pl.concat(
        [unseen.filter(wanted)[:rare], unseen.filter(~wanted)[: streams.ROIS - rare]]
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = stream["path"].shuffle(0)
        streams.write_bins(Path(folder), streams.decoded(paths), range(BINS))
        detection = predict(run, folder)
    figures = {
        "rates": rates,
        "matrix_gflops": baselines.matrix_gflops(),
        "quick": quick | {f"times_{name}": quick["rate"] / rate for name, rate in rates.items()},
        "detector": detection | {"times_inception": detection["rate"] / rates["inception"]},
    }
    harness.publish("predict_speed", figures)


if __name__ == "__main__":
    main()
