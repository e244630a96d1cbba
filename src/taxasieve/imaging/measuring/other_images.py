"""Finds the organism in the images of instruments other than the IFCB.

On a microscope's grey background the IFCB's method serves. On the white of a scanner or the black
of a UVP it finds edges in the noise, while those instruments' own sizes are from a threshold.
benchmarks/prediction/measuring.py compares both with the instruments' tables.
"""

import cv2
import numpy as np

from taxasieve.imaging.measuring.segmentation import blobs_of, filled, find_blobs
from taxasieve.store.images import Pixels

_LONGEST = 1024
_WHITE = 232
# A pixel belongs to the organism beyond the largest of these: a share of the image's contrast, a
# multiple of the background's noise, and some grey levels.
_SHARE, _NOISES, _LEVELS = 0.1, 6, 10


def organism_of(grey: Pixels) -> tuple[list[np.ndarray], float]:
    """The blobs, largest first, and how many of the image's pixels one of theirs is across."""
    if (scale := max(*grey.shape, _LONGEST) / _LONGEST) > 1:
        size = [max(1, round(side / scale)) for side in grey.shape[::-1]]
        grey = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
    ground = np.median(_rim(grey))
    dark_field = ground < 128 and grey.mean() >= ground
    on_grey = ground < _WHITE and not dark_field
    return (on_grey and find_blobs(grey)) or by_threshold(grey), scale


def by_threshold(grey: Pixels) -> list[np.ndarray]:
    away = np.abs(grey.astype(np.float32) - np.median(_rim(grey)))
    level = max(_SHARE * away.max(), _NOISES * np.median(_rim(away)), _LEVELS)
    mask = cv2.morphologyEx((away > level).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), "u1"))
    return blobs_of(filled(mask), 0)


def _rim(image: np.ndarray) -> np.ndarray:
    return np.r_[image[0], image[-1], image[:, 0], image[:, -1]]
