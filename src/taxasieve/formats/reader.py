"""What a reader is. A new instrument is one class like this, and one line in `sources.READERS`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import polars as pl

from taxasieve.data.errors import ImageError
from taxasieve.data.files import digest
from taxasieve.data.images import IMAGE_SUFFIXES, MAX_FILE_BYTES, Pixels, decode
from taxasieve.data.items import Dataset, ReadOptions, Unit
from taxasieve.formats import naming
from taxasieve.formats.walking import ends_in, file_stamp, walk

# From an item's `member`, and whether grey is wanted, to its pixels. It raises `ImageError`.
Loader = Callable[[str, bool], Pixels]
_UNIT_ROWS = 1000
_FACTS = ("volume_ml", "note")


@dataclass
class Source:
    """One input. `prefix` starts the ids that are paths, where there are several inputs."""

    path: Path
    prefix: str = ""
    # Sentences on what was seen in it and is left out.
    problems: dict[str, None] = field(default_factory=dict)

    @cached_property
    def _listing(self) -> tuple[list[tuple[Path, pl.Series]], list[tuple[int, Path]]]:
        others, images = [], []
        for folder, names in walk(self.path) if self.path.is_dir() else ():
            is_image = ends_in(names, IMAGE_SUFFIXES)
            if not is_image.all():
                others.append((folder, names.filter(~is_image)))
            if is_image.any():
                images.append((int(is_image.sum()), folder / names.filter(is_image)[0]))
        return others, images

    def files(self, pattern: str) -> Iterator[tuple[Path, list[str]]]:
        """Each folder with its file names that match a regex, images aside. It is walked once."""
        for folder, names in self._listing[0]:
            if found := names.filter(names.str.contains(pattern)).to_list():
                yield folder, found

    @property
    def images(self) -> list[tuple[int, Path]]:
        """For each folder with image files, their number and the first."""
        return self._listing[1]

    def note(self, problem: str) -> None:
        self.problems[problem] = None


class Reader(Protocol):
    """Finds an instrument's items, and loads their pixels. tests/formats has the contract."""

    # The values of the items' `reader` column whose pixels `open` loads. They are stored in
    # results folders, so they never change.
    names: tuple[str, ...] = ()

    def recognises(self, source: Source) -> bool:
        """Whether the input holds such files, judged by their names or first bytes."""

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """All its items, with their labels where it has any."""

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """The same items in pieces, for prediction. Override this if reading them all is slow."""
        for source in sources:
            yield from cut_into_units(self.read(source, options), source)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        """Open the file that items name in their `path`. By default it is an image file."""
        return open_image_file(path)

    def trim(self, pixels: Pixels) -> Pixels:
        """Cut off what is no part of the picture. An image's identity is taken before this."""
        return pixels


@contextmanager
def open_image_file(path: str) -> Iterator[Loader]:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        data = file.read(size)
    yield lambda member, grey: decode(data, grey)


def cut_into_units(dataset: Dataset, source: Source) -> Iterator[Unit]:
    """An item without a sample gets its folder as one."""
    items = dataset.items.with_columns(id=source.prefix + pl.col("id"))
    items = naming.name_items(items, ReadOptions(), default_sample=source.path.stem)
    number = ((pl.col("view") == 0).cum_sum() - 1) // _UNIT_ROWS
    chunks = [rows for _, rows in items.group_by(number, maintain_order=True)] or [items]
    for index, chunk in enumerate(chunks):
        # The first unit also carries the problems, and all the samples that have more than a time.
        described = dataset.samples.filter(pl.any_horizontal(pl.col(_FACTS).is_not_null()))
        own = described.clear() if index else described
        samples = pl.concat([own, naming.samples_of(chunk).join(own, "sample", "anti")])
        files = map(file_stamp, chunk["path"])
        stamp = digest(index, stamp_of(chunk.drop("path")), *files, *own.rows())
        read = partial(Dataset, chunk, samples, () if index else dataset.problems)
        yield Unit(str(source.path), stamp, read, chunk.height)


def stamp_of(items: pl.DataFrame) -> str:
    """Items as text. An empty `site` is left out, so that parts of version 1 are not redone."""
    return (items if items["site"].count() else items.drop("site")).write_csv()
