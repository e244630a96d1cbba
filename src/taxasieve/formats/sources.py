"""Chooses the reader for an input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.images import IMAGE_SUFFIXES
from taxasieve.core.items import Dataset, ReadOptions, Unit
from taxasieve.formats import folders, image_tables


def _existing(path: Path) -> Path:
    if not path.exists():
        raise TaxasieveError(f"{path} does not exist. Check the path.")
    return path.resolve()


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read a whole input, with its labels where it has any."""
    path = _existing(path)
    if path.is_dir():
        return folders.read_dataset(path, options)
    return image_tables.read_dataset(path, options)


def list_units(paths: Sequence[Path], options: ReadOptions) -> Iterator[Unit]:
    """List the units of work in the inputs of a prediction, in a fixed order."""
    inputs = list(dict.fromkeys(_existing(path) for path in paths))
    for path, name in zip(inputs, _distinct_names(inputs), strict=True):
        prefix = f"{name}/" if len(inputs) > 1 else ""
        if path.is_dir():
            yield from folders.list_units(path, prefix, options)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield folders.single_image(path, name, options)
        else:
            yield from image_tables.list_units(path, prefix, options)


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each input's name, with as many parent folders as it takes to tell them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return ["/".join(path.parts[-depth:]) for path in paths]
