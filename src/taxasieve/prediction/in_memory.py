"""Brings arrays, Pillow images, paths and tables of items to the form that the predictor takes."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from PIL import Image

from taxasieve.core.errors import ImageError, TaxasieveError, listing, log
from taxasieve.formats.images.depths import white_among
from taxasieve.formats.images.pages import has_pages
from taxasieve.formats.images.scale_bar import remove_scale_bar
from taxasieve.formats.pixels import Loaded, load_identified
from taxasieve.formats.reader import read_file
from taxasieve.formats.sources import list_units
from taxasieve.formats.tables.image_tables import individuals_of
from taxasieve.formats.tables.origins import MemoryTable, PandasTable, origin_of
from taxasieve.formats.tables.sheets import column_key
from taxasieve.imaging.examining import Load
from taxasieve.store.images import from_memory
from taxasieve.store.items import ReadOptions, make_items

OneImage = np.ndarray | Image.Image | str | os.PathLike[str]
Images = OneImage | Iterable[OneImage] | pl.DataFrame | pl.LazyFrame | PandasTable


def as_items(images: Images, specimen: str | None = None) -> tuple[pl.DataFrame, Load]:
    """A table with one row an image, and what loads its rows. `specimen` is a model's rule."""
    if isinstance(images, pl.LazyFrame):
        images = images.collect()
    if isinstance(images, pl.DataFrame | PandasTable):
        table = cast(MemoryTable, origin_of(images, "image"))
        if named := [name for name in table.rows.columns if column_key(name) == "image"]:
            items, load = _listed(table.rows[named[0]].to_list())
            named_by = items["path"].fill_null("")
            return items.with_columns(**individuals_of(table, named_by, specimen)), load
        if {"id", "path"} <= set(table.rows.columns):
            return make_items(_typed(images)), load_identified
        raise TaxasieveError(
            "This table does not say where its images are. Give it a column `image`, or use "
            "taxasieve.read."
        )
    if isinstance(images, str | os.PathLike):
        options = ReadOptions(specimen, specimen_may_miss=bool(specimen))
        found = [unit.read() for unit in list_units([Path(images)], options)]
        for problem in (problem for each in found for problem in each.problems):
            log.warning(problem)
        return pl.concat([make_items({}), *(each.items for each in found)]), load_identified
    return _listed([images] if is_one_image(images) else list(images))  # type: ignore[arg-type]


def _listed(listed: list[Any]) -> tuple[pl.DataFrame, Load]:
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in listed]
    places = [str(number) for number in range(len(listed))]
    ids = [path or place for path, place in zip(paths, places, strict=True)]
    items = make_items({"id": ids, "path": pl.Series(paths, dtype=pl.String), "member": places})
    if any(paths):
        items = items.with_columns(
            white=pl.lit(white_among(list(filter(None, paths)), read_file), pl.Float32)
        )
        if stacks := [path for path in paths if path and has_pages(path)]:
            log.warning(f"Only the first page of {listing(stacks)} is read. Use taxasieve.read.")

    def load(rows: pl.DataFrame, grey: bool, usual: float | None) -> Iterator[Loaded | ImageError]:
        files = load_identified(rows.drop_nulls("path"), grey, usual)
        for place in map(int, rows["member"]):
            yield _converted(listed[place], grey, usual) if paths[place] is None else next(files)

    return items, load


def _typed(items: Any) -> pl.DataFrame:
    return items if isinstance(items, pl.DataFrame) else pl.from_pandas(items.astype({"path": str}))


def is_one_image(images: Any) -> bool:
    """An array is one image if it has two axes, or three of which the last holds colours."""
    if isinstance(images, np.ndarray) and images.dtype != object:
        return images.ndim <= 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4))
    return not isinstance(images, Iterable)


def _converted(image: Any, grey: bool, usual: float | None) -> Loaded | ImageError:
    if not isinstance(image, np.ndarray | Image.Image):
        raise TaxasieveError(
            f"The type {type(image).__name__} is no image. Give arrays, Pillow images or paths."
        )
    try:
        return Loaded(remove_scale_bar(from_memory(image, grey, usual=usual)), 0)
    except ImageError as error:
        return error
    except OSError:  # Pillow reads a file only now.
        return ImageError("the image is truncated or damaged")
