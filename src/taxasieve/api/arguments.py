"""Converts and checks the arguments that several functions share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, digest
from taxasieve.formats.tables.origins import (
    SAVED,
    MemoryTable,
    Origin,
    Table,
    is_one,
    optional_origin,
    save_table,
)
from taxasieve.store.results import Measuring


def several(given: Table | Iterable[Any]) -> list[Any]:
    """One name, path or table is a list of one, not of its letters or columns."""
    return list(cast(Iterable[Any], [given] if is_one(given) else given))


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
            folder = SAVED + digest(table.rows.serialize(), table.folder)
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
