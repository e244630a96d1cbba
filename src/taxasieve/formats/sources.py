"""Chooses the readers for an input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.items import Dataset, ReadOptions, Unit
from taxasieve.formats.ecotaxa.reader import EcoTaxa
from taxasieve.formats.finbenthic import FinBenthic
from taxasieve.formats.folders import ImageFiles
from taxasieve.formats.ifcb.reader import Ifcb
from taxasieve.formats.image_tables import ImageTable
from taxasieve.formats.reader import Reader, Source

# Every one of these that recognises an input reads its own part of it.
READERS: list[Reader] = [
    FinBenthic(),
    Ifcb(),
    EcoTaxa(),
]
# An input that none of those recognises goes to the first of these that does.
PLAIN_READERS: list[Reader] = [ImageFiles(), ImageTable()]


def _source(path: Path, prefix: str = "") -> Source:
    if not (path.is_file() or path.is_dir()):
        raise TaxasieveError(f"{path} does not exist. Check the path.")
    return Source(path.resolve(), prefix)


def _readers_of(source: Source) -> list[Reader]:
    found = [reader for reader in READERS if reader.recognises(source)]
    if [type(reader) for reader in found] == [Ifcb] and source.images:
        source.note(
            f"{source.path} holds IFCB bins, so its {sum(n for n, _ in source.images):,} image "
            f"files, such as {source.images[0][1]}, are left out. To read them too, give them in "
            "a folder without bins."
        )
    return found or [next(reader for reader in PLAIN_READERS if reader.recognises(source))]


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read a whole input, with its labels where it has any."""
    source = _source(path)
    readers = _readers_of(source)
    if readers[0] in PLAIN_READERS:
        for problem in source.problems:  # They may explain why this reader finds nothing.
            log.warning(problem)
        return readers[0].read(source, options)
    parts = [reader.read(source, options) for reader in readers]
    return Dataset(
        pl.concat(part.items for part in parts),
        pl.concat(part.samples for part in parts),
        (*source.problems, *(problem for part in parts for problem in part.problems)),
        parts[-1].taxonomy,
    )


def list_units(paths: Sequence[Path], options: ReadOptions) -> Iterator[Unit]:
    """List the units of work in the inputs of a prediction, in a fixed order.

    An instrument's inputs come last and together, since several can hold the same bin or object.
    """
    inputs = list(dict.fromkeys(_source(path).path for path in paths))
    waiting: dict[Reader, list[Source]] = {reader: [] for reader in READERS}
    for path, name in zip(inputs, _distinct_names(inputs), strict=True):
        source = _source(path, f"{name}/" if len(inputs) > 1 else "")
        readers = _readers_of(source)
        for problem in source.problems:
            log.warning(problem)
        for reader in readers:
            if reader in waiting:
                waiting[reader].append(source)
            else:
                yield from reader.units([source], options)
    for reader, sources in waiting.items():
        yield from reader.units(sources, options)


def holds_bins(path: Path) -> bool:
    return Ifcb().recognises(_source(path))


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each input's name, with as many parent folders as it takes to tell them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return ["/".join(path.parts[-depth:]) for path in paths]
