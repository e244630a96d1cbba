"""Chooses the reader for an input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.images import IMAGE_SUFFIXES
from taxasieve.data.items import Dataset, ReadOptions, Unit
from taxasieve.formats import finbenthic, folders, image_tables
from taxasieve.formats.discovery import discover
from taxasieve.formats.ecotaxa import reader as ecotaxa
from taxasieve.formats.ifcb import bins


def _existing(path: Path) -> Path:
    if not path.exists():
        raise TaxasieveError(f"{path} does not exist. Check the path.")
    return path.resolve()


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read a whole input, with its labels where it has any."""
    path = _existing(path)
    if splits := finbenthic.find(path):
        return finbenthic.read_dataset(splits, options)
    found = discover(path)
    parts = []
    if found.bins:
        parts.append(bins.read_dataset(bins.distinct(found.bins), found.annotations, options))
    if found.archive:
        parts.append(ecotaxa.read_dataset(found.archive, options))
    if not parts:
        for problem in found.problems:  # They may explain why the next reader finds nothing.
            log.warning(problem)
        return (folders if path.is_dir() else image_tables).read_dataset(path, options)
    return Dataset(
        pl.concat(part.items for part in parts),
        pl.concat(part.samples for part in parts),
        (*found.problems, *(problem for part in parts for problem in part.problems)),
        parts[-1].taxonomy,
    )


def list_units(paths: Sequence[Path], options: ReadOptions) -> Iterator[Unit]:
    """List the units of work in the inputs of a prediction, in a fixed order.

    Bins and EcoTaxa objects come last and together, since several inputs can hold the same ones.
    """
    inputs = list(dict.fromkeys(_existing(path) for path in paths))
    instruments = []
    for path, name in zip(inputs, _distinct_names(inputs), strict=True):
        prefix = f"{name}/" if len(inputs) > 1 else ""
        if splits := finbenthic.find(path):
            yield from finbenthic.list_units(splits, prefix, options)
            continue
        found = discover(path)
        for problem in found.problems:
            log.warning(problem)
        if found.bins or found.archive:
            instruments.append(found)
        elif path.is_dir():
            yield from folders.list_units(path, prefix, options)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield folders.single_image(path, name, options)
        else:
            yield from image_tables.list_units(path, prefix, options)
    yield from bins.list_units(bins.distinct(b for each in instruments for b in each.bins), options)
    yield from ecotaxa.list_units([each.archive for each in instruments if each.archive], options)


def holds_bins(path: Path) -> bool:
    return bool(discover(_existing(path)).bins)


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each input's name, with as many parent folders as it takes to tell them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return ["/".join(path.parts[-depth:]) for path in paths]
