"""Folders of images, with or without a folder per class."""

import os
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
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
from taxasieve.formats.walking import ends_in, file_stamp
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
        """Images that are inputs by themselves are taken to be one input's, for their depth."""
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


def _image_folders(source: Source) -> tuple[list[tuple[Path, str, pl.Series]], float | None]:
    """Each folder, the start of its images' ids, and their names; and the input's white."""
    found, some = [], pl.Series(dtype=pl.String)
    total = sum(len(names) for _, names in source.folders)
    for folder, names in source.folders:
        start = "".join(f"{part}/" for part in folder.relative_to(source.path).parts)
        found.append((folder, start, images := names.filter(ends_in(names, IMAGE_SUFFIXES))))
        some.append(os.path.join(folder, "") + images.gather_every(total // 2000 + 1))
    return found, white_among(some, read_file)


def _items(folder: Path, start: str, names: pl.Series, white: float | None) -> pl.DataFrame:
    name = pl.col("name")
    table = pl.DataFrame({"name": names}).select(
        id=pl.lit(start) + name, path=pl.lit(os.path.join(folder, "")) + name, time=time_of(name)
    )
    return with_pages(make_items(table.with_columns(white=white)))


def _read_classes(source: Source, options: ReadOptions) -> Dataset:
    """Read class folders: `class/...`, `year/class/...` or `train|val|test/class/...`.

    A class folder is never a sample. An image's sample is known only from its IFCB name or from
    the pattern in `options`.
    """
    root, (found, white) = source.path, _image_folders(source)
    places = [folder.relative_to(root).parts for folder, _, names in found if len(names)]
    if not places:
        raise TaxasieveError(
            f"There are no images in {root}. "
            "Give a folder that holds one folder of PNG, JPEG, TIFF or BMP images per taxon."
        )
    depth = _class_depth([place for place in places if place])
    lineages = [_composed(place[depth:]) for place in places if len(place) > depth]
    classes = _nested_classes(lineages) if options.nested else {each: each[0] for each in lineages}
    tables = []
    for folder, start, names in found:
        place = folder.relative_to(root).parts
        label = classes.get(_composed(place[depth:]))
        split = _SPLIT_FOLDERS.get(place[0].lower()) if depth and place else None
        tables.append(
            _items(folder, start, names, white).with_columns(
                label=pl.lit(label, pl.String), split=pl.lit(split, pl.String)
            )
        )
    items = name_items(pl.concat(tables, rechunk=True), options)
    require_matches(items, options)
    items = items.with_columns(sample=pl.coalesce("sample", bin_of(file_name(pl.col("id")))))
    filled = {place[depth] for place in places if len(place) > depth}
    named = {p[depth] for f, _, _ in found if len(p := f.relative_to(root).parts) > depth}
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
    prefix, (found, white) = source.prefix, _image_folders(source)
    parents = {folder.parent for folder, _, _ in found}
    for (folder, start, names), (_, files) in zip(found, source.folders, strict=True):
        if names.is_empty() and folder not in parents and ends_in(files, _NOTES).all():
            yield _empty_folder(folder, prefix, start, options)
        for chunk in _chunks(names):
            if unmatched:
                example = (ids := prefix + start + pl.Series(chunk))[0]
                unmatched = {
                    role: pattern
                    for role, pattern in unmatched.items()
                    if not picked_from(ids, prefix, role, pattern, options).count()
                }
            yield _unit(folder, prefix, start, chunk, options, source.path.name, white)
    if unmatched and example:
        raise no_match(*next(iter(unmatched.items())), example)


def _empty_folder(folder: Path, prefix: str, start: str, options: ReadOptions) -> Unit:
    """A sample in which nothing was found has such a folder."""
    place = pl.Series([prefix + start])
    name = options.sample and picked_from(place, prefix, "sample", options.sample, options)[0]
    name = name or place[0][:-1] or folder.name
    samples = make_samples({"sample": [name], "note": [EMPTY_FOLDER]})
    read = partial(Dataset, make_items({}), samples, empty_folder=str(folder))
    return Unit(f"{_EMPTY}{folder}", digest(*samples.row(0)), read, 0)


def is_empty_folder(unit: Unit) -> bool:
    return unit.group.startswith(_EMPTY)


def _single_image(source: Source, options: ReadOptions, white: float | None) -> Unit:
    """The unit of an image that is an input by itself."""
    path = source.path
    start = source.prefix[:-1].removesuffix(path.name)
    unit = _unit(path.parent, start, "", [path.name], options, path.parent.name, white)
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


def _unit(
    folder: Path,
    prefix: str,
    start: str,
    names: list[str],
    options: ReadOptions,
    top: str,
    white: float | None,
) -> Unit:
    base = os.path.join(folder, "")
    stamp = digest(prefix + start, *names, *(file_stamp(base + name) for name in names))
    stamp = digest(stamp, white) if white else stamp
    # Packed, since the units of millions of images are listed before any is read.
    packed = zlib.compress("/".join(names).encode(), 1)
    read = partial(_read_chunk, folder, prefix, start, packed, options, top, white)
    return Unit(str(folder), stamp, read, len(names), str(folder))


def _read_chunk(
    folder: Path,
    prefix: str,
    start: str,
    packed: bytes,
    options: ReadOptions,
    top: str,
    white: float | None,
) -> Dataset:
    names = zlib.decompress(packed).decode().split("/")
    items = _items(folder, prefix + start, pl.Series(names), white)
    for role, pattern in patterns_in(options):
        picked = picked_from(items["id"], prefix, role, pattern, options)
        items = items.with_columns(pl.coalesce(picked, role))
    items = name_items(items, ReadOptions(), default_sample=top)
    return Dataset(items, samples_of(items))
