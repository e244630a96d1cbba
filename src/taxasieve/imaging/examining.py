"""The one way from items to what a network gets: their views and their measures.

Training, prediction, studies and the search for look-alikes all call `examine`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import polars as pl

from taxasieve.core.errors import ImageError
from taxasieve.formats.images.pages import READER as PAGES
from taxasieve.formats.pixels import Loaded, load_identified
from taxasieve.imaging.extracting.whole_frames import WHOLE_FRAME, is_whole_frame
from taxasieve.imaging.preprocessing import prepare
from taxasieve.imaging.viewing import Viewer
from taxasieve.store.images import BLANK, Pixels, is_blank

# From some rows of a table, whether grey is wanted, and a model's white, to their images.
Load = Callable[[pl.DataFrame, bool, float | None], Iterable[Loaded | ImageError]]
# The images of other readers were cut out by an instrument, or by a person.
_PLAIN = ("file", PAGES)


class Decoding(NamedTuple):
    """How a model takes its images. `white` is that of its training images of over 8 bits."""

    colour: bool
    white: float | None = None


class Examined(NamedTuple):
    """One error or None for each item. The other fields cover the readable ones.

    An identity is an image's hash, width and height.
    """

    errors: list[ImageError | None]
    identities: list[tuple[int, int, int]]
    viewer: Viewer


def examine(
    items: pl.DataFrame,
    decoding: Decoding,
    load: Load = load_identified,
    blanks: bool = False,
    also: Callable[[Pixels | None], None] | None = None,
) -> Examined:
    """Load and prepare a batch. Unless `blanks` is set, an image that shows nothing is an error.

    So is a plain image that shows several separate organisms. `also` gets each item's pixels at
    their full size, or None if there are none.
    """
    errors: list[ImageError | None] = []
    particles, identities = [], []
    images = load(items, not decoding.colour, decoding.white)
    for loaded, reader in zip(images, items["reader"], strict=True):
        if also:
            also(None if isinstance(loaded, ImageError) else loaded.pixels)
        if isinstance(loaded, ImageError):
            errors.append(loaded)
        elif not blanks and is_blank(loaded.pixels):
            errors.append(ImageError(BLANK))
        elif not blanks and reader in _PLAIN and is_whole_frame(loaded.pixels):
            errors.append(ImageError(WHOLE_FRAME))
        else:
            errors.append(None)
            particles.append(particle := prepare(loaded.pixels, decoding.colour))
            identities.append((loaded.pixel_hash, particle.width, particle.height))
    return Examined(errors, identities, Viewer(particles))
