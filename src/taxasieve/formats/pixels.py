"""Loads the pixels of items, wherever their reader found them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError, PassingImageError
from taxasieve.formats.images.folders import TiffPages
from taxasieve.formats.reader import Loader, Reader
from taxasieve.formats.sources import PLAIN_READERS, READERS
from taxasieve.store.images import Pixels, decode, from_memory, pixel_hash


class Loaded(NamedTuple):
    """An image, and the hash of its untrimmed grey pixels, which is the same for any model."""

    pixels: Pixels
    pixel_hash: int


def load_images(items: pl.DataFrame, grey: bool = False) -> Iterator[Pixels | ImageError]:
    """Yield each item's pixels in order, or the reason why there are none.

    Neighbouring items in one file share one opening of it. Grey images stay grey without `grey`.
    An item that has a `pixel_hash` gives an error if its file now holds another image.
    """
    return (x if isinstance(x, ImageError) else x.pixels for x in load_unidentified(items, grey))


def load_unidentified(
    items: pl.DataFrame, grey: bool = False, usual: float | None = None
) -> Iterator[Loaded | ImageError]:
    """As `load_identified`, but faster, since hashes are left at 0 unless they must be checked."""
    return load_identified(items, grey, usual, identify=False)


def load_identified(
    items: pl.DataFrame, grey: bool = False, usual: float | None = None, identify: bool = True
) -> Iterator[Loaded | ImageError]:
    """As `load_images`, with each image's hash. `usual` is a model's white, as in `decode`."""
    readers = {
        name: each for each in (*PLAIN_READERS, *READERS, TiffPages()) for name in each.names
    }
    columns = [items[name].to_list() for name in ("reader", "path", "error", "member")]
    for name in ("white", "pixel_hash"):
        columns.append(items[name].to_list() if name in items else [None] * len(items))
    for (name, path, error), group in groupby(zip(*columns, strict=True), lambda row: row[:3]):
        rows, done = list(group), 0
        try:
            if error is not None or name not in readers:
                raise ImageError(error or f"this taxasieve has no reader '{name}'")
            with readers[name].open(path) as load:
                for *_, member, white, expected in rows:
                    pixels = partial(_pixels, load, member, white)
                    scale = None if usual == white else usual
                    yield _attempt(readers[name], pixels, grey, scale, identify, expected)
                    done += 1
        except (ImageError, OSError) as failure:
            yield from [_as_image_error(failure)] * (len(rows) - done)


def _pixels(
    load: Loader, member: str, white: float | None, grey: bool, usual: float | None
) -> Pixels:
    if isinstance(found := load(member, grey), np.ndarray):
        return found
    if isinstance(found, bytes):
        return decode(found, grey, white, usual)
    return from_memory(found, grey, white, usual)


def _attempt(
    reader: Reader,
    load: Callable[[bool, float | None], Pixels],
    grey: bool,
    usual: float | None,
    identify: bool,
    expected: int | None,
) -> Loaded | ImageError:
    try:
        pixels, found = load(grey, usual), 0
        if identify or expected is not None:
            # A JPEG file's own grey is not quite that of its colours, so it is decoded again.
            # So is an image on a model's scale, on which its hash must not depend.
            plain = pixels.ndim == 2 and usual is None
            found = pixel_hash(pixels if plain else load(True, None))
        if expected not in (None, found):
            raise ImageError("the image has been replaced since it was classified")
        return Loaded(reader.trim(pixels), found)
    except (ImageError, OSError) as failure:
        return _as_image_error(failure)


def _as_image_error(failure: ImageError | OSError) -> ImageError:
    if isinstance(failure, FileNotFoundError):
        return ImageError("the file is missing")
    if isinstance(failure, OSError):
        return PassingImageError(f"the file cannot be opened: {failure.strerror or failure}")
    return failure
