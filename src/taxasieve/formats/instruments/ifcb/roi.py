"""The `.roi` file of a bin: raw 8-bit grey pixels, row by row, with no header."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.store.images import MAX_PIXELS, Pixels

TRUNCATED = "the .roi file ends before this image"


@contextmanager
def open_roi(path: str) -> Iterator[Callable[[str, bool], Pixels]]:
    """Yield a loader for the members that `adc.image_rows` names. Pixels are never rescaled."""
    with open(path, "rb", buffering=0) as file:
        yield lambda member, grey: _load(file, member)


def _load(file: io.FileIO, member: str) -> Pixels:
    pieces = []
    for piece in member.split(";"):
        start, width, height, x, y = map(int, piece.split(","))
        pixels = np.empty((height, width), np.uint8)
        file.seek(start)
        if file.readinto(pixels.data) != pixels.size:
            raise ImageError(TRUNCATED)
        pieces.append((x, y, pixels))
    return pieces[0][2] if len(pieces) == 1 else _stitch(pieces)


def _stitch(pieces: list[tuple[int, int, Pixels]]) -> Pixels:
    """Paste pieces in order at their (x, y). The gap gets the mean of the pixels that touch it."""
    left, top = min(x for x, _, _ in pieces), min(y for _, y, _ in pieces)
    width = max(x + pixels.shape[1] for x, _, pixels in pieces) - left
    height = max(y + pixels.shape[0] for _, y, pixels in pieces) - top
    if width * height > MAX_PIXELS:
        raise ImageError("the stitched image is too large; its lines in the .adc file are damaged")
    canvas, gap = np.zeros((height, width), np.uint8), np.ones((height, width), np.uint8)
    for x, y, pixels in pieces:
        place = np.s_[y - top : y - top + pixels.shape[0], x - left : x - left + pixels.shape[1]]
        canvas[place], gap[place] = pixels, 0
    rim = cv2.dilate(gap, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > gap
    if rim.any():
        canvas[gap == 1] = round(canvas[rim].mean())
    return canvas
