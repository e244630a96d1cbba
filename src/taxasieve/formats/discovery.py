"""Finds the instrument files in an input, from names alone."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.images import IMAGE_SUFFIXES
from taxasieve.formats.ecotaxa.archive import TABLE_NAME, Archive, open_zip, place_of
from taxasieve.formats.ecotaxa.writer import OWN_COLUMN
from taxasieve.formats.folders import walk
from taxasieve.formats.ifcb.bins import SUFFIXES, Bin
from taxasieve.formats.ifcb.names import BIN_NAME

_SKIPPED_FOLDERS = {"skip", "bad", "beads"}
_IMAGE_NAME = f"(?i)\\.({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})$"
_INSTRUMENT_FILE = rf"{TABLE_NAME}|\.(adc|hdr|roi|mat)$"
_UNNAMED = "is not named as an IFCB names its bins, such as D20130526T095207_IFCB013"


@dataclass
class Contents:
    """An input's bins with their annotation files, its EcoTaxa archive, and what is left out."""

    bins: list[Bin] = field(default_factory=list)
    annotations: dict[str, Path] = field(default_factory=dict)
    archive: Archive | None = None
    problems: list[str] = field(default_factory=list)


def discover(path: Path) -> Contents:
    """Look at a folder, a zip file, an EcoTaxa table or one file of a bin."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _contents_of_folder(path)
    if suffix == ".zip":
        return _contents_of_zip(path)
    if suffix in (".tsv", ".txt") and _lists_images(_header(path)):
        return Contents(archive=Archive(path.parent, (path.name,)))
    if suffix not in SUFFIXES:
        return Contents()
    if not BIN_NAME.fullmatch(path.stem):
        raise TaxasieveError(f"{path} {_UNNAMED}. Give it its original name.")
    spellings = SUFFIXES if path.suffix == suffix else [each.upper() for each in SUFFIXES]
    labels = path.with_suffix(".mat")
    annotations = {path.stem: labels} if labels.is_file() else {}
    return Contents([Bin.at(path.parent, path.stem, spellings)], annotations)


def _header(table: Path) -> bytes:
    with table.open("rb") as file:
        return file.readline(2**16).lower()


def _lists_images(header: bytes) -> bool:
    return b"object_id" in header and b"img_file_name" in header


def _contents_of_zip(path: Path) -> Contents:
    names = pl.Series(list(open_zip(str(path))), dtype=pl.String)
    outside = [name for name in names if place_of("", name) is None]
    hidden = names.str.contains(r"(^|/)(\.|__MACOSX/)")
    tables = names.filter(names.str.contains(TABLE_NAME) & ~hidden & ~names.is_in(outside))
    if tables.is_empty():
        raise TaxasieveError(
            f"{path} has no table named ecotaxa*.tsv, and only EcoTaxa archives are read from zip "
            "files. Unpack it and give the folder."
        )
    problem = f"Entries of {path} that point outside it are left out: {listing(outside)}."
    archive = Archive(path, tuple(tables.sort()), zipped=True)
    return Contents(archive=archive, problems=[problem] if outside else [])


def _contents_of_folder(root: Path) -> Contents:
    found, tables, skipped = Contents(), list[Path](), list[str]()
    images, example = 0, None
    for folder, names in walk(root):
        if len(pictures := names.filter(names.str.contains(_IMAGE_NAME))):
            images, example = images + len(pictures), example or folder / pictures[0]
        wanted = names.filter(names.str.contains(_INSTRUMENT_FILE)).to_list()
        tables += [folder / name for name in wanted if re.search(TABLE_NAME, name)]
        if _SKIPPED_FOLDERS.intersection(map(str.lower, folder.relative_to(root).parts)):
            skipped += [each.name for each in _bins_among(folder, wanted, Contents())]
        else:
            found.bins += _bins_among(folder, wanted, found)
    found.bins = _with_corrections(found.bins, root)
    found.archive = _archive_of(root, tables, found.problems)
    if skipped:
        found.problems.append(f"Left out, from skip, bad or beads folders: {listing(skipped)}.")
    if found.bins and images and not found.archive:
        found.problems.append(
            f"{root} holds IFCB bins, so its {images:,} image files, such as {example}, are left "
            "out. To read them too, give them in a folder without bins."
        )
    return found


def _bins_among(folder: Path, names: list[str], found: Contents) -> list[Bin]:
    """The bins among a folder's files. Annotation files and problems are added to `found`."""
    suffixes: dict[str, list[str]] = {}
    misnamed = []
    for stem, suffix in map(os.path.splitext, names):
        if not BIN_NAME.fullmatch(stem):
            misnamed += [stem + suffix] if suffix.lower() == ".adc" else []
        elif suffix.lower() == ".mat":
            found.annotations.setdefault(stem, folder / (stem + suffix))
        else:
            suffixes.setdefault(stem, []).append(suffix)
    if misnamed:
        found.problems.append(f"Left out of {folder}, as each {_UNNAMED}: {listing(misnamed)}.")
    return [Bin.at(folder, name, seen) for name, seen in suffixes.items()]


def _archive_of(root: Path, tables: list[Path], problems: list[str]) -> Archive | None:
    usable = []
    for table in tables:
        # Our own tables for import may have been saved among the inputs.
        if OWN_COLUMN.encode() in (header := _header(table)):
            continue
        if _lists_images(header):
            usable.append(table.relative_to(root).as_posix())
        else:
            problems.append(f"{table} is left out: it lacks object_id or img_file_name.")
    return Archive(root, tuple(usable)) if usable else None


def _with_corrections(bins: list[Bin], root: Path) -> list[Bin]:
    """Prefer `adcmod/<day folder>/<bin>.adc.mod` beside the root, as WHOI's tools do."""
    if not (corrections := root.parent / "adcmod").is_dir():
        return bins
    paths = (corrections / Path(found.adc).parent.name / f"{found.name}.adc.mod" for found in bins)
    return [
        replace(found, adc=str(path)) if path.is_file() else found
        for found, path in zip(bins, paths, strict=True)
    ]
