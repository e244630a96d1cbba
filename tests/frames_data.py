"""Frames whose contents are known, for tests."""

import json

import cv2
import numpy as np
import polars as pl

BOX = ["x", "y", "width", "height"]
# One spot of dirt on a flow cell.
DIRT = (40, 200, 14, 14)


def frame(boxes, shape=(240, 320), seed=0, level=210, dark_field=False):
    """Dark rectangles in light that falls off to the right, with noise."""
    light = np.linspace(level, 0.8 * level, shape[1]) * np.ones((shape[0], 1))
    for x, y, width, height in boxes:
        light[y : y + height, x : x + width] *= 0.3
    pixels = (light + np.random.default_rng(seed).normal(0, 1.5, shape)).astype(np.uint8)
    return cv2.subtract(np.full_like(pixels, level), pixels) if dark_field else pixels


def passing(number):
    """The two particles in a frame of a flow. No two frames have one in the same place."""
    return [
        (80 + 23 * (number % 9), 10 + 25 * (number % 7), 18, 10),
        (30, 5 + 17 * (number % 11), 12, 12),
    ]


def write_flow(folder, frames, name="{:03}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in frames:
        cv2.imwrite(folder / name.format(number), frame([DIRT, *passing(number)], seed=number))
    return folder


def write_planktoscope(folder, frames, **changes):
    """2 mL were imaged in 20 frames, of 50 mL that hold the catch of 100 litres."""
    stated = {
        "acq_nb_frame": 20,
        "acq_imaged_volume": "2.0000",
        "sample_total_volume": 100,
        "sample_concentrated_sample_volume": 50,
        "process_pixel": 0.75,
        "object_date": "20240501",
        "object_time": "115300",
        "object_lat": "48.5",
        "object_lon": "-4.25",
    }
    write_flow(folder, frames, "11_53_{:02}_000000.png")
    (folder / "metadata.json").write_text(json.dumps(stated | changes))
    return folder


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 20, frames[0].shape[::-1])
    for each in frames:
        writer.write(cv2.cvtColor(each, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def write_tray(path, boxes, seed=0):
    """The light changes from one photograph to the next."""
    path.parent.mkdir(parents=True, exist_ok=True)
    light = np.linspace(1, 1 - 0.12 * (seed % 3), 500)[:, None]
    cv2.imwrite(path, (frame(boxes, (500, 700), seed) * light).astype(np.uint8))
    return path


def boxes_of(found):
    """Sorted, from a particles folder or from what `find_particles` returns."""
    table = found.table if hasattr(found, "table") else pl.read_csv(found / "particles.csv")
    return sorted(table[BOX].rows())


def are_near(found, true, within=2):
    return len(found) == len(true) and np.allclose(sorted(found), sorted(true), atol=within, rtol=0)
