"""Converts and checks the arguments that several functions share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.formats.tables.origins import Origin, Table, as_file, is_one, origin_of
from taxasieve.store.results import Measuring


def several(given: Table | Iterable[Any]) -> list[Any]:
    """One name, path or table is a list of one, not of its letters or columns."""
    return list(cast(Iterable[Any], [given] if is_one(given) else given))


def resolved(inputs: Table | Iterable[Table], output: StrPath) -> list[Path]:
    """Each input once, as an absolute path, in the order given."""
    paths = (as_file(each, "images", Path(output)) for each in several(inputs))
    return list(dict.fromkeys(path.resolve() for path in paths))


def optional_tables(**given: Table | None) -> list[Origin | None]:
    return [None if each is None else origin_of(each, name) for name, each in given.items()]


def table_files(output: StrPath, **given: Table | None) -> dict[str, Path]:
    """The path of each table that is given, for settings that are stored in the `output`."""
    tables = {name: each for name, each in given.items() if each is not None}
    return {name: as_file(each, name, Path(output)) for name, each in tables.items()}


def measuring(sizes: bool, features: bool, pixel_size: float | None) -> Measuring:
    if pixel_size is not None and not 1e-3 <= pixel_size <= 1e5:
        raise TaxasieveError(
            f"--pixel-size is {pixel_size}. Give the side of a pixel in micrometres, such as 0.36."
        )
    return Measuring(sizes=sizes or features, features=features, pixel_size=pixel_size)
