"""Runs PyOPIA for `against_pyopia.py`, in PyOPIA's own environment. It reads and prints JSON.

The steps and their options are those of PyOPIA's own settings for a SilCam, with the quicker of its
two running backgrounds. It knows only bright fields, so a dark one is inverted. It has no
background for a photograph that stands alone. With several thresholds, only boxes are given.
"""

import json
import logging
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from PIL import Image
from pyopia import background, process

WINDOW = 5


def corrected(job):
    data, files = {"cl": None, "settings": {"general": {"pixel_size": 10}}}, job["files"]
    correct = background.CorrectBackgroundNone()
    if job["is_flow"]:
        correct = background.CorrectBackgroundAccurate("fast", WINDOW, divide_bg=True)
    # As in its own command, the first frames fill the background, and are then searched too.
    for number, path in enumerate(files[: WINDOW * job["is_flow"]] + files):
        pixels = np.asarray(Image.open(path))
        data["imraw"] = (~pixels if job["dark_field"] else pixels) / 255
        data["timestamp"] = pd.Timestamp(number, unit="s")
        if not correct(data).pop("skip_next_steps", False):
            image = data["im_corrected"]
            data["im_minimum"] = image if image.ndim == 2 else image.min(2)
            yield path, data


def boxes_in(job, scratch):
    measure = process.CalculateStats(export_outputpath=scratch, max_coverage=100)
    for path, data in corrected(job):
        for threshold in job["thresholds"]:
            process.Segment(job["area"], threshold, segment_source="im_minimum")(data)
            if len(job["thresholds"]) == 1:
                boxes = measure(data)["stats"][["minr", "minc", "maxr", "maxc"]].dropna()
                found = [(*box, 0) for box in boxes.to_numpy().tolist()]
            else:
                regions = process.measure_particles(data["imbw"], 10**6)
                found = [(*each.bbox, int(each.area)) for each in regions]
            for top, left, bottom, right, area in found:
                yield path, threshold, left, top, right - left, bottom - top, area


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    job, start = json.load(sys.stdin), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        boxes = list(boxes_in(job, scratch))
        print(json.dumps({"seconds": time.perf_counter() - start, "boxes": boxes}))
