"""Whether taxa and indices differ between two sets of samples."""

from pathlib import Path

import polars as pl

from taxasieve.api.arguments import optional_tables
from taxasieve.assessment.contrasts.sides import contrast_results
from taxasieve.assessment.standards import Standards
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import StrPath, write_csv
from taxasieve.counting.counts import CountOptions, open_all
from taxasieve.counting.outputs.files import table_files
from taxasieve.formats.tables.origins import Table


def contrast(
    results: StrPath,
    output: StrPath,
    *,
    samples: Table,
    by: str,
    first: str | None = None,
    second: str | None = None,
    taxonomy: Table | None = None,
    taxa: Table | None = None,
    rank: str | None = None,
    group: str | None = None,
    scores: Table | None = None,
    reference: Table | None = None,
    rarefy: int | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Compare two periods, sites or treatments: a ratio, an interval and a verdict for each taxon.

    Without `rank` or `group`, each index gets a row too. Each sample is one replicate.

    Args:
        results: The folder that `predict` wrote.
        output: The CSV file to write, such as contrast.csv.
        samples: A table with sample, the column `by`, and any of volume_ml, area_m2 and fraction.
        by: The column of `samples` that says which side each sample is on.
        first: The value of the side to compare with. Default: the first in the table.
        second: The value of the other side. It is needed if the column has more than two.
        taxonomy: A table with a label column and one column a rank. Default: the model's.
        taxa: A table with label, living and your own columns.
        rank: Sum the taxa to this rank, such as family.
        group: Sum the taxa by this column of `taxa`, such as feeding.
        scores: A table with label and score, as for `assess`.
        reference: A table with label and share, as for `assess`.
        rarefy: Also compare the richness that is expected among this many individuals.
        overwrite: Replace earlier results in the output.

    Returns:
        The table that was written.
    """
    tables = optional_tables(samples=samples, taxa=taxa)
    lists = optional_tables(taxonomy=taxonomy, scores=scores, reference=reference)
    if tables[0] is None:
        raise TaxasieveError("Give a --samples table that says which side each sample is on.")
    if Path(results).is_file():
        raise TaxasieveError(
            f"{results} is a file. `contrast` takes the folder that `predict` wrote, and no table."
        )
    ranked = lists[0] if rank else None
    options = CountOptions(
        by,
        None,
        rank,
        tables[0],
        tables[1],
        ranked,
        group=group,
        sides=by,
        for_concentrations=False,
    )
    stores = open_all([results])
    inputs = [*tables, *lists, stores[0].folder / "predictions.csv"]
    with table_files(Path(output), "contrast.csv", [], [], inputs, overwrite) as files:
        standards = Standards.read(lists, None, rarefy)
        found = contrast_results(stores, options, standards, (first, second))
        write_csv(files[""], found.table)
    log.info("Each ratio is '{1}' over '{0}'.".format(*found.sides))
    return found.table
