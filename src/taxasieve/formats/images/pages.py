"""TIFF files of several pages. Each page is an image, and `member` is its number from 1."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
from PIL import Image

from taxasieve.core.errors import ImageError
from taxasieve.formats.walking import ends_in
from taxasieve.store.images import MAX_PIXELS

READER = "tiff-page"
MAX_PAGES = 100_000
_SUFFIXES = (".tif", ".tiff")
_DAMAGED = "the TIFF file is truncated or damaged from this page on"
# The tag whose lowest bit marks a smaller copy of another page.
_SUBFILE_TYPE = 254
_FAILURES = (OSError, ValueError, TypeError, SyntaxError, KeyError, Image.DecompressionBombError)

warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def with_pages(items: pl.DataFrame) -> pl.DataFrame:
    """Give each page of a TIFF file a row, with the id `file#page`. Other rows stay as they are."""
    tiffs = items["path"].filter(ends_in(items["path"], _SUFFIXES))
    listed = ((path, _pages(path)) for path in tiffs.unique(maintain_order=True))
    rows = [(path, *page) for path, pages in listed if len(pages) > 1 for page in pages]
    if not rows:
        return items
    pages = pl.DataFrame(rows, dict.fromkeys(("path", "page", "fault"), pl.String), orient="row")
    joined = items.join(pages, "path", "left", maintain_order="left_right")
    return joined.with_columns(
        id=pl.concat_str("id", "page", separator="#", ignore_nulls=True),
        reader=pl.when(pl.col("page").is_null()).then("reader").otherwise(pl.lit(READER)),
        member=pl.coalesce("page", "member"),
        error=pl.coalesce("error", "fault"),
    ).drop("page", "fault")


def has_pages(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES) and len(_pages(path)) > 1


def _pages(path: str) -> list[tuple[str, str | None]]:
    """Each page's number, and a reason if it and those after it cannot be read."""
    pages: list[tuple[str, str | None]] = []
    number = 0
    try:
        with Image.open(path, formats=("TIFF",)) as image:
            for number in range(MAX_PAGES):
                image.seek(number)
                if not image.tag_v2.get(_SUBFILE_TYPE, 0) & 1:  # type: ignore[attr-defined]
                    pages.append((str(number + 1), None))
        return [*pages, (str(MAX_PAGES + 1), f"only {MAX_PAGES:,} pages of a file are read")]
    except EOFError:
        return pages
    except _FAILURES:
        return [*pages, (str(number + 1), _DAMAGED)]


def sample_pages(image: Image.Image, most: int) -> Iterator[np.ndarray]:
    """The values of up to `most` of the pages after the first."""
    with suppress(EOFError, *_FAILURES):
        count = getattr(image, "n_frames", 1)
        for number in range(1, count, count // most + 1):
            image.seek(number)
            yield np.asarray(image)


@contextmanager
def open_pages(path: str) -> Iterator[Callable[[str, bool], Image.Image]]:
    with open(path, "rb") as file:
        with _reading():
            image = Image.open(file, formats=("TIFF",))

        def load(member: str, grey: bool) -> Image.Image:
            with _reading():
                image.seek(int(member) - 1)
                if image.width * image.height <= MAX_PIXELS:
                    image.load()
            return image

        yield load


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (EOFError, *_FAILURES) as error:
        raise ImageError("the page is truncated or damaged") from error
