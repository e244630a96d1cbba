"""The `accurate` recipe on planktonset's given split. Further arguments go to `train`."""

import sys

import harness
from quick import scores

run = harness.WORK / "accurate"
data = harness.unpacked("planktonset") / "labels.csv"
cost = harness.measure(
    "train", data, "-o", run, "--recipe", "accurate", "--overwrite", *sys.argv[1:]
)
harness.publish("accurate", scores(run) | vars(cost))
