"""The `accurate` recipe on a given split, from no cache. Further arguments go to `train`.

python -m benchmarks.training.accurate planktonset --minutes 15
python -m benchmarks.training.accurate lifewatch --minutes 30
"""

import shutil
import sys

from benchmarks import harness
from benchmarks.training.quick import scores

name, *options = sys.argv[1:]
shutil.rmtree(run := harness.WORK / f"accurate-{name}", ignore_errors=True)
cost = harness.measure("train", harness.labels(name), "-o", run, "--recipe", "accurate", *options)
harness.publish(run.name, scores(run) | vars(cost))
