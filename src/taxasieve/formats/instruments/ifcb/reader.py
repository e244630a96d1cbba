"""Finds raw IFCB bins and their annotation files, from names alone."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.exports import ifcb_features
from taxasieve.formats.instruments.ifcb import bins
from taxasieve.formats.instruments.ifcb.bins import SUFFIXES, Bin
from taxasieve.formats.instruments.ifcb.names import BIN_NAME
from taxasieve.formats.instruments.ifcb.roi import open_roi
from taxasieve.formats.reader import Loader, Reader, Source
from taxasieve.store.items import Dataset, ReadOptions, Unit

_SKIPPED_FOLDERS = {"skip", "bad", "beads"}
_UNNAMED = "is not named as an IFCB names its bins, such as D20130526T095207_IFCB013"


class Ifcb(Reader):
    names = ("ifcb",)

    def recognises(self, source: Source) -> bool:
        return bool(_find(source)[0])

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        found, annotations = _find(source)
        return bins.read_dataset(bins.distinct(found), annotations, options)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        found = (each for source in sources for each in _find(source)[0])
        return bins.list_units(bins.distinct(found), options)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        return open_roi(path)


def _find(source: Source) -> tuple[list[Bin], dict[str, Path]]:
    """The bins in a folder, or the bin of one file; and the annotation files by bin."""
    path = source.path
    if path.is_dir():
        if _in_folder not in source.found:
            source.found[_in_folder] = _in_folder(source)
        return source.found[_in_folder]
    if path.suffix.lower() not in SUFFIXES:
        return [], {}
    if not BIN_NAME.fullmatch(path.stem):
        raise TaxasieveError(f"{path} {_UNNAMED}. Give it its original name.")
    spellings = SUFFIXES if path.suffix.islower() else [each.upper() for each in SUFFIXES]
    labels = path.with_suffix(".mat")
    annotations = {path.stem: labels} if labels.is_file() else {}
    beside = ifcb_features.by_bin(path.parent.glob(f"{path.stem}*.csv")).get(path.stem)
    return [replace(Bin.at(path.parent, path.stem, spellings), features=beside)], annotations


def _in_folder(source: Source) -> tuple[list[Bin], dict[str, Path]]:
    found, annotations, skipped = list[Bin](), dict[str, Path](), list[str]()
    for folder, names in source.files(r"(?i)\.(adc|hdr|roi|mat)$"):
        suffixes: dict[str, list[str]] = {}
        labels, misnamed = {}, []
        for stem, suffix in ((name[:-4], name[-4:]) for name in names):
            if stem not in suffixes and not BIN_NAME.fullmatch(stem):
                misnamed += [stem + suffix] if suffix.lower() == ".adc" else []
            elif suffix.lower() == ".mat":
                labels[stem] = folder / (stem + suffix)
            else:
                suffixes.setdefault(stem, []).append(suffix)
        if _SKIPPED_FOLDERS.intersection(map(str.lower, folder.relative_to(source.path).parts)):
            skipped += suffixes
            continue
        if misnamed:
            source.note(f"Left out of {folder}, as each {_UNNAMED}: {listing(misnamed)}.")
        found += [Bin.at(folder, name, seen) for name, seen in suffixes.items()]
        annotations |= {name: path for name, path in labels.items() if name not in annotations}
    if skipped:
        source.note(f"Left out, from skip, bad or beads folders: {listing(skipped)}.")
    if measured := ifcb_features.by_bin(source.paths(ifcb_features.FILE_NAME)):
        found = [replace(each, features=measured.get(each.name)) for each in found]
    return _with_corrections(found, source.path), annotations


def _with_corrections(listed: list[Bin], root: Path) -> list[Bin]:
    """Prefer `adcmod/<day folder>/<bin>.adc.mod` beside the root, as WHOI's tools do."""
    if not (corrections := root.parent / "adcmod").is_dir():
        return listed
    paths = (
        corrections / Path(found.adc).parent.name / f"{found.name}.adc.mod" for found in listed
    )
    return [
        replace(found, adc=str(path)) if path.is_file() else found
        for found, path in zip(listed, paths, strict=True)
    ]
