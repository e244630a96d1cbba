"""Removes the scale bar and label that ZooProcess and the UVP burn in under an organism."""

import cv2
import numpy as np

from taxasieve.data.images import Pixels

# The customary fixed crop is 31 rows, but organisms reach into those. Here it is only a bound.
_TALLEST_FOOTER = 31
_BLANK_BAND = 4
_SHORTEST_BAR = 8


def remove_scale_bar(pixels: Pixels) -> Pixels:
    """Cut off the lowest marks in an image if they are a scale bar; else return it unchanged.

    They are one if a blank band parts them from all else, they are drawn in full contrast, and they
    include a free-standing horizontal line. The band itself is kept, for faint antennae.
    """
    grey = pixels if pixels.ndim == 2 else pixels[..., 1]
    # Rows run upwards from here on. Twice the footer's height leaves room for a margin below it.
    strip = grey[: -2 * _TALLEST_FOOTER - _BLANK_BAND : -1]
    contrast = 255 - strip if strip[0].mean() > 127 else strip
    inked = (contrast.max(axis=1) > 128).tobytes()
    bottom = inked.find(b"\1")
    top = inked.find(bytes(_BLANK_BAND), max(bottom, 0))
    if bottom < 0 or not 0 < top - bottom <= _TALLEST_FOOTER:
        return pixels
    footer = contrast[bottom:top]
    solid = footer > 200
    if np.count_nonzero(footer > 64) > 2 * np.count_nonzero(solid) or not _has_bar(solid):
        return pixels
    return pixels[: len(pixels) - top]


def _has_bar(solid: np.ndarray) -> bool:
    """Whether some stroke fills its bounding box and is at least three times as long as thick."""
    _, _, boxes, _ = cv2.connectedComponentsWithStats(solid.view(np.uint8))
    _, _, width, height, area = boxes[1:].T
    return bool(((width >= np.maximum(_SHORTEST_BAR, 3 * height)) & (area == width * height)).any())
