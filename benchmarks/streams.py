"""Inputs of any size for the speed benchmarks: planktonset's images, no two with equal pixels."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from benchmarks import harness

_HEADER = harness.DATA / "ifcb-bins" / "raw" / "D20220519T124533_IFCB134.hdr"
ROIS = 5000


def planktonset():
    folder = harness.unpacked("planktonset")
    table = pl.read_csv(folder / "labels.csv").with_columns(path=f"{folder}/" + pl.col("image"))
    return table.sample(fraction=1, shuffle=True, seed=0)


def decoded(paths):
    return [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths]


def write_bins(folder, images, numbers):
    """One IFCB bin for each number. An image's serial number is written into its lowest bits."""
    folder.mkdir(parents=True, exist_ok=True)
    images = [images[index % len(images)] for index in range(ROIS)]
    cells = _HEADER.with_suffix(".adc").read_text().splitlines()[0].split(",")
    starts = np.cumsum([0, *(pixels.size for pixels in images)])
    lines = []
    for number, (pixels, start) in enumerate(zip(images, starts, strict=False), 1):
        cells[:2], cells[22:24] = (number, number / 5), (number / 5, number / 12)
        cells[15:18] = pixels.shape[1], pixels.shape[0], start
        lines.append(",".join(map(str, cells)) + "\n")
    pixels = np.concatenate([each.ravel() for each in images])
    places = starts[:-1, None] + 1 + np.arange(21)
    for number in numbers:
        serials = number * ROIS + np.arange(ROIS)
        pixels[places] = pixels[places] & 254 | (serials[:, None] >> np.arange(21) & 1)
        time = datetime(2022, 1, 1) + timedelta(minutes=25 * number)
        stem = folder / f"D{time:%Y%m%dT%H%M%S}_IFCB134"
        stem.with_suffix(".roi").write_bytes(pixels.tobytes())
        stem.with_suffix(".adc").write_text("".join(lines))
        stem.with_suffix(".hdr").write_bytes(_HEADER.read_bytes())


def predict(model, inputs, *options, source=harness.SOURCE):
    """The cost of the whole command, and its images a second."""
    with tempfile.TemporaryDirectory() as out:
        cost = harness.measure("predict", model, inputs, "-o", out, *options, source=source)
        images = pl.read_csv(Path(out, "predictions.csv"))["prediction"].count()
    return {"rate": images / cost.seconds, "images": images, **vars(cost)}
