"""Folders of images, with or without a folder per class."""

import os
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import digest
from taxasieve.data.images import IMAGE_SUFFIXES
from taxasieve.data.items import Dataset, ReadOptions, Unit, make_items
from taxasieve.formats.ifcb.names import bin_of, time_of
from taxasieve.formats.naming import (
    capture,
    name_items,
    no_match,
    patterns_in,
    require_matches,
    samples_of,
)
from taxasieve.formats.reader import Reader, Source
from taxasieve.formats.walking import ends_in, file_stamp, walk

_OTHER_PICTURES = (".gif", ".webp", ".heic", ".avif", ".jp2", ".pgm", ".ppm", ".jfif")
_SPLIT_FOLDERS = {"train": "train", "test": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_SMALLEST_CHUNK, _CUT_ODDS, _LARGEST_CHUNK = 512, 512, 4096


class ImageFiles(Reader):
    """A folder of image files, or one by itself."""

    names = ("file",)

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() or source.path.suffix.lower() in IMAGE_SUFFIXES

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        if source.path.is_dir():
            return _read_classes(source.path, options)
        return next(self.units([source], options)).read()

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        for source in sources:
            if source.path.is_dir():
                yield from _folder_units(source.path, source.prefix, options)
            else:
                yield _single_image(source.path, source.prefix[:-1] or source.path.name, options)


def _image_folders(root: Path) -> Iterator[tuple[Path, str, pl.Series]]:
    """Each folder, the start of its images' ids, and their names."""
    for folder, names in walk(root):
        if len(unsupported := names.filter(ends_in(names, _OTHER_PICTURES))):
            log.warning(
                f"Left out of {folder}: {listing(unsupported, 3)}. "
                "Save them as PNG, JPEG, TIFF or BMP to include them."
            )
        start = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        yield folder, start, names.filter(ends_in(names, IMAGE_SUFFIXES))


def _items(folder: Path, start: str, names: pl.Series) -> pl.DataFrame:
    name = pl.col("name")
    table = pl.DataFrame({"name": names}).select(
        id=pl.lit(start) + name, path=pl.lit(os.path.join(folder, "")) + name, time=time_of(name)
    )
    return make_items(table)


def _read_classes(root: Path, options: ReadOptions) -> Dataset:
    """Read class folders: `class/...`, `year/class/...` or `train|val|test/class/...`.

    A class folder is never a sample. An image's sample is known only from its IFCB name or from
    the pattern in `options`.
    """
    found = list(_image_folders(root))
    places = [folder.relative_to(root).parts for folder, _, names in found if len(names)]
    if not places:
        raise TaxasieveError(
            f"There are no images in {root}. "
            "Give a folder that holds one folder of PNG, JPEG, TIFF or BMP images per taxon."
        )
    depth = _class_depth([place for place in places if place])
    tables = []
    for folder, start, names in found:
        place = folder.relative_to(root).parts
        label = unicodedata.normalize("NFC", place[depth]) if len(place) > depth else None
        split = _SPLIT_FOLDERS.get(place[0].lower()) if depth and place else None
        tables.append(
            _items(folder, start, names).with_columns(
                label=pl.lit(label, pl.String), split=pl.lit(split, pl.String)
            )
        )
    items = name_items(pl.concat(tables, rechunk=True), options)
    require_matches(items, options)
    items = items.with_columns(
        sample=pl.coalesce("sample", bin_of(pl.col("id").str.extract(r"([^/]*)$")))
    )
    filled = {place[depth] for place in places if len(place) > depth}
    named = {p[depth] for f, _, _ in found if len(p := f.relative_to(root).parts) > depth}
    problems = [
        f"The class folder '{name}' has no images and is left out."
        for name in sorted(named - filled)
    ]
    return Dataset(items, samples_of(items), tuple(problems))


def _class_depth(places: list[tuple[str, ...]]) -> int:
    """1 where the top folders are years or splits with class folders inside them, else 0."""
    tops = {place[0].lower() for place in places}
    years = all(len(top) == 4 and top.isdigit() and top[:2] in ("19", "20") for top in tops)
    return int((years or tops <= _SPLIT_FOLDERS.keys()) and all(len(p) > 1 for p in places))


def _folder_units(root: Path, prefix: str, options: ReadOptions) -> Iterator[Unit]:
    """List each folder's images in chunks. A pattern that matches none of them is a mistake."""
    unmatched, example = dict(patterns_in(options)), None
    for folder, start, names in _image_folders(root):
        for chunk in _chunks(names):
            if unmatched:
                example = (ids := prefix + start + pl.Series(chunk))[0]
                unmatched = {k: p for k, p in unmatched.items() if not capture(ids, p, k).count()}
            yield _unit(folder, prefix + start, chunk, options, root.name)
    if unmatched and example:
        raise no_match(*next(iter(unmatched.items())), example)


def _single_image(path: Path, name: str, options: ReadOptions) -> Unit:
    """The unit of an image that is an input by itself. `name` is its id."""
    unit = _unit(path.parent, name.removesuffix(path.name), [path.name], options, path.parent.name)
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


def _unit(folder: Path, start: str, names: list[str], options: ReadOptions, top: str) -> Unit:
    base = os.path.join(folder, "")
    stamp = digest(start, *names, *(file_stamp(base + name) for name in names))
    # Packed, since the units of millions of images are listed before any is read.
    packed = zlib.compress("/".join(names).encode(), 1)
    read = partial(_read_chunk, folder, start, packed, options, top)
    return Unit(str(folder), stamp, read, len(names))


def _read_chunk(folder: Path, start: str, packed: bytes, options: ReadOptions, top: str) -> Dataset:
    names = zlib.decompress(packed).decode().split("/")
    items = name_items(_items(folder, start, pl.Series(names)), options, default_sample=top)
    return Dataset(items, samples_of(items))
