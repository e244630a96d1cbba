"""Converts and checks the arguments that several functions share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, digest
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.origins import (
    MemoryTable,
    Origin,
    Table,
    is_one,
    optional_origin,
    origin_of,
    save_table,
)
from taxasieve.store.items import ReadOptions
from taxasieve.store.results import Measuring


def several(given: Table | Iterable[Any]) -> list[Any]:
    """One name, path or table is a list of one, not of its letters or columns."""
    return list(cast(Iterable[Any], [given] if is_one(given) else given))


def resolved(inputs: Table | Iterable[Table], output: StrPath, overwrite: bool) -> list[Path]:
    """Each input once, as an absolute path, in the order given.

    A results folder stores its inputs as paths, so a table in memory is saved in it. A later one
    takes its place, and without `overwrite` may only add images.
    """
    origins = [origin_of(each, "image") for each in several(inputs)]
    tables = [each for each in origins if isinstance(each, MemoryTable)]
    if len(tables) > 1:
        raise TaxasieveError("Give the images in one table. Join yours with `concat`.")
    saved = Path(output, ".table-of-images", "images.parquet")
    for table in tables:
        images = _images_in(table)
        if saved.exists() and not overwrite and (lost := _images_in(saved) - images):
            raise TaxasieveError(
                f"{output} has results for {len(lost):,} image(s) that this table lacks. To add to "
                "them, give all images in one table. Or choose another output, or overwrite."
            )
        save_table(table, saved)
    paths = (each if isinstance(each, Path) else saved for each in origins)
    return list(dict.fromkeys(path.resolve() for path in paths))


def _images_in(table: Origin) -> set[str]:
    return set(read_dataset(table, ReadOptions()).items["path"])


def optional_tables(**given: Table | None) -> list[Origin | None]:
    return [optional_origin(each, name) for name, each in given.items()]


def table_files(output: StrPath, **given: Table | None) -> dict[str, Path]:
    """The path of each table that is given, for settings that are stored in the `output`.

    A table in memory is saved there under a hash of its content, so that it never takes the place
    of one that stored settings name.
    """
    paths = {}
    for name, table in zip(given, optional_tables(**given), strict=True):
        if isinstance(table, MemoryTable):
            folder = f".table-{digest(table.rows.serialize(), Path.cwd())}"
            paths[name] = save_table(table, Path(output, folder, f"{name}.parquet").resolve())
        elif table:
            paths[name] = table
    return paths


def measuring(sizes: bool, features: bool, pixel_size: float | None) -> Measuring:
    if pixel_size is not None and not 1e-3 <= pixel_size <= 1e5:
        raise TaxasieveError(
            f"--pixel-size is {pixel_size}. Give the side of a pixel in micrometres, such as 0.36."
        )
    return Measuring(sizes=sizes or features, features=features, pixel_size=pixel_size)
