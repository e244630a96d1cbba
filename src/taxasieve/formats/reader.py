"""What a reader is. A new instrument is one class like this, and one line in `sources.READERS`."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl
from PIL import Image

from taxasieve.core.errors import ImageError
from taxasieve.core.files import digest
from taxasieve.formats import naming
from taxasieve.formats.walking import Folders, ends_in, file_stamp, walk
from taxasieve.store.images import IMAGE_SUFFIXES, MAX_FILE_BYTES, Pixels
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

# From an item's `member`, and whether grey is wanted, to its 8-bit pixels, the bytes of its image
# file, or a Pillow image. It raises `ImageError`.
Loader = Callable[[str, bool], Pixels | bytes | Image.Image]
_UNIT_ROWS = 1000
# Parts in results folders are named by their units' stamps, so a stamp must stay the same from one
# release to the next. Other columns than these are therefore in a stamp only where they are filled.
_ALWAYS_STAMPED = {"id", "view", "reader", "path", "member", "label", "specimen", "sample", "time"}
_ALWAYS_STAMPED |= {"split", "fraction", "error"}
T = TypeVar("T")


@dataclass
class Source:
    """One input. `prefix` starts the ids that are paths, where there are several inputs."""

    path: Path
    prefix: str = ""
    # The other inputs of the same command.
    others: frozenset[Path] = frozenset()
    # Sentences on what was seen in it and is left out.
    problems: dict[str, None] = field(default_factory=dict)
    # The paths of the files that a reader has accounted for. Other images and archives are named.
    used: list[pl.Series] = field(default_factory=list)
    # The cache of `once_per_source`.
    found: dict[object, Any] = field(default_factory=dict)
    # Why some of it cannot be read. If nothing else can, the command stops with that.
    refusals: list[str] = field(default_factory=list)

    @cached_property
    def folders(self) -> Folders:
        """Each folder with its file names. It is walked once, for all readers."""
        return list(walk(self.path, self.note, self.others)) if self.path.is_dir() else []

    @cached_property
    def _not_images(self) -> Folders:
        rest = ((f, names.filter(~ends_in(names, IMAGE_SUFFIXES))) for f, names in self.folders)
        return [(folder, names) for folder, names in rest if len(names)]

    def files(self, pattern: str) -> Iterator[tuple[Path, list[str]]]:
        """Each folder with its file names that match a regex, images aside."""
        for folder, names in self._not_images:
            if found := names.filter(names.str.contains(pattern)).to_list():
                yield folder, found

    def paths(self, pattern: str) -> list[Path]:
        """Those files as paths; or the input itself, if it is such a file."""
        if self.path.is_file():
            return [self.path] if re.search(pattern, self.path.name) else []
        return [folder / name for folder, names in self.files(pattern) for name in names]

    def id_start(self, folder: Path) -> str:
        """What the ids of the image files in one of its folders start with."""
        return self.prefix + "".join(f"{part}/" for part in folder.relative_to(self.path).parts)

    def limited_to(self, folders: Folders) -> "Source":
        """The same input, as if it had only these folders and files. Notes are shared."""
        part = replace(self, found={})
        part.folders = folders
        return part

    def use(self, paths: Iterable[object]) -> None:
        given = paths if isinstance(paths, pl.Series) else list(map(str, paths))
        self.used.append(pl.Series(given, dtype=pl.String))

    def note(self, problem: str) -> None:
        self.problems[problem] = None


def once_per_source(find: Callable[[Source], T]) -> Callable[[Source], T]:
    """Cache a search of an input, which a reader's methods would otherwise each repeat."""

    def cached(source: Source) -> T:
        if find not in source.found:
            source.found[find] = find(source)
        return source.found[find]

    return cached


class Reader(Protocol):
    """Finds an instrument's items, and loads their pixels. tests/formats has the contract."""

    # The values of the items' `reader` column whose pixels `open` loads. They are stored in
    # results folders, so they never change.
    names: tuple[str, ...] = ()

    def recognises(self, source: Source) -> bool:
        """Whether the input holds such files, judged by their names or first bytes."""

    def own_folders(self, source: Source) -> Collection[Path]:
        """For an instrument that saves ordinary image files: the folders that hold them.

        The images in the input's other folders are then read as well.
        """
        return ()

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """All its items, with their labels where it has any."""

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """The items of one or more inputs in pieces. Override this if reading them all is slow."""
        for source in sources:
            source.use((dataset := self.read(source, options)).items["path"])
            yield from _cut_into_units(dataset, source)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        """Open the file that items name in their `path`. By default it is an image file."""
        return open_image_file(path)

    def trim(self, pixels: Pixels) -> Pixels:
        """Cut off what is no part of the picture. An image's identity is taken before this."""
        return pixels


def joined(parts: Iterable[Dataset]) -> Dataset:
    """The items, samples and problems of several datasets, in order."""
    parts = list(parts) or [Dataset(make_items({}))]
    items = pl.concat((part.items for part in parts), rechunk=True)
    problems = tuple(problem for part in parts for problem in part.problems)
    return Dataset(items, pl.concat(part.samples for part in parts), problems)


def read_file(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise ImageError(f"the file is larger than the limit of {limit >> 20:,} MiB")
        return file.read()


@contextmanager
def open_image_file(path: str) -> Iterator[Loader]:
    data = read_file(path)
    yield lambda member, grey: data


def _cut_into_units(dataset: Dataset, source: Source) -> Iterator[Unit]:
    """Units of `_UNIT_ROWS` objects. An item without a sample gets its folder as one."""
    items = dataset.items.with_columns(id=source.prefix + pl.col("id"))
    items = naming.name_items(items, ReadOptions(), default_sample=source.path.stem)
    number = ((pl.col("view") == 0).cum_sum() - 1) // _UNIT_ROWS
    chunks = [rows for _, rows in items.group_by(number, maintain_order=True)] or [items]
    # The first unit also carries the problems, and all the samples that have more than a time.
    described = dataset.samples.filter(
        pl.any_horizontal(pl.exclude("sample", "time").is_not_null())
    )
    for index, chunk in enumerate(chunks):
        own = described.clear() if index else described
        samples = pl.concat([own, naming.samples_of(chunk).join(own, "sample", "anti")])
        stamps = {path: file_stamp(path) for path in chunk["path"].unique()}
        files = map(stamps.get, chunk["path"])
        stamp = digest(index, stamp_of(chunk.drop("path")), *files, *map(_sample_stamp, own.rows()))
        read = partial(Dataset, chunk, samples, () if index else dataset.problems)
        yield Unit(str(source.path), stamp, read, chunk.height)


def _sample_stamp(sample: tuple[object, ...]) -> tuple[object, ...]:
    """As with `_ALWAYS_STAMPED`, the facts after the fifth count only where there are any."""
    return sample if any(fact is not None for fact in sample[5:]) else sample[:5]


def stamp_of(items: pl.DataFrame) -> str:
    """Items as text, for a unit's stamp."""
    kept = (column for column in items if column.name in _ALWAYS_STAMPED or column.count())
    return pl.DataFrame(list(kept)).write_csv()
