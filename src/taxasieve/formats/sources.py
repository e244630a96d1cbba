"""Chooses the readers for an input."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.boxes.reader import Boxes
from taxasieve.formats.images.companions import without_companions
from taxasieve.formats.images.folders import ImageFiles, is_empty_folder
from taxasieve.formats.instruments.biodiscover.reader import Biodiscover
from taxasieve.formats.instruments.ecotaxa.reader import EcoTaxa
from taxasieve.formats.instruments.finbenthic import FinBenthic
from taxasieve.formats.instruments.flowcam.export import FlowCamExport
from taxasieve.formats.instruments.flowcam.reader import FlowCam
from taxasieve.formats.instruments.ifcb.reader import Ifcb
from taxasieve.formats.instruments.particles import Particles
from taxasieve.formats.instruments.zooimage import ZooImage
from taxasieve.formats.leftovers import note_unread, only_archives_beside_images
from taxasieve.formats.reader import Reader, Source, joined
from taxasieve.formats.tables.image_tables import ImageTable, read_image_table
from taxasieve.formats.tables.origins import MemoryTable, Table, origin_of
from taxasieve.formats.walking import images_among, is_walked
from taxasieve.store.images import IMAGE_SUFFIXES
from taxasieve.store.items import Dataset, ReadOptions, Unit

# Every one of these that recognises an input reads its own part of it.
READERS: list[Reader] = [
    FinBenthic(),
    Ifcb(),
    EcoTaxa(),
    FlowCam(),
    ZooImage(),
    FlowCamExport(),
    Biodiscover(),
    Particles(),
    Boxes(),
]
# An input that none of those recognises goes to the first of these that does.
PLAIN_READERS: list[Reader] = [ImageFiles(), ImageTable()]


def _source(path: Path, prefix: str = "", others: frozenset[Path] = frozenset()) -> Source:
    if not (path.is_file() or path.is_dir()):
        raise TaxasieveError(f"{path} does not exist. Check the path.")
    return Source(path.resolve(), prefix, others)


def _shares_of(source: Source) -> list[tuple[Reader, Source]]:
    """Each reader of an input, with the part of the input that it reads."""
    found = [(reader, source) for reader in READERS if reader.recognises(source)]
    taken = [reader.own_folders(source) for reader, _ in found]
    if not all(taken) and not only_archives_beside_images(source):
        return found
    plain = next(reader for reader in PLAIN_READERS if reader.recognises(source))
    if source.path.is_file():
        return found or [(plain, source)]
    own = {folder for folders in taken for folder in folders}
    theirs = [each for each in source.folders if each[0] in own]
    rest = [each for each in source.folders if each[0] not in own]
    rest = without_companions(source, rest, theirs)
    if own:
        rest = [(folder, names) for folder, names in rest if len(images_among(names))]
        for folder, names in rest:
            source.use(os.path.join(folder, "") + images_among(names))
    return [(plain, source.limited_to(rest)), *found] if rest or not found else found


def _is_shared(source: Source) -> bool:
    """Whether some of its folders of image files are an instrument's."""
    return any(reader.own_folders(source) for reader in READERS)


def _without_loose_companions(sources: list[Source]) -> list[Source]:
    """Leave out the masks and copies among single files, such as a shell makes of `images/*`."""
    together = defaultdict(list)
    for source in sources:
        if source.path.suffix.lower() in IMAGE_SUFFIXES and source.path.is_file():
            together[source.path.parent].append(source)
    unwanted = set()
    for folder, own in together.items():
        if len(own) > 1:
            names = pl.Series(sorted(each.path.name for each in own))
            kept = without_companions(Source(folder, problems=own[0].problems), [(folder, names)])
            unwanted |= {folder / name for name in {*names}.difference(*dict(kept).values())}
    return [source for source in sources if source.path not in unwanted]


