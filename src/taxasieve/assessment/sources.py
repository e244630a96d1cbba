"""Assesses a results folder through its joint draws, or a table of counts as it stands."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taxasieve.assessment.assessing import Assessment, Assessor
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.counting.communities.collecting import Community
from taxasieve.counting.counts import CountOptions, Counts, count_results
from taxasieve.counting.samples import PERIODS
from taxasieve.formats.tables.cells import one_spelling
from taxasieve.formats.tables.counting.count_tables import (
    CHOSEN,
    defaults,
    read_samples,
    read_taxa,
)
from taxasieve.formats.tables.counting.index_tables import read_counts
from taxasieve.formats.tables.origins import Origin
from taxasieve.store.pooling import class_codes
from taxasieve.store.results import ResultsFolder


def count_communities(
    stores: Sequence[ResultsFolder], options: CountOptions, assessor: Assessor
) -> Counts:
    if stores[0].manifest.kind == "detector":
        raise TaxasieveError(
            "These are a detector's results, which name only its targets. A community needs a "
            "classifier of all taxa. For the targets' counts, use `taxasieve count`."
        )
    return count_results(stores, options, communities=assessor)


def assess_results(
    stores: Sequence[ResultsFolder], options: CountOptions, assessor: Assessor
) -> tuple[Assessment, Counts]:
    counts = count_communities(stores, options, assessor)
    return finished(assessor, counts), counts


def finished(assessor: Assessor, counts: Counts) -> Assessment:
    for unit, is_zero in counts.units.filter(size=0)["unit", "found_nothing"].rows():
        assessor.take_empty(unit, is_zero)
    return assessor.finish(counts.units)


def assess_table(origin: Origin, options: CountOptions, assessor: Assessor) -> Assessment:
    rows, facts = read_counts(origin, options.by.lower() in PERIODS)
    labels = rows["label"].unique(maintain_order=True).to_list()
    said = read_taxa(options.taxa, labels)["label", "living"].drop_nulls() if options.taxa else None
    assessor.use(labels, assessor.standards.taxonomy, {} if said is None else dict(said.rows()))
    rows = rows.join(samples := _units(facts, options), "sample", maintain_order="left")
    rows = rows.with_columns(code=class_codes(rows["label"], labels))
    for (unit,), own in rows.partition_by("unit", as_dict=True).items():
        amounts = own["count"], own["count"] / own["fraction"]
        counts, totals = (np.bincount(own["code"], each, len(labels))[None] for each in amounts)
        assessor.take(Community(unit, counts, totals))
    units = samples.unique("unit", maintain_order=True)
    return assessor.finish(units.with_columns(note=pl.lit(None, pl.String), fraction_unknown=False))


def _units(given: pl.DataFrame, options: CountOptions) -> pl.DataFrame:
    """Each `sample` with its `fraction` and `unit`. A sample table comes before what is `given`."""
    samples, by = given.select("sample"), options.by.lower()
    if options.samples:
        stated = read_samples(options.samples, given["sample"].to_list(), chosen=options.column)
        given = given.update(stated, "sample", "full")
    samples = samples.join(given, "sample", "left", maintain_order="left").with_columns(
        pl.col(name).fill_null(defaults(given, name))
        for name in ("fraction", "site", "time", CHOSEN)
    )
    samples = samples.with_columns(one_spelling("site"))
    unit = pl.col(CHOSEN if options.column else "time" if by in PERIODS else by)
    if by in PERIODS:
        length, spelling = PERIODS[by]
        period = unit.dt.truncate(length).dt.to_string(spelling)
        unit = pl.concat_str(pl.col("site").fill_null(""), period, separator=" ").str.strip_chars()
    samples = samples.select("sample", pl.col("fraction").fill_null(1), unit=unit)
    if len(alone := samples.filter(pl.col("unit").is_null())["sample"]):
        what = "time" if by in PERIODS else options.by
        raise TaxasieveError(
            f"--by {options.by} needs the {what} of {listing(alone)}. Give it in a --samples table."
        )
    return samples
