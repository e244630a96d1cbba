"""Lists the files under a folder, and tells when one has changed."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.store.images import IMAGE_SUFFIXES

# Folders, each with its file names.
Folders = list[tuple[Path, pl.Series]]
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_SYSTEM_NAMES |= {"system volume information", "lost+found"}


def _is_shown(name: str) -> bool:
    return name[0] != "." and name.lower() not in _SYSTEM_NAMES


def is_walked(path: Path, root: Path) -> bool:
    """Whether `walk` reaches this path from `root` without following a link."""
    return path.is_relative_to(root) and all(map(_is_shown, path.relative_to(root).parts))


def walk(
    root: Path, note: Callable[[str], None], others: Collection[Path] = ()
) -> Iterator[tuple[Path, pl.Series]]:
    """Yield each folder under `root` with its sorted file names, leaving out hidden ones.

    The names are a Series because one folder can hold millions. A link is followed unless it
    leads to what is listed anyway, here or under the `others`. Sentences on links go to `note`.
    """
    stack, reached = [root], {root.resolve(), *others}
    doubles, dangling, visited = [], [], set()
    while stack:
        folder = stack.pop()
        if (real := os.path.realpath(folder)) in visited:
            doubles.append(folder)
            continue
        visited.add(real)
        names, children, links = _list_folder(folder)
        left_out = []
        for link in (folder / name for name in sorted(links)):
            target, is_image = Path(os.path.realpath(link)), link.suffix.lower() in IMAGE_SUFFIXES
            if not os.path.exists(link):
                # A missing image keeps its row.
                dangling += [] if is_image else [link]
                left_out += [] if is_image else [link.name]
            elif is_image or link.is_dir():
                tops = reached.intersection((target, *target.parents))
                listed = link.is_dir() or target.suffix.lower() in IMAGE_SUFFIXES
                if listed and any(is_walked(target, top) for top in tops):
                    doubles.append(link)
                    left_out.append(link.name)
                elif link.is_dir():
                    reached.add(target)
        yield folder, names.filter(~names.is_in(left_out)) if left_out else names
        stack += [folder / name for name in sorted({*children} - {*left_out}, reverse=True)]
    if doubles:
        note(f"Left out, as they are links to what is read anyway: {listing(doubles)}.")
    if dangling:
        note(f"These links lead nowhere, so what they stood for is missing: {listing(dangling)}.")


def _list_folder(folder: Path) -> tuple[pl.Series, list[str], list[str]]:
    """The names of its files, of its folders, and of those among both that are links."""
    names, children, links = pl.Series(dtype=pl.String), list[str](), []
    try:
        with os.scandir(folder) as entries:
            shown = (entry for entry in entries if _is_shown(entry.name))
            while batch := list(islice(shown, 10_000)):
                files: list[str] = []
                for entry in batch:
                    entry.name.encode()
                    if is_link := entry.is_symlink():
                        links.append(entry.name)
                    is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
                    (children if is_folder else files).append(entry.name)
                names.append(pl.Series(files, dtype=pl.String))
    except UnicodeEncodeError as error:
        raise TaxasieveError(
            f"The name {error.object!a} in {folder} is not valid Unicode. Rename it."
        ) from error
    except OSError as error:
        raise TaxasieveError(f"Cannot list {folder}: {error.strerror}.") from error
    return names.sort(), children, links


def ends_in(names: pl.Series, suffixes: tuple[str, ...]) -> pl.Series:
    return names.str.contains(f"(?i)\\.({'|'.join(suffix[1:] for suffix in suffixes)})$")


def images_among(names: pl.Series) -> pl.Series:
    return names.filter(ends_in(names, IMAGE_SUFFIXES))


def first_few(names: Sequence[str] | pl.Series) -> str:
    """Three names, for a message that has already said how many there are."""
    return listing(names[:3]) + " and others" * (len(names) > 3)


def file_stamp(path: str) -> str:
    """Text that changes when a file is replaced, completed or removed."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"
