"""The `quick` recipe on planktonset's given split: its scores, time and memory, from no cache."""

import json
import shutil

import baselines
import harness

SCORES = (
    "accuracy",
    "macro_f1",
    "expected_calibration_error",
    "share_not_reviewed",
    "precision_not_reviewed",
)


def scores(run):
    metrics = json.loads((run / "metrics.json").read_text())
    manifest = json.loads((run / "model" / "manifest.json").read_text())
    checks = manifest["provenance"]["int8_checks"]
    return {name: metrics[name] for name in SCORES} | {"int8_checks": checks}


def main():
    run = harness.WORK / "quick"
    shutil.rmtree(run, ignore_errors=True)
    cost = harness.measure("train", harness.unpacked("planktonset") / "labels.csv", "-o", run)
    manifest = json.loads((run / "model" / "manifest.json").read_text())
    epoch = manifest["provenance"]["training_images"] / baselines.resnet_training_rate()
    times = {"epoch_seconds": epoch, "share_of_an_epoch": cost.seconds / epoch}
    harness.publish("quick", scores(run) | vars(cost) | times)


if __name__ == "__main__":
    main()
