"""Tells masks, plots and copies from photographs by their pixels."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.formats.reader import read_file
from taxasieve.formats.walking import file_stamp
from taxasieve.store.images import Pixels, decode

T = TypeVar("T")
# Of an image and its photograph. Either is None if there is none that can be read.
Test = Callable[[Pixels | None, Pixels | None], bool]
_LOOKED_AT = 5
_LABELS = 12


def look_at(read: Callable[[str], bytes], name: str) -> Pixels | None:
    """An image in grey, or None if it cannot be read."""
    with suppress(ImageError, OSError):
        return decode(read(name), True)
    return None


def some_of(files: Sequence[T]) -> Sequence[T]:
    """A few, spread evenly. One program wrote all the files of a kind, so these stand for them."""
    return files[:: -(-len(files) // _LOOKED_AT) or 1]


def passing(folder: Path, pairs: Sequence[tuple[str, str | None]], test: Test) -> list[str]:
    """The files that pass a test against their photograph. If a few agree, no more are opened."""

    def passes(pair: tuple[str, str | None]) -> bool:
        paths = [os.path.join(folder, name) for name in pair if name]
        return _tested(test, tuple(paths), tuple(map(file_stamp, paths)))

    verdicts = set(map(passes, some_of(pairs)))
    return [
        pair[0] for pair in pairs if True in verdicts and (False not in verdicts or passes(pair))
    ]


@lru_cache(maxsize=2**16)
def _tested(test: Test, paths: tuple[str, ...], stamps: tuple[str, ...]) -> bool:
    """Cached until a file's stamp changes, since a station lists its folders again and again."""
    image, photograph = (*(look_at(read_file, path) for path in paths), None)[:2]
    return test(image, photograph)


def is_mask(grey: Pixels | None) -> bool:
    """Whether it has two shades only, or is black and white but for the blur of JPEG."""
    if grey is None:
        return False
    shades = np.bincount(grey.ravel(), minlength=256)
    between = shades[48:208].sum()
    ends = min(shades[:16].sum(), shades[240:].sum())
    return bool(np.count_nonzero(shades) <= 2 or between < 0.02 * ends)


def is_flat(grey: Pixels | None) -> bool:
    """Whether most of it is of one exact shade, as a plot is, and a camera's picture is not."""
    return grey is not None and bool(np.bincount(grey.ravel()).max() > 0.5 * grey.size)


def is_mask_of(image: Pixels | None, photograph: Pixels | None) -> bool:
    """Whether an image is its photograph's mask, even with several labels or soft edges.

    Where the photographs are silhouettes themselves, few shades prove nothing.
    """
    if image is None or is_mask(photograph):
        return False
    if photograph is None or is_mask(image):
        return is_mask(image)
    shades, others = (np.count_nonzero(np.bincount(each.ravel())) for each in (image, photograph))
    if shades <= _LABELS and others > 2 * shades:
        return True
    filled = _filled(image)
    return filled > max(0.2, 3 * _filled(photograph)) and abs(_likeness(image, photograph)) > 0.6


def _filled(grey: Pixels) -> float:
    """The share of the figure that is plain white on a black ground, or plain black on white."""
    grey = 255 - grey if np.median(grey) > 127 else grey
    return float((grey >= 240).sum() / max((grey >= 48).sum(), 1)) if np.median(grey) < 16 else 0


def is_plot_of(image: Pixels | None, photograph: Pixels | None) -> bool:
    return is_flat(image) and photograph is not None and not is_flat(photograph)


def is_same_picture(one: Pixels | None, other: Pixels | None) -> bool:
    """Whether one is the other, perhaps smaller, in other shades, or compressed otherwise."""
    if one is None or other is None:
        return False
    small, large = sorted((one, other), key=np.size)
    height, width = small.shape
    if abs(large.shape[1] * height / large.shape[0] - width) > 1 + width / height:
        return False
    return _likeness(small, large) > 0.97


def _likeness(one: Pixels, other: Pixels) -> float:
    """The correlation of their shades, once they have one size."""
    small, large = sorted((one, other), key=np.size)
    pair = small, cv2.resize(large, small.shape[::-1], interpolation=cv2.INTER_AREA)
    # Blurred, so that noise and a shift of half a pixel do not count.
    blurred = (cv2.GaussianBlur(np.asarray(each, np.float64), (0, 0), 1) for each in pair)
    first, second = (each.ravel() - each.mean() for each in blurred)
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) or 1))
