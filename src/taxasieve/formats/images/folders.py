"""Folders of images, with or without a folder per class."""

import os
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import digest
from taxasieve.formats.images import pages
from taxasieve.formats.images.depths import white_among
from taxasieve.formats.images.pages import with_pages
from taxasieve.formats.images.scale_bar import remove_scale_bar
from taxasieve.formats.instruments.ifcb.names import bin_of, time_of
from taxasieve.formats.naming import (
    name_items,
    no_match,
    patterns_in,
    picked_from,
    require_matches,
    required_patterns,
    samples_of,
)
from taxasieve.formats.reader import Loader, Reader, Source, read_file
from taxasieve.formats.walking import ends_in, file_stamp, images_among
from taxasieve.store.images import IMAGE_SUFFIXES, Pixels
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items, make_samples
from taxasieve.store.pairing import file_name
from taxasieve.store.record import EMPTY_FOLDER
from taxasieve.store.taxonomy import Taxonomy

_SPLIT_FOLDERS = {"train": "train", "test": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_SMALLEST_CHUNK, _CUT_ODDS, _LARGEST_CHUNK = 512, 512, 4096
_EMPTY = "the empty folder "
# A folder with other files than these may hold organisms in a form that is not read.
_NOTES = (".txt", ".md", ".log", ".csv", ".tsv", ".json", ".xls", ".xlsx", ".doc", ".docx", ".pdf")


class ImageFiles(Reader):
    """A folder of image files, or one by itself."""

    names = ("file",)

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() or source.path.suffix.lower() in IMAGE_SUFFIXES

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        if source.path.is_dir():
            return _read_classes(source, options)
        return next(self.units([source], options)).read()

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """Images that are inputs by themselves share one white level, as those of a folder do."""
        loose = white_among([str(each.path) for each in sources if each.path.is_file()], read_file)
        for source in sources:
            if source.path.is_dir():
                yield from _folder_units(source, options)
            else:
                yield _single_image(source, options, loose)

    def trim(self, pixels: Pixels) -> Pixels:
        return remove_scale_bar(pixels)


class TiffPages(ImageFiles):
    """Loads the pages that `ImageFiles` and `ImageTable` list."""

    names = (pages.READER,)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        return pages.open_pages(path)


@dataclass(frozen=True)
class _Folder:
    """A folder of an input. Its images' ids begin with `start`, which begins with `prefix`."""

    path: Path
    prefix: str
    start: str
    # The sample of images that have no folder in their id.
    top: str
    # The value that is white in the whole input, if that has more than 8 bits.
    white: float | None

    def items(self, names: pl.Series) -> pl.DataFrame:
        name = pl.col("name")
        table = pl.DataFrame({"name": names}).select(
            id=pl.lit(self.start) + name,
            path=pl.lit(os.path.join(self.path, "")) + name,
            time=time_of(name),
        )
        return with_pages(make_items(table.with_columns(white=self.white)))

    def unit(self, names: list[str], options: ReadOptions) -> Unit:
        base = os.path.join(self.path, "")
        stamp = digest(self.start, *names, *(file_stamp(base + n) for n in names))
        stamp = digest(stamp, self.white) if self.white else stamp
        # Packed, since the units of millions of images are listed before any is read.
        read = partial(self._read, zlib.compress("/".join(names).encode(), 1), options)
        return Unit(str(self.path), stamp, read, len(names), str(self.path))

    def _read(self, packed: bytes, options: ReadOptions) -> Dataset:
        names = pl.Series(zlib.decompress(packed).decode().split("/"))
        items = name_items(self.items(names), options, self.top, self.prefix)
        return Dataset(items, samples_of(items))


def _image_folders(source: Source) -> list[tuple[_Folder, pl.Series]]:
    """Each folder of an input, with the names of its images."""
    found = [(folder, images_among(names)) for folder, names in source.folders]
    total, some = sum(len(names) for _, names in source.folders), pl.Series(dtype=pl.String)
    for folder, images in found:
        some.append(os.path.join(folder, "") + images.gather_every(total // 2000 + 1))
    white = white_among(some, read_file)
    return [
        (_Folder(folder, source.prefix, source.id_start(folder), source.path.name, white), images)
        for folder, images in found
    ]


def _read_classes(source: Source, options: ReadOptions) -> Dataset:
    """Read class folders: `class/...`, `year/class/...` or `train|val|test/class/...`.

    A class folder is never a sample. An image's sample is known only from its IFCB name or from
    the pattern in `options`.
    """
    root = source.path
    found = {f.path.relative_to(root).parts: (f, names) for f, names in _image_folders(source)}
    places = [place for place, (_, names) in found.items() if len(names)]
    if not places:
        raise TaxasieveError(
            f"There are no images in {root}. "
            "Give a folder that holds one folder of PNG, JPEG, TIFF or BMP images per taxon."
        )
    depth = _class_depth([place for place in places if place])
    lineages = [_composed(place[depth:]) for place in places if len(place) > depth]
    classes = _nested_classes(lineages) if options.nested else {each: each[0] for each in lineages}
    tables = []
    for place, (folder, names) in found.items():
        label = classes.get(_composed(place[depth:]))
        split = _SPLIT_FOLDERS.get(place[0].lower()) if depth and place else None
        facts = {"label": pl.lit(label, pl.String), "split": pl.lit(split, pl.String)}
        tables.append(folder.items(names).with_columns(**facts))
    items = name_items(pl.concat(tables, rechunk=True), options)
    require_matches(items, options)
    items = items.with_columns(sample=pl.coalesce("sample", bin_of(file_name(pl.col("id")))))
    filled = {place[depth] for place in places if len(place) > depth}
    named = {place[depth] for place in found if len(place) > depth}
    problems = [
        f"The class folder '{name}' has no images and is left out."
        for name in sorted(named - filled)
    ]
    inner = [lineage for lineage in lineages if len(lineage) > 1]
    if inner and not options.nested and not patterns_in(options):
        problems.append(
            f"Subfolders are merged into their class: {listing(map('/'.join, inner), 6)}. If they "
            "are taxa, add --nested. If they are specimens or samples, add --specimen or --sample."
        )
    taxonomy = None
    if inner and options.nested:
        ranks = tuple(f"level_{number + 1}" for number in range(max(map(len, inner))))
        taxonomy = Taxonomy(ranks=ranks, lineages={name: path for path, name in classes.items()})
    return Dataset(items, samples_of(items), tuple(problems), taxonomy)


def _composed(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", name) for name in names)


def _nested_classes(lineages: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """A class has its folder's name. Namesakes get their parents' too: `larva<Annelida`."""
    uses = Counter(lineage[-1] for lineage in set(lineages))
    return {each: "<".join(each[::-1]) if uses[each[-1]] > 1 else each[-1] for each in lineages}


def _class_depth(places: list[tuple[str, ...]]) -> int:
    """1 where the top folders are years or splits with class folders inside them, else 0."""
    tops = {place[0].lower() for place in places}
    years = all(len(top) == 4 and top.isdigit() and top[:2] in ("19", "20") for top in tops)
    return int((years or tops <= _SPLIT_FOLDERS.keys()) and all(len(p) > 1 for p in places))


def _folder_units(source: Source, options: ReadOptions) -> Iterator[Unit]:
    """List each folder's images in chunks. A pattern that matches none of them is a mistake."""
    unmatched, example = dict(required_patterns(options)), None
    prefix, found = source.prefix, _image_folders(source)
    parents = {folder.path.parent for folder, _ in found}
    for (folder, names), (_, files) in zip(found, source.folders, strict=True):
        if names.is_empty() and folder.path not in parents and ends_in(files, _NOTES).all():
            yield _empty_folder(folder, options)
        for chunk in _chunks(names):
            if unmatched:
                example = (ids := folder.start + pl.Series(chunk))[0]
                unmatched = {
                    role: pattern
                    for role, pattern in unmatched.items()
                    if not picked_from(ids, prefix, role, pattern, options).count()
                }
            yield folder.unit(chunk, options)
    if unmatched and example:
        raise no_match(*next(iter(unmatched.items())), example)


def _empty_folder(folder: _Folder, options: ReadOptions) -> Unit:
    """The unit of a folder without images, which stands for a sample in which nothing was found."""
    place, pattern = pl.Series([folder.start]), options.sample
    name = pattern and picked_from(place, folder.prefix, "sample", pattern, options)[0]
    name = name or place[0][:-1] or folder.path.name
    samples = make_samples({"sample": [name], "note": [EMPTY_FOLDER]})
    read = partial(Dataset, make_items({}), samples, empty_folder=str(folder.path))
    return Unit(f"{_EMPTY}{folder.path}", digest(*samples.row(0)), read, 0)


def is_empty_folder(unit: Unit) -> bool:
    return unit.group.startswith(_EMPTY)


def _single_image(source: Source, options: ReadOptions, white: float | None) -> Unit:
    """The unit of an image that is an input by itself."""
    path = source.path
    prefix = source.prefix[:-1].removesuffix(path.name)
    unit = _Folder(path.parent, prefix, prefix, path.parent.name, white).unit([path.name], options)
    return Unit(str(path), unit.stamp, unit.read, 1)


def _chunks(names: pl.Series) -> Iterator[list[str]]:
    """Cut where a name's hash says so: a new image then changes only its own chunk."""
    chunk: list[str] = []
    for offset in range(0, len(names), 10_000):
        for name in names.slice(offset, 10_000).to_list():
            chunk.append(name)
            if len(chunk) >= _LARGEST_CHUNK or (
                len(chunk) >= _SMALLEST_CHUNK and zlib.crc32(name.encode()) % _CUT_ODDS == 0
            ):
                yield chunk
                chunk = []
    if chunk:
        yield chunk
