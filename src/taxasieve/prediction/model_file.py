"""A model as one zip file, which is unpacked into the user's cache on first use."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import checksum, write_bytes
from taxasieve.core.locks import locked
from taxasieve.core.manifests import MANIFEST

_MOST_BYTES, _MOST_FILES = 4 * 2**30, 1000
# A model's files lie side by side, so no other entry is needed.
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_DAMAGE = (zipfile.BadZipFile, KeyError, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def pack(path: Path, files: Iterable[Path]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.name)


def unpacked(path: Path) -> Path:
    """The folder with its files, of which any that is missing or changed is unpacked again.

    The folder is named after the file's bytes, so a damaged copy never shares one with a good copy.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "taxasieve", "models")
    folder = cache.resolve() / checksum(path) / path.name
    try:
        with locked(folder.parent, "unpacking", wait=True):
            for name, contents in _lacking(path, folder):
                write_bytes(folder / name, contents)
    except OSError as error:
        raise TaxasieveError(
            f"Cannot unpack {path} into {cache}: {error.strerror}. Set the environment variable "
            "XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return folder


def _lacking(path: Path, folder: Path) -> Iterator[tuple[str, bytes]]:
    """The archive's files that the folder does not hold as they are."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if len(entries) > _MOST_FILES or sum(each.file_size for each in entries) > _MOST_BYTES:
                raise TaxasieveError(f"{path} is far larger than any model. Check the file.")
            archive.getinfo(MANIFEST)
            for entry in entries:
                if _PLAIN_NAME.fullmatch(entry.filename):
                    copy = folder / entry.filename
                    if not copy.is_file() or zlib.crc32(copy.read_bytes()) != entry.CRC:
                        yield entry.filename, archive.read(entry)
    except _DAMAGE as error:
        raise TaxasieveError(
            f"{path} is not a whole taxasieve model. Give a run, or the model.zip of `publish`."
        ) from error
