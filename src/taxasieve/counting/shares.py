"""Each taxon's share of all the biovolume that was measured, with its 95% interval.

A few giants can outweigh thousands of other individuals, and they are often unlike any training
image. The model's guess at their names then decides the shares. So a taxon gets a single figure
only where most of its biovolume is *settled*: labelled by a person, or not marked for review.
"""

import polars as pl

_MOSTLY = 0.5
# For rows of `concentrations` with sizes, and for their sums.
SETTLED = pl.col("biovolume_settled") >= _MOSTLY * pl.col("biovolume_um3")


def biovolume_shares(rows: pl.DataFrame) -> pl.DataFrame:
    """`label`, `share`, `low` and `high`, from the rows of a count that have a biovolume.

    `share` is null where it is not settled. The limits of the samples are added, since they share
    one model's errors. A taxon without limits may have whatever the others' lower limits leave.
    """
    whole = max(rows.unique("unit")["measured_um3"].sum(), 1e-30)
    taxa = rows.group_by("label", maintain_order=True).agg(
        pl.col("biovolume_um3", "biovolume_settled").sum(),
        low=pl.coalesce("biovolume_um3_low", "biovolume_validated", 0).sum() / whole,
        high=pl.coalesce("biovolume_um3_high", "measured_um3").sum() / whole,
    )
    estimate, low = (pl.col("biovolume_um3") / whole).clip(0, 1), pl.col("low").clip(0, 1)
    high = pl.col("high").clip(upper_bound=1 - (low.sum() - low)).clip(estimate)
    taxa = taxa.filter(estimate > 0).sort(low.round(2), estimate, descending=True)
    return taxa.select("label", share=pl.when(SETTLED).then(estimate), low=low, high=high)


def unsettled_share(rows: pl.DataFrame) -> float:
    """The share of the biovolume that is in individuals marked for review, and not yet labelled."""
    units = rows.unique("unit")
    return float(units["unsettled_um3"].sum()) / max(float(units["measured_um3"].sum()), 1e-30)
