"""Taxon lists, indices and status classes with 95% intervals."""

from pathlib import Path

import polars as pl

from taxasieve.api.arguments import optional_tables
from taxasieve.assessment.assessing import Assessor
from taxasieve.assessment.page import assessment_page
from taxasieve.assessment.sources import assess_results, assess_table
from taxasieve.assessment.standards import Standards
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, write_csv, write_text
from taxasieve.core.outputs import written_as
from taxasieve.counting.counts import CountOptions, open_all
from taxasieve.counting.outputs.files import PAGE, table_files
from taxasieve.formats.tables.origins import Table, origin_of

_TAXA, _STATUS = "-taxa.csv", "-status.csv"


def assess(
    source: Table,
    output: StrPath,
    *,
    taxonomy: Table | None = None,
    samples: Table | None = None,
    taxa: Table | None = None,
    by: str = "sample",
    scores: Table | None = None,
    reference: Table | None = None,
    limits: Table | None = None,
    rarefy: int | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write each sample's indices and taxon list with 95% intervals, as tables and as a page.

    Beside indices.csv go indices-taxa.csv and indices.html, and with `limits` indices-status.csv.

    Args:
        source: The folder that `predict` wrote, or a table with sample, label and count.
        output: The CSV file to write, such as indices.csv.
        taxonomy: A table with a label column and one column a rank. Default: the model's.
        samples: A table with sample, and any of time, site, fraction and your own columns.
        taxa: A table with label and living, which says what is debris.
        by: Assess each sample, site, day, week or month, or each value of a column of `samples`.
        scores: A table with label and score, in the place of the BMWP list.
        reference: A table with label and share: the community for percent model affinity.
        limits: A table with index, class and from: the value at which each status class begins.
        rarefy: Also give the richness that is expected among this many individuals.
        overwrite: Replace earlier results in the output.

    Returns:
        The table that was written.
    """
    origin, path = origin_of(source, "count"), Path(output)
    tables = optional_tables(samples=samples, taxa=taxa)
    lists = optional_tables(taxonomy=taxonomy, scores=scores, reference=reference, limits=limits)
    options = CountOptions(by, None, None, *tables, for_concentrations=False)
    if isinstance(origin, Path) and not origin.exists():
        raise TaxasieveError(
            f"{origin} does not exist. Name a results folder or a table of counts."
        )
    stores = open_all([origin]) if isinstance(origin, Path) and origin.is_dir() else []
    inputs = [origin, *tables, *lists, *(each.folder / "predictions.csv" for each in stores)]
    ends = [_TAXA, PAGE, *[_STATUS] * (lists[-1] is not None)]
    with table_files(path, "indices.csv", ends, [_STATUS], inputs, overwrite) as files:
        assessor, warnings = Assessor(Standards.read(lists[:3], lists[3], rarefy)), []
        if stores:
            found, counts = assess_results(stores, options, assessor)
            warnings = counts.warnings
        else:
            found = assess_table(origin, options, assessor)
        write_csv(files[""], found.indices)
        write_csv(files[_TAXA], found.taxa)
        if _STATUS in ends:
            write_csv(files[_STATUS], found.status)
        page = assessment_page(found, by, warnings, scores is not None, written_as(path).name)
        write_text(files[PAGE], page)
    return found.indices
