"""The pixels that the page shows."""

import base64

import polars as pl

from taxasieve.core.errors import ImageError
from taxasieve.formats.pixels import load_images
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.store.images import encode_png

THUMBNAIL_SIDE = 400
FULL_SIDE = 2400


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def pictures(images: pl.DataFrame, full: bool) -> list[Json]:
    """Each image's `id` and `view`, with its `url` or its `error`.

    They travel in batches, since opening an archive can cost more than a page of its images.
    """
    found = images.select("id", "view").to_dicts()
    for entry, pixels in zip(found, load_images(images), strict=True):
        if isinstance(pixels, ImageError):
            entry["error"] = str(pixels)
        else:
            entry["url"] = _data_url(encode_png(pixels, FULL_SIDE if full else THUMBNAIL_SIDE))
    return found


def references(examples: pl.DataFrame, label: str) -> list[Json]:
    """The training examples of a label, with their original sizes."""
    rows = examples.filter(pl.col("label") == label).select("png", "width", "height").iter_rows()
    return [{"url": _data_url(png), "width": w, "height": h} for png, w, h in rows]
