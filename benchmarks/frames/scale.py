"""The memory that a large scan takes, and how time and memory grow with the number of frames.

    python -m benchmarks.frames.scale

The scan is made: 350 megapixels of 16 bits, with PlanktonSet's images at four times their size.
"""

import os
import shutil
from itertools import product

import cv2
import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.frames import made
from benchmarks.frames.finding import FOLDER, flow_frames, made_once, matched, scores

SCAN, CELL, ENLARGED = (15_000, 23_400), 600, 4


def make_scan(path):
    rng, truth = np.random.default_rng(0), []
    camera, waiting = made.Camera("planktonset", rng), made.images("planktonset", dev=False)
    light = np.linspace(62_000, 56_000, SCAN[1], dtype=np.float32)
    pixels = np.empty(SCAN, np.uint16)
    noise = rng.normal(0, 300, (CELL, CELL)).astype(np.float32)
    for y, x in product(*(range(0, side, CELL) for side in SCAN)):
        while max((found := camera.ink_of(next(waiting)["image"]))[0].shape) * ENLARGED > CELL - 60:
            pass
        ink = cv2.resize(found[0], None, fx=ENLARGED, fy=ENLARGED)
        left, top = rng.integers(CELL - 50 - np.array(ink.shape[::-1])).tolist()
        made.lay(cell := np.zeros((CELL, CELL), np.float32), ink, left, top)
        pixels[y : y + CELL, x : x + CELL] = light[x : x + CELL] * (1 - 0.95 * cell) + noise
        box = ENLARGED * np.array(found[1]) + (x + left, y + top, 0, 0)
        truth.append((str(path), *box.tolist()))
    cv2.imwrite(path, pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    return pl.DataFrame(truth, ["frame", *made.BOX], orient="row")


def timed(inputs):
    shutil.rmtree(out := FOLDER / "scale-particles", ignore_errors=True)
    return vars(harness.measure("extract", inputs, "-o", out, "--threads", 1)), out


def scan():
    truth = make_scan(path := (FOLDER / "scan.tif").resolve())
    cost, out = timed(path)
    path.unlink()
    found = pl.read_csv(out / "particles.csv")
    return cost | scores(matched(truth, found), found)


def growth():
    frames, figures = sorted(flow_frames("planktonset", False)[0].iterdir()), {}
    for count in (240, 2400):
        shutil.rmtree(folder := FOLDER / "many", ignore_errors=True)
        folder.mkdir()
        for number in range(count):
            os.link(frames[number % len(frames)], folder / f"{number:05}.jpg")
        figures[f"{count} frames"] = timed(folder)[0]
    return figures


def video_growth():
    figures = {}
    for animals in (30, 300):
        path = FOLDER / f"growth-{animals}.mp4"
        frames = made_once(made.video, "planktonset", path, animals, False)["frame_number"].max()
        figures[f"a video of {frames} frames"] = timed(path)[0]
    return figures


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    harness.publish("frames-scale", {"scan": scan(), **growth(), **video_growth()})
