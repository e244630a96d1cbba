"""Finds the EcoTaxa tables of a folder, a zip file or a single table."""

from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.formats.ecotaxa.archive import TABLE_NAME, Archive, open_zip, place_of
from taxasieve.formats.ecotaxa.writer import OWN_COLUMN
from taxasieve.formats.reader import Source


def find_archive(source: Source) -> Archive | None:
    path, suffix = source.path, source.path.suffix.lower()
    if path.is_dir():
        return _in_folder(source)
    if suffix == ".zip":
        return _in_zip(source)
    if suffix in (".tsv", ".txt") and _lists_images(_header(path)):
        return Archive(path.parent, (path.name,))
    return None


def _header(table: Path) -> bytes:
    with table.open("rb") as file:
        return file.readline(2**16).lower()


def _lists_images(header: bytes) -> bool:
    return b"object_id" in header and b"img_file_name" in header


def _in_zip(source: Source) -> Archive:
    path = source.path
    names = pl.Series(list(open_zip(str(path))), dtype=pl.String)
    outside = [name for name in names if place_of("", name) is None]
    hidden = names.str.contains(r"(^|/)(\.|__MACOSX/)")
    tables = names.filter(names.str.contains(TABLE_NAME) & ~hidden & ~names.is_in(outside))
    if tables.is_empty():
        raise TaxasieveError(
            f"{path} has no table named ecotaxa*.tsv, and only EcoTaxa archives are read from zip "
            "files. Unpack it and give the folder."
        )
    if outside:
        source.note(f"Entries of {path} that point outside it are left out: {listing(outside)}.")
    return Archive(path, tuple(tables.sort()), zipped=True)


def _in_folder(source: Source) -> Archive | None:
    usable = []
    for table in (folder / name for folder, names in source.files(TABLE_NAME) for name in names):
        # Our own tables for import may have been saved among the inputs.
        if OWN_COLUMN.encode() in (header := _header(table)):
            continue
        if _lists_images(header):
            usable.append(table.relative_to(source.path).as_posix())
        else:
            source.note(f"{table} is left out: it lacks object_id or img_file_name.")
    return Archive(source.path, tuple(usable)) if usable else None
