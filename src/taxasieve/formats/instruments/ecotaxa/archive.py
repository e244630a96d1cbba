"""Finds the EcoTaxa tables of a folder, a zip file or a single table."""

from pathlib import Path

from taxasieve.formats.archives import Archive, zipped_archives
from taxasieve.formats.reader import Source, once_per_source
from taxasieve.formats.text import decoded

FOLDER_READER, ZIP_READER = "ecotaxa", "ecotaxa-zip"
TABLE_NAME = r"(?i)(^|/)ecotaxa[^/]*\.(tsv|txt)$"
# EcoTaxa has no column for a score, so it goes into a free one.
OWN_COLUMN = "object_taxasieve_confidence"
_START = "object_id\timg_file_name\timg_rank\tsample_id\tobject_annotation_category\t"


@once_per_source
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
        if _is_ours(header := _header(table)):
            continue
        if _lists_images(header):
            usable.append(table.relative_to(source.path).as_posix())
        else:
            source.note(f"{table} is left out: it lacks object_id or img_file_name.")
    return [Archive(source.path, tuple(usable))] if usable else []


def _is_ours(header: str) -> bool:
    """Whether a table's first line is as `exports.ecotaxa.write_table` writes it."""
    ours = header.startswith(_START) and header.count("\t") == 8
    return OWN_COLUMN in header or (ours and header.endswith("object_annotation_time"))
