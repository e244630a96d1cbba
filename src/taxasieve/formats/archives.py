"""Files inside a folder or a zip file, and inside the zip files in that."""

import os
import posixpath
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import IO

import polars as pl

from taxasieve.core.errors import ImageError, listing
from taxasieve.formats.reader import Loader, Source, open_image_file, read_file
from taxasieve.formats.walking import file_stamp, images_among
from taxasieve.store.images import MAX_FILE_BYTES

OUTSIDE = "its file name points outside the archive"
MAX_DEPTH, MAX_INNER = 3, 10_000
# Real tables shrink some twenty times, and a blank bitmap more, but then it is a small file.
_MAX_RATIO, _ALWAYS_SAFE_BYTES = 200, 64 * 2**20
_ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_ZIP_NAME, _HIDDEN = re.compile(r"(?i)\.zi[pd]$"), re.compile(r"(^|/)(\.|__MACOSX/)")
# A station has one of these for each bin, and they hold no organisms.
_IFCB_MASKS = re.compile(r"_blobs_v\d\.zip$")
_INTO_ZIP = re.compile(r"(?i)\.zi[pd]/")


class Zip:
    """An open zip file. A file in an inner one is named through it: `inner.zip/image.png`."""

    def __init__(self, file: str | IO[bytes], name: str) -> None:
        try:
            self._archive = zipfile.ZipFile(file)
        except _ZIP_FAILURES as error:
            raise ImageError(
                f"{name} is damaged or not a zip file. Download or copy it again."
            ) from error
        files = (entry for entry in self._archive.infolist() if not entry.filename.endswith("/"))
        self._entries = {place_of("", entry.filename) or entry.filename: entry for entry in files}

    @cached_property
    def contents(self) -> tuple[dict[str, tuple[int, int]], list[str]]:
        """Each file's checksum and size, inner ones too, and sentences on what is left out."""
        found: dict[str, tuple[int, int]] = {}
        problems, outside, waiting = [], [], [""]
        room = _ALWAYS_SAFE_BYTES + 20 * sum(each.compress_size for each in self._entries.values())
        for opened, start in enumerate(waiting):
            try:
                if opened > MAX_INNER or len(_INTO_ZIP.findall(start)) >= MAX_DEPTH or room < 0:
                    raise ImageError("too many archives lie within one another; unpack them first")
                entries = self._holder(start)[0]._entries
            except ImageError as error:
                problems.append(f"{start[:-1]} is left out: {str(error).rstrip('.')}")
                continue
            for name, entry in entries.items():
                if place_of("", name) is None:
                    outside.append(name)
                elif _ZIP_NAME.search(name) and not _HIDDEN.search(name):
                    room -= entry.file_size
                    waiting.append(f"{start}{name}/")
                else:
                    found[start + name] = entry.CRC, entry.file_size
        if outside:
            problems.append(f"entries that point outside it are left out: {listing(outside)}")
        return found, problems

    def _holder(self, name: str) -> tuple["Zip", str]:
        """The innermost zip file on the way to a name, and the rest of the name."""
        for found in _INTO_ZIP.finditer(name):
            if (inner := name[: found.end() - 1]) in self._entries:
                return _inner(self, inner)._holder(name[found.end() :])
        return self, name

    @contextmanager
    def open(self, name: str, limit: float) -> Iterator[tuple[IO[bytes], int]]:
        """One of its own entries, and its size."""
        if (entry := self._entries.get(name)) is None:
            raise ImageError("the file is missing from the archive")
        if entry.file_size > min(limit, max(_ALWAYS_SAFE_BYTES, _MAX_RATIO * entry.compress_size)):
            raise ImageError(
                f"it would unpack to {entry.file_size >> 20:,} MiB, which is too large"
            )
        # Only with these two methods does Python stop unpacking at the size asked for.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ImageError("it is compressed by an unusual method; unpack the archive first")
        try:
            with self._archive.open(entry) as file:
                yield file, entry.file_size
        except _ZIP_FAILURES as error:
            raise ImageError("its entry in the archive is damaged or encrypted") from error

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        holder, rest = self._holder(name)
        with holder.open(rest, limit) as (file, size):
            return file.read(size + 1)


