"""Trains on planktonset's given split: scores, time and memory, from no cache.

python -m benchmarks.training.quick [quick] [fast] [resnet]
"""

import json
import shutil
import sys

from benchmarks import harness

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
    for name in sys.argv[1:] or harness.RUNS:
        shutil.rmtree(run := harness.WORK / name, ignore_errors=True)
        cost = harness.measure(
            "train", harness.labels("planktonset"), "-o", run, *harness.RUNS[name]
        )
        harness.publish(name, scores(run) | vars(cost))


if __name__ == "__main__":
    main()
