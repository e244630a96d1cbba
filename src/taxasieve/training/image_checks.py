"""Looks at every image of a data set once: can it be read, is it a copy, what is it like."""

import numpy as np
import polars as pl

from taxasieve.data import progress
from taxasieve.data.errors import ImageError
from taxasieve.data.images import BLANK, Pixels, has_colour, is_blank, pixel_hash
from taxasieve.data.record import IDENTITY_SCHEMA
from taxasieve.data.threads import threaded
from taxasieve.formats.pixels import load_identified
from taxasieve.prediction.preprocessing import MEASURES, measure, prepare

_SCHEMA = pl.Schema(
    {
        "error": pl.String(),
        # The hash of the pixels that the model sees, colours included. It keys the features.
        "pixels": pl.UInt64(),
        **IDENTITY_SCHEMA,
        "colour": pl.Boolean(),
        "measures": pl.Array(pl.Float32, len(MEASURES)),
    }
)


def check_images(items: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The items with `error`, `pixels`, their identity, `colour` and `measures` filled in."""
    tables = [pl.DataFrame(schema=_SCHEMA)]
    with progress.task("Reading images", items.height) as advance:
        for table in threaded(_check_batch, items.iter_slices(256), threads):
            tables.append(table)
            advance(table.height)
    return items.with_columns(pl.concat(tables, rechunk=True))


def _check_batch(items: pl.DataFrame) -> pl.DataFrame:
    rows: list[tuple[object, ...]] = []
    particles = []
    for loaded in load_identified(items):
        if not isinstance(loaded, ImageError) and is_blank(loaded.pixels):
            loaded = ImageError(BLANK)
        if isinstance(loaded, ImageError):
            rows.append((str(loaded), None, None, None, None, None))
            continue
        pixels, colour = _without_idle_channels(loaded.pixels)
        height, width = pixels.shape[:2]
        rows.append((None, pixel_hash(pixels), loaded.pixel_hash, width, height, colour))
        particles.append(prepare(pixels, colour=False))
    table = pl.DataFrame(rows, dict(list(_SCHEMA.items())[:-1]), orient="row")
    measures = np.zeros((len(rows), len(MEASURES)), np.float32)
    if particles:
        measures[table["error"].is_null().to_numpy()] = measure(particles)
    return table.with_columns(measures=pl.Series(measures))


def _without_idle_channels(pixels: Pixels) -> tuple[Pixels, bool]:
    """Grey pictures are often saved with three channels. The flag says if there is real colour."""
    if pixels.ndim == 2:
        return pixels, False
    red, green, blue = pixels[..., 0], pixels[..., 1], pixels[..., 2]
    if red.tobytes() == green.tobytes() == blue.tobytes():
        return green, False
    return pixels, has_colour(pixels)
