"""Finds raw IFCB bins and their annotation files by their names, and reads them as samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import digest
from taxasieve.formats.exports import ifcb_features
from taxasieve.formats.instruments.ifcb.bins import SUFFIXES, Bin, read_bin
from taxasieve.formats.instruments.ifcb.header import states_position
from taxasieve.formats.instruments.ifcb.manual import with_labels
from taxasieve.formats.instruments.ifcb.names import BIN_NAME
from taxasieve.formats.instruments.ifcb.roi import open_roi
from taxasieve.formats.instruments.samples import warn_of_unused_patterns
from taxasieve.formats.naming import capture, name_items, no_match, patterns_in
from taxasieve.formats.reader import Reader, Source, joined, once_per_source
from taxasieve.formats.walking import file_stamp
from taxasieve.store.items import Dataset, ReadOptions, Unit

_SKIPPED_FOLDERS = {"skip", "bad", "beads"}
_MAX_DATASET_IMAGES = 10_000_000
_UNNAMED = "is not named as an IFCB names its bins, such as D20130526T095207_IFCB013"


class Ifcb(Reader):
    names = ("ifcb",)
    open = staticmethod(open_roi)

    def recognises(self, source: Source) -> bool:
        return bool(_find(source)[0])

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Read bins with their manual labels. Where some are annotated, only those are read."""
        found, annotations = _find(source)
        bins, problems = _distinct(found), []
        if orphans := sorted(annotations.keys() - bins.keys()):
            problems.append(f"Annotation files without their bin are left out: {listing(orphans)}.")
        if 0 < len(others := sorted(bins.keys() - annotations.keys())) < len(bins):
            problems.append(f"Bins without an annotation file are left out: {listing(others)}.")
            bins = {name: each for name, each in bins.items() if name in annotations}
        whole = joined(_labelled(bins, annotations, options))
        for role, pattern in patterns_in(options) if whole.items.height else ():
            if not capture(whole.items["id"], pattern, role).count():
                raise no_match(role, pattern, whole.items["id"][0])
        items = name_items(whole.items, options)
        return Dataset(items, whole.samples, (*problems, *whole.problems))

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """One unit a bin. Its stamp is taken before it is read, so later growth is noticed."""
        bins = _distinct(each for source in sources for each in _find(source)[0])
        warn_of_unused_patterns(options, "IFCB bin")
        for found in bins.values():
            files = [*found.files, *filter(None, [found.features])]
            stamps = list(map(file_stamp, files))
            stamp = digest(*files, *stamps, *["position"] * states_position(found.hdr, stamps[1]))
            yield Unit(found.name, stamp, partial(read_bin, found), path=found.adc)


def _distinct(bins: Iterable[Bin]) -> dict[str, Bin]:
    """One copy of each bin, in order of name. The largest copy is the most complete."""
    kept: dict[str, Bin] = {}
    repeated: dict[str, None] = {}
    for found in bins:
        if (first := kept.setdefault(found.name, found)) != found:
            repeated[found.name] = None
            kept[found.name] = max(first, found, key=Bin.size)
    if repeated:
        log.warning(f"Found more than once, and read once: {listing(repeated)}.")
    return {name: kept[name] for name in sorted(kept)}


def _labelled(
    bins: dict[str, Bin], annotations: dict[str, Path], options: ReadOptions
) -> Iterator[Dataset]:
    """Each bin, with its labels if it has an annotation file."""
    total = 0
    with progress.task("Reading bins", len(bins)) as advance:
        for name, found in bins.items():
            part = read_bin(found)
            if (total := total + part.items.height) > _MAX_DATASET_IMAGES:
                raise TaxasieveError(
                    f"These bins hold more than the {_MAX_DATASET_IMAGES:,} images that `inspect` "
                    "and `train` can take. Give a folder with some of them; `predict` takes all."
                )
            if name in annotations:
                part = with_labels(part, annotations[name], options.unvalidated)
            yield part
            advance(1)


@once_per_source
def _find(source: Source) -> tuple[list[Bin], dict[str, Path]]:
    """The bins in a folder, or the bin of one file; and the annotation files by bin."""
    if (path := source.path).is_dir():
        return _in_folder(source)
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
