"""The specimens that an expert should check next."""

from pathlib import Path

import polars as pl

from taxasieve.api.arguments import optional_tables
from taxasieve.assessment.asking import Asker
from taxasieve.assessment.sources import count_communities
from taxasieve.assessment.standards import Standards
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath, write_csv
from taxasieve.counting.audits.check_tables import UNSURE, table_of_checks
from taxasieve.counting.audits.drawing import MAX_CHECKS
from taxasieve.counting.counts import CountOptions, open_all
from taxasieve.counting.outputs.files import PAGE, table_files
from taxasieve.formats.tables.origins import Table
from taxasieve.reviewing.exports.decisions import refuse_own_files
from taxasieve.reviewing.exports.expert_page import write_expert_page
from taxasieve.store.review import image_labels
from taxasieve.store.review.asked import save_asked
from taxasieve.store.review.reviewed import labels_of


def ask(
    results: StrPath,
    output: StrPath,
    *,
    about: str = "taxa",
    within: float = 0.05,
    limit: int = 10,
    page: bool = False,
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
    """List the specimens whose checks would do most to settle a question in each sample.

    Give the answers to `audit`, or label the queue "Asked for" in `review`. Then ask again, until
    the list is empty.

    Args:
        results: The folder that `predict` wrote.
        output: The CSV file to write, such as checks.csv.
        about: What to settle: taxa for the taxon list, an index, status, or whether one taxon is
            present. With unsure, it lists the specimens that were marked so.
        within: An index is settled once its interval is within this share of it, on either side.
        limit: The most checks of one sample in this round.
        page: Also write a page with all their views, for an expert elsewhere (checks.html).
        taxonomy: A table with a label column and one column a rank. Default: the model's.
        samples: A table with sample, and any of time, site, fraction and your own columns.
        taxa: A table with label and living, which says what is debris.
        by: Settle each sample, site, day, week or month, or each value of a column of `samples`.
        scores: A table with label and score, as for `assess`.
        reference: A table with label and share, as for `assess`.
        limits: A table with index, class and from, as for `assess`.
        rarefy: The number of individuals for the index rarefied_richness.
        overwrite: Replace an earlier list.

    Returns:
        The table of checks, which is empty once nothing is left to ask.
    """
    if not 0 <= within <= 1:
        raise TaxasieveError(f"--within is {within}. Give a share of the index, such as 0.05.")
    if not 1 <= limit <= MAX_CHECKS:
        raise TaxasieveError(f"--limit is {limit}. Give a number from 1 to {MAX_CHECKS:,}.")
    tables = optional_tables(samples=samples, taxa=taxa)
    lists = optional_tables(taxonomy=taxonomy, scores=scores, reference=reference, limits=limits)
    options = CountOptions(by, None, None, *tables, for_concentrations=False)
    (opened,) = open_all([results])
    refuse_own_files(opened, path := Path(output))
    with table_files(
        path, "checks.csv", [PAGE] * page, [PAGE], [*tables, *lists], overwrite
    ) as files:
        unsure = labels_of(opened, marks=False).filter(image_labels.UNSURE)
        if about.lower() == UNSURE:
            ids = unsure.unique("number", keep="first", maintain_order=True)["id"]
        else:
            asker = Asker(
                Standards.read(lists[:3], lists[3], rarefy), about, within, limit, {*unsure["id"]}
            )
            count_communities([opened], options, asker)
            ids = (asked := asker.asked())["id"].head(MAX_CHECKS)
            _say_what_is_left(asker.settled, {*asked["sample"]}, by)
        write_csv(files[""], table := table_of_checks(opened, ids))
        if page and len(ids):
            write_expert_page(files[PAGE], opened, ids)
    save_asked(opened.folder, ids)
    return table


def _say_what_is_left(settled: dict[str, bool], asked: set[str], by: str) -> None:
    log.info(f"Settled for {sum(settled.values()):,} of {len(settled):,} (by {by}).")
    if stuck := [unit for unit, done in settled.items() if not done and unit not in asked]:
        log.warning(
            f"{listing(stuck)} cannot be settled without the specimens that are marked unsure. "
            "To send those to another expert, use --about unsure --page."
        )
