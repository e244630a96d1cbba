"""Drawn particles for the detector's tests: rings and crosses among bars, dots and blocks."""

from datetime import datetime, timedelta

import cv2
import numpy as np
import polars as pl

COUNTS = {"ring": 120, "cross": 120, "bar": 300, "dot": 300, "block": 180, "<i>near</i> ring": 20}
LOOKALIKE = "<i>near</i> ring"
SETTINGS = {
    "split": {"test": 0.2, "val": 0.2},
    "augment": [],
    "head": {"hidden": 32, "views": 2, "epochs": 1, "min_steps": 120, "batch": 64},
    "network": {"backbone": "resnet10t", "pretrained": False, "size": 20, "cut": 3, "int8": False},
    "detector": {"targets": ["ring", "cross"], "gate_size": 0, "views": 1, "mining_epochs": 8},
}


def draw(kind, rng):
    image = np.full((32, 32), 230, np.uint8)
    x, y = rng.integers(14, 19, 2).tolist()
    r, ink = int(rng.integers(8, 13)), int(rng.integers(20, 90))
    if kind in ("ring", LOOKALIKE):
        cv2.ellipse(image, (x, y), (r, r), 0, 0, 360 if kind == "ring" else 350, ink, 2)
    if kind in ("cross", "bar"):
        cv2.line(image, (x - r, y), (x + r, y), ink, 2)
    if kind == "cross":
        cv2.line(image, (x, y - r), (x, y + r), ink, 2)
    if kind == "dot":
        cv2.circle(image, (x, y), r // 3, ink, -1)
    if kind == "block":
        cv2.rectangle(image, (x - r, y - r), (x + r, y + r), ink, -1)
    return image + rng.integers(0, 6, image.shape, np.uint8)


def write_particles(folder):
    """Write the images and a table of them, with times over ten days. Return the table's path."""
    rng, rows = np.random.default_rng(0), []
    for kind in np.repeat(list(COUNTS), list(COUNTS.values())).tolist():
        name = f"{len(rows)}.png"
        cv2.imwrite(str(folder / name), draw(kind, rng))
        time = datetime(2024, 5, 1) + timedelta(days=len(rows) % 10)
        rows.append({"image": name, "label": kind, "time": time.isoformat()})
    pl.DataFrame(rows).write_csv(folder / "labels.csv")
    return folder / "labels.csv"
