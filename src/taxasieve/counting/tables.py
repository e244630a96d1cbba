"""The counts as the user gets them: a long table, a wide one, and warnings."""

import polars as pl

from taxasieve.counting.concentrations import QUANTITIES, SIDES
from taxasieve.data.errors import TaxasieveError, listing

_ALWAYS = ("sample", "time", "label", "count", "estimate", "low", "high", "method", "volume_ml")
_WIDE = ("count", "estimate", *QUANTITIES)


def long_form(counts: pl.DataFrame) -> pl.DataFrame:
    """The fixed columns, then those that have anything to say, then the flags."""
    counts = counts.rename({"unit": "sample"})

    def filled(*names: str) -> list[str]:
        return [name for name in names if counts[name].count()]

    return counts.select(
        *_ALWAYS,
        *(name + side for name in ("per_ml", *filled(*QUANTITIES[1:])) for side in SIDES),
        *filled("alert", "site", "area_m2"),
        *(["fraction"] if (counts["least_fraction"] != 1).any() else []),
        *(["validated"] if "validated" in counts and counts["validated"].sum() else []),
        "volume_source",
        "unreadable",
        "note",
    )


def check_wide(column: str | None) -> None:
    if column is not None and column not in _WIDE:
        raise TaxasieveError(f"--wide takes one of {listing(_WIDE, 10)}, not '{column}'.")


def wide_form(counts: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row a sample and a column a taxon, with nothing but numbers after the first column."""
    if not counts[column].count():
        raise TaxasieveError(
            f"--wide {column} would be empty. Give volumes or areas with --samples, and cells or "
            "carbon with --taxa, or choose --wide estimate."
        )
    labels = counts["label"].unique(maintain_order=True)
    key = "sample"
    while key in labels:
        key += "_"
    return (
        counts.select("label", column, pl.col("unit").alias("#"))
        .pivot("label", index="#", values=column)
        .rename({"#": key})
    )


def warnings(counts: pl.DataFrame) -> list[str]:
    """Sentences on whatever makes some of the numbers less than they seem."""
    by_model = pl.col("method").str.contains("corrected")
    unmeasured = pl.all_horizontal(pl.col("volume_ml", "area_m2").is_null())
    cases = [
        (
            "unit",
            pl.col("noted"),
            "Something is amiss in the files of {}. Read the column 'note' before you use them.",
        ),
        (
            "unit",
            pl.col("unreadable") > 0,
            "Some images of {} are unreadable and not counted, so those figures may be too low.",
        ),
        (
            "unit",
            pl.col("unfamiliar") & by_model,
            "Many images of {} look unlike the training images. The correction assumes that they "
            "are alike, so those intervals may not hold. Audit them in `taxasieve review`.",
        ),
        (
            "unit",
            unmeasured,
            "There is no volume or area, and so no concentration, for {}. Give it with --samples.",
        ),
        (
            "label",
            pl.col("method") == "at least",
            "The model does not know {}. Only the labelled ones are counted, and any others are "
            "among its own taxa. An audit in `taxasieve review` estimates both.",
        ),
    ]
    found = ((counts.filter(holds)[key], text) for key, holds, text in cases)
    return [
        t.format(listing(names.unique(maintain_order=True))) for names, t in found if len(names)
    ]
