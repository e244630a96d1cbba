"""Loads the pixels of items, wherever their reader found them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby

import polars as pl

from taxasieve.data.errors import ImageError
from taxasieve.data.images import MAX_FILE_BYTES, Pixels, decode
from taxasieve.formats.ecotaxa.archive import FOLDER_READER, ZIP_READER, open_zipped_images
from taxasieve.formats.ecotaxa.scale_bar import remove_scale_bar
from taxasieve.formats.ifcb.roi import open_roi

# Opens the file at a path, and yields a function from (member, grey) to pixels.
Opener = Callable[[str], AbstractContextManager[Callable[[str, bool], Pixels]]]


@contextmanager
def _open_file(path: str) -> Iterator[Callable[[str, bool], Pixels]]:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        data = file.read(size)
    yield lambda member, grey: decode(data, grey)


@contextmanager
def _open_vignette(path: str) -> Iterator[Callable[[str, bool], Pixels]]:
    with _open_file(path) as load:
        yield lambda member, grey: remove_scale_bar(load(member, grey))


_OPENERS: dict[str, Opener] = {
    "file": _open_file,
    "ifcb": open_roi,
    FOLDER_READER: _open_vignette,
    ZIP_READER: open_zipped_images,
}


def load_images(items: pl.DataFrame, grey: bool = False) -> Iterator[Pixels | ImageError]:
    """Yield each item's pixels in order, or the reason why there are none.

    Neighbouring items in one file share one opening of it. Grey images stay grey without `grey`.
    """
    columns = (items[name].to_list() for name in ("reader", "path", "error", "member"))
    for (reader, path, error), rows in groupby(zip(*columns, strict=True), lambda row: row[:3]):
        members = [row[3] for row in rows]
        done = 0
        try:
            if error is not None:
                raise ImageError(error)
            with _OPENERS[reader](path) as load:
                for member in members:
                    yield _attempt(load, member, grey)
                    done += 1
        except (ImageError, OSError) as failure:
            yield from [_as_image_error(failure)] * (len(members) - done)


def _attempt(load: Callable[[str, bool], Pixels], member: str, grey: bool) -> Pixels | ImageError:
    try:
        return load(member, grey)
    except (ImageError, OSError) as failure:
        return _as_image_error(failure)


def _as_image_error(failure: ImageError | OSError) -> ImageError:
    if isinstance(failure, FileNotFoundError):
        return ImageError("the file is missing")
    if isinstance(failure, OSError):
        return ImageError(f"the file cannot be opened: {failure.strerror or failure}")
    return failure
