"""One scale for all the images of an input that have more than 8 bits.

Scaled each by itself, an image whose peak is 260 would be 16 times darker than one with 250.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import polars as pl
from PIL import Image

from taxasieve.core.errors import ImageError
from taxasieve.formats.images.pages import sample_pages
from taxasieve.store.images import raw_samples, white_of

_GLANCES, _MOST_READ = 24, 1000
_DEEP_SUFFIXES = r"(?i)\.(png|tiff?)$"


def white_among(names: Sequence[str] | pl.Series, read: Callable[[str], bytes]) -> float | None:
    """The value that is white in these image files, going by some of them. None for 8 bits."""
    names = pl.Series(names, dtype=pl.String)
    names, white = names.filter(names.str.contains(_DEEP_SUFFIXES)), 0.0
    for most in (_GLANCES, _MOST_READ):
        for name in names.gather_every(len(names) // most + 1):
            with suppress(ImageError, OSError):
                white = max(white, _white(read(name)))
            if white == 65535:
                break
        if not white:
            break
    return white or None


def _white(data: bytes) -> float:
    # A PNG file states its depth in this byte.
    if data.startswith(b"\x89PNG") and data[24:25] != b"\x10":
        return 0
    if (samples := raw_samples(data)).dtype == np.uint8:
        return 0
    with Image.open(io.BytesIO(data)) as image:
        return max(white_of(each) for each in chain([samples], sample_pages(image, _MOST_READ)))