@lru_cache(maxsize=4)
def _inner(outer: Zip, name: str) -> Zip:
    # A compressed entry cannot be read from the middle. The copy lasts as long as this cache.
    copy = tempfile.SpooledTemporaryFile(_ALWAYS_SAFE_BYTES)  # noqa: SIM115
    with outer.open(name, float("inf")) as (file, _):
        shutil.copyfileobj(file, copy)
    return Zip(copy, "it")


def open_zip(path: str) -> Zip:
    return _open_zip(path, file_stamp(path), os.getpid())


@lru_cache(maxsize=4)
def _open_zip(path: str, stamp: str, process: int) -> Zip:
    # Kept open, as reading the index of a large export takes far longer than a batch of images.
    # `stamp` and `process` are in the key so that a changed file, or a fork, opens it anew.
    return Zip(path, path)


@dataclass(frozen=True)
class Archive:
    """A folder or zip file, and the tables that list its images, as paths inside it."""

    root: Path
    tables: tuple[str, ...]
    zipped: bool = False

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        if self.zipped:
            return open_zip(str(self.root)).read(name, limit)
        return read_file(self.root / name, limit)

    def stamps(self, members: Iterable[str]) -> list[object]:
        """For each file, something that changes with its content."""
        if not self.zipped:
            return [file_stamp(os.path.join(self.root, member)) for member in members]
        files = open_zip(str(self.root)).contents[0]
        return [member in files and files[member][0] for member in members]

    def sizes(self, members: Iterable[str | None]) -> list[int]:
        """Each file's size in bytes; 0 for one that is missing."""
        if self.zipped:
            files = open_zip(str(self.root)).contents[0]
            return [files.get(member or "", (0, 0))[1] for member in members]
        paths = (self.root / (member or "") for member in members)
        return [path.stat().st_size if path.is_file() else 0 for path in paths]

    def path_of(self, member: pl.Expr) -> pl.Expr:
        """An item's `path`: the zip file, or else the image file."""
        root = pl.lit(str(self.root))
        if self.zipped:
            return root
        return (pl.lit(os.path.join(self.root, "")) + member).fill_null(root)


def _shown_files(path: Path) -> pl.Series:
    """The names in a zip file, without hidden ones."""
    names = pl.Series(list(open_zip(str(path)).contents[0]), dtype=pl.String)
    return names.filter(~names.str.contains(_HIDDEN.pattern))


def zipped_archives(source: Source, table_name: str) -> list[Archive]:
    """The input's zip files that hold tables of this name. A damaged one in a folder is noted."""
    found = []
    for path in source.paths(_ZIP_NAME.pattern):
        if _IFCB_MASKS.search(path.name):
            source.use([path])
            continue
        try:
            names = _shown_files(path)
        except (ImageError, OSError) as error:
            if path == source.path:
                raise
            source.note(f"Left out: {error}")
            source.use([path])
            continue
        if len(tables := names.filter(names.str.contains(table_name))):
            found.append(Archive(path, tuple(tables.sort()), zipped=True))
            source.use([path])
            for problem in open_zip(str(path)).contents[1]:
                source.note(f"In {path}, {problem}.")
    return found


def unlisted_images(archive: Archive, members: pl.Series, own_tables: str) -> list[str]:
    """A sentence on the images in a zip file that are not among the `members`, if there are any."""
    names = _shown_files(archive.root) if archive.zipped else pl.Series(dtype=pl.String)
    rest = images_among(names.filter(~names.is_in(members.implode())))
    if rest.is_empty():
        return []
    return [
        f"{len(rest):,} image(s) in {archive.root} are left out, as no {own_tables} lists them: "
        f"{listing(rest.head(3))}. If it was cut short, its counts are too low."
    ]


def place_of(folder: str, name: str) -> str | None:
    """The path inside the archive of a file named from `folder`; None if it leads outside."""
    place = posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))
    outside = place.split("/")[0] in ("", "..") or (":" in place and PureWindowsPath(place).drive)
    return None if outside or "\0" in place else place


def open_images(path: str) -> AbstractContextManager[Loader]:
    """Open the `path` of items in an archive: a zip file, or an image file in a folder."""
    if not _ZIP_NAME.search(path):
        return open_image_file(path)
    archive = open_zip(path)
    return nullcontext(lambda member, grey: archive.read(member))
