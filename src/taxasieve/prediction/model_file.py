"""A model as one zip file, which is unpacked beside itself on first use."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from taxasieve.data.errors import TaxasieveError
from taxasieve.data.files import digest
from taxasieve.data.manifests import MANIFEST

_MOST_BYTES, _MOST_FILES = 4 * 2**30, 1000


def pack(path: Path, files: Iterable[Path]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.name)


def unpacked(path: Path) -> Path:
    """The folder with its files. Its name changes whenever the model does."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if len(entries) > _MOST_FILES or sum(each.file_size for each in entries) > _MOST_BYTES:
                raise TaxasieveError(f"{path} is far larger than any model. Check the file.")
            folder = path.with_name(f".{path.stem}-{digest(archive.read(MANIFEST))}") / path.stem
            if not folder.exists():
                with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
                    archive.extractall(Path(scratch, "all", path.stem))
                    with suppress(OSError):  # Another process may have been quicker.
                        Path(scratch, "all").rename(folder.parent)
    except (
        zipfile.BadZipFile,
        KeyError,
        zlib.error,
        EOFError,
        NotImplementedError,
        RuntimeError,
    ) as error:
        raise TaxasieveError(
            f"{path} is not a whole taxasieve model. Give a run, or the model.zip of `publish`."
        ) from error
    except PermissionError as error:
        raise TaxasieveError(
            f"Cannot unpack {path} there. Copy it to a folder of your own."
        ) from error
    return folder