def read_dataset(given: Table, options: ReadOptions) -> Dataset:
    """Read a whole input, with its labels where it has any."""
    origin = origin_of(given, "image")
    if isinstance(origin, MemoryTable):
        return read_image_table(origin, options)
    source = _source(origin)
    shares, parts = _shares_of(source), []
    try:
        for reader, share in shares:
            parts.append(reader.read(share, options))
            source.use(parts[-1].items["path"])
        if source.refusals and not any(part.items.height for part in parts):
            raise TaxasieveError(source.refusals[0])
    except TaxasieveError:
        note_unread(source, images=False)
        for problem in source.problems:  # They may explain why nothing was found.
            log.warning(problem)
        raise
    note_unread(source, images=shares[0][0] not in PLAIN_READERS or _is_shared(source))
    whole = parts[0] if len(parts) == 1 else joined(parts)
    return replace(whole, problems=(*source.problems, *source.refusals, *whole.problems))


def list_units(
    paths: Sequence[Path], options: ReadOptions, prefixes: Mapping[Path, str] | None = None
) -> Iterator[Unit]:
    """List the units of work in the inputs of a prediction, in a fixed order.

    Each reader gets its inputs together, since several can hold the same bin or object.
    `prefixes` gives each resolved input its `Source.prefix`, in place of `default_prefixes`.
    """
    inputs = list(dict.fromkeys(_source(path).path for path in paths))
    folders = frozenset(path for path in inputs if path.is_dir())
    prefixes = default_prefixes(inputs) if prefixes is None else prefixes
    sources = [_source(path, prefixes[path], folders) for path in inputs]
    waiting: dict[Reader, list[Source]] = {reader: [] for reader in (*PLAIN_READERS, *READERS)}
    for source in _without_loose_companions(sources):
        for reader, share in _shares_of(source):
            waiting[reader].append(share)
    plain = {source.path for source in waiting[PLAIN_READERS[0]]}
    waiting[PLAIN_READERS[0]] = _without_inner(waiting[PLAIN_READERS[0]], plain & folders)
    empty = True
    for reader, own in waiting.items():
        for unit in reader.units(own, options) if own else ():
            empty &= unit.size == 0
            yield unit
    for source in sources:
        note_unread(source, images=source.path not in plain or _is_shared(source))
    refusals = [each for source in sources for each in source.refusals]
    if refusals and empty:
        raise TaxasieveError(refusals[0])
    problems = (each for source in sources for each in source.problems)
    for problem in dict.fromkeys([*problems, *refusals]):
        log.warning(problem)


def require_units(paths: Sequence[Path], options: ReadOptions, verb: str) -> list[Unit]:
    """The units that hold something. It is a mistake if there are none."""
    if not (units := [unit for unit in list_units(paths, options) if not is_empty_folder(unit)]):
        raise nothing_to(verb, paths)
    return units


def nothing_to(verb: str, paths: Sequence[Path]) -> TaxasieveError:
    return TaxasieveError(
        f"There is nothing to {verb} in {listing(paths) or 'no input'}. Give PNG, JPEG, TIFF "
        "or BMP images, a table that lists them, IFCB bins, a FlowCam run, or an EcoTaxa or "
        "ZooImage archive."
    )


def _without_inner(sources: list[Source], folders: set[Path]) -> list[Source]:
    """Leave out the inputs that lie inside one of these `folders`, as they are read with it."""
    inner = {
        source.path
        for source in sources
        if any(is_walked(source.path, top) for top in folders.intersection(source.path.parents))
    }
    if inner:
        log.warning(f"Inside another input, and read once: {listing(sorted(inner))}.")
    return [source for source in sources if source.path not in inner]


def holds_bins(path: Path) -> bool:
    return Ifcb().recognises(_source(path))


def default_prefixes(inputs: Sequence[Path]) -> dict[Path, str]:
    """The start of the ids of each resolved input. A single input has none.

    Each of several has its name, with as many parent folders as it takes to tell them apart.
    """
    paths = list(dict.fromkeys(path.resolve() for path in inputs))
    if len(paths) == 1:
        return {paths[0]: ""}
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {path: "/".join(path.parts[-depth:]) + "/" for path in paths}
