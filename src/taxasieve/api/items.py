"""Any input as a table of images."""

import polars as pl

from taxasieve.core.errors import log
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.origins import Table
from taxasieve.store.items import ReadOptions


def read(
    path: Table,
    *,
    sample: str | None = None,
    specimen: str | None = None,
    time: str | None = None,
    unvalidated: bool = False,
    nested: bool = False,
) -> pl.DataFrame:
    """List the images of an input, without loading any.

    Args:
        path: A folder, a table or an instrument's own files.
        sample: The column, or a regular expression on the path, that names the sample.
        specimen: The column, or a regular expression on the path, that names the specimen.
        time: The column, or a regular expression on the path, that gives the time.
        unvalidated: EcoTaxa: take predicted categories as labels too.
        nested: The innermost folders are the taxa, and those around them their taxonomy.

    Returns:
        One row an image: its `id`, where its pixels are and, where they are known, its `label`,
        `specimen`, `sample`, `time`, `site` and `split`. Any rows can go to `Model`.

    >>> items = taxasieve.read("labelled")
    >>> len(items)
    230
    >>> items.filter(label="needle")["id"][0]
    'needle/090.png'
    """
    dataset = read_dataset(path, ReadOptions(specimen, sample, 1, unvalidated, time, nested))
    for problem in dataset.problems:
        log.warning(problem)
    first = "id", "label", "sample", "specimen", "time"
    return dataset.items.select(*first, pl.exclude(first))
