"""The files of an archive, whether it is a folder or a zip file. Nothing is unpacked to disk."""

import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from taxasieve.data.errors import ImageError
from taxasieve.data.images import MAX_FILE_BYTES, Pixels, decode
from taxasieve.formats.walking import file_stamp

FOLDER_READER, ZIP_READER = "ecotaxa", "ecotaxa-zip"
TABLE_NAME = r"(?i)(^|/)ecotaxa[^/]*\.(tsv|txt)$"
OUTSIDE = "its file name points outside the archive"
MAX_TABLE_BYTES = 4 * 2**30
# Real tables shrink some twenty times, and a blank bitmap more, but then it is a small file.
_MAX_RATIO, _ALWAYS_SAFE_BYTES = 200, 64 * 2**20
_ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)

Entries = dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]]


@dataclass(frozen=True)
class Archive:
    """A folder or zip file, and its tables as paths inside it."""

    root: Path
    tables: tuple[str, ...]
    zipped: bool = False

    def read_table(self, name: str) -> bytes:
        if self.zipped:
            return _unzip(open_zip(str(self.root)), name, MAX_TABLE_BYTES)
        if (self.root / name).stat().st_size > MAX_TABLE_BYTES:
            raise ImageError(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20:,} MiB")
        return (self.root / name).read_bytes()

    def stamps(self, members: Iterable[str]) -> list[object]:
        """For each file, something that changes with its content."""
        if not self.zipped:
            return [file_stamp(os.path.join(self.root, member)) for member in members]
        entries = open_zip(str(self.root))
        return [member in entries and entries[member][1].CRC for member in members]


def place_of(folder: str, name: str) -> str | None:
    """The path inside the archive of a file named from `folder`; None if it leads outside."""
    place = posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))
    outside = place.split("/")[0] in ("", "..") or (":" in place and PureWindowsPath(place).drive)
    return None if outside or "\0" in place else place


def open_zip(path: str) -> Entries:
    """A zip file's entries by their path inside it, or by their own name if that leads outside."""
    return _open_zip(path, file_stamp(path), os.getpid())


@lru_cache(maxsize=4)
def _open_zip(path: str, stamp: str, process: int) -> Entries:
    # Kept open, as reading the index of a large export takes far longer than a batch of images.
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_FAILURES as error:
        raise ImageError(
            f"{path} is damaged or not a zip file. Download or copy it again."
        ) from error
    files = (entry for entry in archive.infolist() if not entry.filename.endswith("/"))
    return {place_of("", entry.filename) or entry.filename: (archive, entry) for entry in files}


def _unzip(entries: Entries, name: str, limit: int) -> bytes:
    if name not in entries:
        raise ImageError("the file is missing from the archive")
    archive, entry = entries[name]
    if entry.file_size > min(limit, max(_ALWAYS_SAFE_BYTES, _MAX_RATIO * entry.compress_size)):
        raise ImageError(f"it would unpack to {entry.file_size >> 20:,} MiB, which is too large")
    # Only with these two methods does Python stop unpacking at the size asked for.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ImageError("it is compressed by an unusual method; unpack the archive first")
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)
    except _ZIP_FAILURES as error:
        raise ImageError("its entry in the archive is damaged or encrypted") from error


@contextmanager
def open_zipped_images(path: str) -> Iterator[Callable[[str, bool], Pixels]]:
    entries = open_zip(path)
    yield lambda member, grey: decode(_unzip(entries, member, MAX_FILE_BYTES), grey)
