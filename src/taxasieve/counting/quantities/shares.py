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
        pl.col("biovolume_um3", "biovolume_settled").sum() / whole,
        pl.col("model_lacks").any(),
        bounded=pl.col("biovolume_um3_high").null_count() == 0,
        labelled=pl.col("biovolume_validated").sum() / whole,
        low=pl.coalesce("biovolume_um3_low", "biovolume_validated", 0).sum() / whole,
        high=pl.coalesce("biovolume_um3_high", "measured_um3").sum() / whole,
        fewest=pl.col("low").sum() / pl.col("validated").sum(),
        most=pl.col("high").sum() / pl.col("validated").sum(),
    )
    estimate, low = pl.col("biovolume_um3").clip(0, 1), pl.col("low").clip(0, 1)
    high = pl.col("high").clip(upper_bound=1 - (low.sum() - low)).clip(estimate)
    taxa = _sized_like_the_labelled(taxa).filter(estimate > 0).with_columns(low=low, high=high)
    # The estimate of a taxon that the model lacks may be only the part that was labelled.
    whole_taxon = ~pl.col("model_lacks") | (pl.col("labelled") >= _MOSTLY * pl.col("high"))
    taxa = taxa.sort(pl.col("low").round(2), estimate, descending=True)
    share = pl.when(SETTLED, whole_taxon).then(estimate).alias("share")
    return taxa.select("label", share, "low", "high")


def _sized_like_the_labelled(taxa: pl.DataFrame) -> pl.DataFrame:
    """An audit counts a taxon that the model lacks, but nothing says which individuals those are.

    They may be as large as the labelled ones, and the other taxa then have the difference.
    `fewest` and `most` are the limits of a taxon's count over its labelled individuals.
    """
    labelled, low, high = pl.col("labelled"), pl.col("low"), pl.col("high")
    guessed = pl.col("model_lacks") & pl.col("bounded") & (labelled > 0)
    less = pl.when(guessed).then(low - labelled * pl.col("fewest").clip(1)).otherwise(0).clip(0)
    more = pl.when(guessed).then(labelled * pl.col("most") - high).otherwise(0).clip(0)
    return taxa.with_columns(
        low=(low - less - (more.sum() - more)).clip(labelled).clip(upper_bound=low),
        high=high + more + (less.sum() - less),
    )


def unsettled_share(rows: pl.DataFrame) -> float:
    """The share of the biovolume that is in individuals marked for review, and not yet labelled."""
    units = rows.unique("unit")
    return float(units["unsettled_um3"].sum()) / max(float(units["measured_um3"].sum()), 1e-30)
