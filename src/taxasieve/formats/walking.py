"""Lists the files under a folder, and tells when one has changed."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def walk(root: Path) -> Iterator[tuple[Path, pl.Series]]:
    """Yield each folder under `root` with its sorted file names, leaving out hidden ones.

    The names are a Series because one folder can hold millions. Links are followed, and a link
    back up the tree is not.
    """
    stack: list[tuple[Path, frozenset[str]]] = [(root, frozenset())]
    while stack:
        folder, ancestors = stack.pop()
        if (real := os.path.realpath(folder)) in ancestors:
            continue
        names, children = _list_folder(folder)
        yield folder, names
        stack += [(folder / child, ancestors | {real}) for child in sorted(children, reverse=True)]


def _list_folder(folder: Path) -> tuple[pl.Series, list[str]]:
    names, children = pl.Series(dtype=pl.String), []
    try:
        with os.scandir(folder) as entries:
            shown = (e for e in entries if e.name[0] != "." and e.name.lower() not in _SYSTEM_NAMES)
            while batch := list(islice(shown, 10_000)):
                children += [entry.name for entry in batch if entry.is_dir()]
                for name in (entry.name for entry in batch):
                    name.encode()
                names.append(pl.Series([e.name for e in batch if not e.is_dir()], dtype=pl.String))
    except UnicodeEncodeError as error:
        raise TaxasieveError(
            f"The name {error.object!a} in {folder} is not valid Unicode. Rename it."
        ) from error
    except OSError as error:
        raise TaxasieveError(f"Cannot list {folder}: {error.strerror}.") from error
    return names.sort(), children


def ends_in(names: pl.Series, suffixes: tuple[str, ...]) -> pl.Series:
    return names.str.contains(f"(?i)\\.({'|'.join(suffix[1:] for suffix in suffixes)})$")


def file_stamp(path: str) -> str:
    """Text that changes when a file is replaced, completed or removed."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"
