"""Time and peak memory of training a detector on 20,000 and on 200,000 background images.

    python -m benchmarks.detection.scale [SMALL LARGE]

The background is unlabelled: planktonset images, each with a few pixels changed so that no two
are equal and no cache helps. The four targets are planktonset classes.
"""

import shutil
import sys

import cv2
import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.detection import sets

FOLDER = sets.FOLDER / "scale"
counts = [int(each) for each in sys.argv[1:]] or [20_000, 200_000]
targets = sets.target_set(0).targets
is_target = pl.col("label").is_in(targets)
sources = sets.planktonset().filter(~is_target)["path"].shuffle(0)
FOLDER.mkdir(parents=True, exist_ok=True)
sets.planktonset().filter(is_target).select("label", image="path").write_csv(FOLDER / "targets.csv")

costs = {}
for count in counts:
    background, run = FOLDER / f"background-{count}", FOLDER / f"run-{count}"
    for number in range(count):
        path = background / str(number // 1000) / f"{number}.png"
        if not path.exists():
            pixels = cv2.imread(sources[number % len(sources)], cv2.IMREAD_GRAYSCALE)
            pixels.flat[1:21] ^= (number >> np.arange(20) & 1).astype(np.uint8)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), pixels)
    shutil.rmtree(run, ignore_errors=True)
    options = [part for target in targets for part in ("--target", target)]
    options += harness.RUNS["resnet"]
    costs[count] = harness.measure(
        "train", FOLDER / "targets.csv", "-o", run, "--background", background, *options
    )
figures = {str(count): vars(cost) for count, cost in costs.items()}
ratio = costs[counts[-1]].seconds / costs[counts[0]].seconds
harness.publish("detection_scale", {**figures, "time_ratio": ratio})
