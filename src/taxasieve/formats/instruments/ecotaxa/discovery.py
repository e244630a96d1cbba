"""Finds the EcoTaxa tables of a folder, a zip file or a single table."""

from pathlib import Path

from taxasieve.formats.archives import Archive, zipped_archives
from taxasieve.formats.exports.ecotaxa import is_ours
from taxasieve.formats.instruments.ecotaxa.archive import TABLE_NAME
from taxasieve.formats.reader import Source
from taxasieve.formats.text import decoded


def find_archives(source: Source) -> list[Archive]:
    path = source.path
    if path.is_file() and path.suffix.lower() in (".tsv", ".txt"):
        return [Archive(path.parent, (path.name,))] if _lists_images(_header(path)) else []
    return [*_in_folder(source), *zipped_archives(source, TABLE_NAME)]


def _header(table: Path) -> str:
    with table.open("rb") as file:
        return (decoded(file.read(2**16)).lower().splitlines() or [""])[0]


def _lists_images(header: str) -> bool:
    return "object_id" in header and "img_file_name" in header


def _in_folder(source: Source) -> list[Archive]:
    usable = []
    for table in source.paths(TABLE_NAME):
        # Our own tables for import may have been saved among the inputs.
        if is_ours(header := _header(table)):
            continue
        if _lists_images(header):
            usable.append(table.relative_to(source.path).as_posix())
        else:
            source.note(f"{table} is left out: it lacks object_id or img_file_name.")
    return [Archive(source.path, tuple(usable))] if usable else []
