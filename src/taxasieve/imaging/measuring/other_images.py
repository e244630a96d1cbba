"""Finds the organism in the images of instruments other than the IFCB.

On a microscope's grey background the IFCB's method serves. On the white of a scanner or the black
of a UVP it finds edges in the noise, while those instruments' own sizes are from a threshold. On a
coloured background, such as BIODISCOVER's, an animal's pale parts vanish in grey.
benchmarks/prediction/measuring.py compares the first two with the instruments' tables.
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
# The contrast is at most this multiple of this quantile, or a pale animal would be only its eye.
_MULTIPLE, _QUANTILE = 2, 0.95
# A background is coloured if two of its channels are so many levels apart. The second share applies
# there. With it, the two views of a stream invertebrate agree best.
_COLOURED, _SHARE_ON_COLOUR = 60, 0.2
# Uneven light is a quadratic surface, which is fitted on a grid of this size.
_GRID = 32
_Y, _X = np.indices((_GRID, _GRID)).reshape(2, -1) / _GRID
_SURFACE = np.c_[np.ones(_GRID**2), _X, _Y, _X**2, _X * _Y, _Y**2]


def as_grey(image: Pixels) -> Pixels:
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def organism_of(image: Pixels) -> tuple[list[np.ndarray], float]:
    """The blobs, largest first, and how many of the image's pixels one of theirs is across."""
    if (scale := max(*image.shape, _LONGEST) / _LONGEST) > 1:
        size = [max(1, round(side / scale)) for side in image.shape[1::-1]]
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    if np.ptp(np.median(_rim(image), axis=0)) >= _COLOURED:
        return _by_colour(image), scale
    grey = as_grey(image)
    ground = np.median(_rim(grey))
    dark_field = ground < 128 and grey.mean() >= ground
    on_grey = ground < _WHITE and not dark_field
    return (on_grey and find_blobs(grey)) or by_threshold(grey), scale


def by_threshold(grey: Pixels) -> list[np.ndarray]:
    return _standing_out(np.abs(grey.astype(np.float32) - np.median(_rim(grey))), _SHARE)


def _by_colour(image: Pixels) -> list[np.ndarray]:
    cells = cv2.resize(image, (_GRID, _GRID), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    ground = np.median(_rim(image), axis=0)
    for _ in range(3):
        away = np.abs(cells - ground).max(1)
        # The organism may fill most of the image, but seldom most of its rim.
        clear = away <= 2 * np.median(_rim(away.reshape(_GRID, _GRID))) + 1
        ground = _SURFACE @ np.linalg.lstsq(_SURFACE[clear], cells[clear])[0]
    ground = cv2.resize(ground.reshape(_GRID, _GRID, 3).astype(np.float32), image.shape[1::-1])
    change = np.abs(cv2.GaussianBlur(image - ground, (3, 3), 0))
    return _standing_out(np.max(cv2.split(change), axis=0), _SHARE_ON_COLOUR)


def _standing_out(away: np.ndarray, share: float) -> list[np.ndarray]:
    level = max(_NOISES * np.median(_rim(away)), _LEVELS)
    if len(above := away[away > level]):
        level = max(level, share * min(above.max(), _MULTIPLE * np.quantile(above, _QUANTILE)))
    mask = cv2.morphologyEx((away > level).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), "u1"))
    return blobs_of(filled(mask), 0)


def _rim(image: np.ndarray) -> np.ndarray:
    return np.r_[image[0], image[-1], image[:, 0], image[:, -1]]
