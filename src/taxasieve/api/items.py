"""Any input as a table of images."""

from pathlib import Path

import polars as pl

from taxasieve.core.errors import log
from taxasieve.core.files import StrPath
from taxasieve.formats.sources import read_dataset
from taxasieve.store.items import ReadOptions


def read(
    path: StrPath,
    *,
    sample: str | None = None,
    specimen: str | None = None,
    time: str | None = None,
    unvalidated: bool = False,
    nested: bool = False,
) -> pl.DataFrame:
    """List the images of a folder, a table or an instrument's files, without loading any.

    The table has one row an image: its `id`, where its pixels are and, where they are known, its
    `label`, `specimen`, `sample`, `time`, `site` and `split`. Any rows of it can go to `Model`.

    >>> items = taxasieve.read("labelled")
    >>> len(items)
    230
    >>> items.filter(label="needle")["id"][0]
    'needle/090.png'
    """
    dataset = read_dataset(Path(path), ReadOptions(specimen, sample, 1, unvalidated, time, nested))
    for problem in dataset.problems:
        log.warning(problem)
    first = "id", "label", "sample", "specimen", "time"
    return dataset.items.select(*first, pl.exclude(first))
