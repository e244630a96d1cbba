"""Looks at every image of a data set once: can it be read, is it a copy, what is it like."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.threads import threaded
from taxasieve.imaging.examining import Decoding, examine
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import MEASURES
from taxasieve.store.images import Pixels, has_colour, pixel_hash
from taxasieve.store.record import IDENTITY_SCHEMA

_BATCH = 64
_CONTENT = pl.Schema(
    {
        # The hash of the pixels that the model sees, colours included. It keys the features.
        "pixels": pl.UInt64(),
        "colour": pl.Boolean(),
        # Whether the channels differ at all.
        "tinted": pl.Boolean(),
    }
)


def check_images(items: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Read the images, and add `error`, `measures`, and the identity and `_CONTENT` columns.

    `model_white` is the one scale on which all their images of over 8 bits are read.
    """
    if items.is_empty():
        return items.with_columns(_check_batch(None, items), model_white="white")
    items = items.with_columns(model_white=pl.col("white").max())
    check = partial(_check_batch, items["model_white"][0])
    return items.with_columns(_in_batches("Reading images", check, items, threads))


def as_the_model_sees(checked: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Measure the tinted images again if the model will work in grey.

    A file's own grey is not quite that of its colours, and may lose its scale bar or be blank.
    """
    readable = pl.col("error").is_null()
    decoding = ImageSet.of(checked.filter(readable)).decoding
    tinted = checked.with_row_index("row").filter(readable, "tinted")
    if decoding.colour or tinted.is_empty():
        return checked
    again = _in_batches("Reading images in grey", partial(_measured, decoding), tinted, threads)
    again = again.with_columns(tinted["row"], colour=False)
    return checked.with_row_index("row").update(again, "row").drop("row")


def _in_batches(
    title: str, work: Callable[[pl.DataFrame], pl.DataFrame], items: pl.DataFrame, threads: int
) -> pl.DataFrame:
    tables = []
    with progress.task(title, items.height) as advance:
        for table in threaded(work, items.iter_slices(_BATCH), threads):
            tables.append(table)
            advance(table.height)
    return pl.concat(tables, rechunk=True)


def _measured(
    decoding: Decoding, items: pl.DataFrame, also: Callable[[Pixels | None], None] | None = None
) -> pl.DataFrame:
    errors, identities, viewer = examine(items, decoding, also=also)
    known = iter(identities)
    rows = [(str(error), None, None, None) if error else (None, *next(known)) for error in errors]
    measures = np.zeros((len(rows), len(MEASURES)), np.float32)
    if identities:
        measures[[error is None for error in errors]] = viewer.measures
    table = pl.DataFrame(rows, {"error": pl.String(), **IDENTITY_SCHEMA}, orient="row")
    return table.with_columns(measures=pl.Series(measures))


def _check_batch(white: float | None, items: pl.DataFrame) -> pl.DataFrame:
    contents = []
    table = _measured(Decoding(True, white), items, lambda each: contents.append(_content(each)))
    table = table.hstack(pl.DataFrame(contents, _CONTENT, orient="row"))
    return table.with_columns(pl.when(pl.col("error").is_null()).then(pl.col(_CONTENT.names())))


def _content(pixels: Pixels | None) -> tuple[object, ...]:
    """A row of `_CONTENT`. Grey pictures are often saved with three equal channels."""
    if pixels is None:
        return None, None, None
    if pixels.ndim == 3:
        red, green, blue = pixels[..., 0], pixels[..., 1], pixels[..., 2]
        if not red.tobytes() == green.tobytes() == blue.tobytes():
            return pixel_hash(pixels), has_colour(pixels), True
        pixels = green
    return pixel_hash(pixels), False, False
