"""The counts as the user gets them: a long table, a wide one, warnings, and figures with units."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.counting.estimators.checked import AUDIT, RECALIBRATED
from taxasieve.counting.evidence import AT_LEAST, REVIEWED
from taxasieve.counting.quantities.concentrations import (
    BIOVOLUMES,
    CONVERSIONS,
    MASSES,
    QUANTITIES,
    SIDES,
    WHOLE,
)
from taxasieve.counting.quantities.levels import EXAMINED
from taxasieve.prediction.drift import RETRAIN
from taxasieve.store.items import PLACE_SCHEMA, UNFAMILIAR

# A taxon is shown in the unit of its alert level, or else in the first of these that it has.
UNITS = {
    "cells_per_l": "cells per litre",
    "per_ml": "individuals per mL",
    "per_l": "individuals per litre",
    "per_m3": "individuals per m\u00b3",
    "per_m2": "individuals per m\u00b2",
    "estimate": "individuals imaged",
}
_ALWAYS = ("sample", "time", "label", "count", "estimate", "low", "high", "method", "volume_ml")
_MOSTLY = 0.9
_WIDE = ("count", "estimate", *QUANTITIES)


def _columns() -> dict[str, pl.Expr]:
    """Every column in order, with whether a row needs it to be there."""

    def filled(*names: str, sides: Sequence[str] = ("",)) -> dict[str, pl.Expr]:
        return {name + side: pl.col(name).is_not_null() for name in names for side in sides}

    def fixed(*names: str, sides: Sequence[str] = ("",)) -> dict[str, pl.Expr]:
        return {name + side: pl.lit(True) for name in names for side in sides}

    return {
        **fixed(*_ALWAYS),
        **fixed("per_ml", sides=SIDES),
        **filled("per_m2", *CONVERSIONS, sides=SIDES),
        **filled("alert", "site", "area_m2"),
        "fraction": pl.col("least_fraction") != 1,
        "validated": pl.col("validated") > 0,
        **fixed("volume_source", "unreadable", "note"),
        **fixed(*QUANTITIES[1:3], sides=SIDES),
        **fixed("familiar", "drift"),
        **filled(*BIOVOLUMES, sides=SIDES),
        **fixed("size_source"),
        **filled(*PLACE_SCHEMA),
        **filled("model"),
        **filled(*MASSES, sides=SIDES),
        **{WHOLE + side: pl.col("least_fraction") != 1 for side in SIDES},
    }


COLUMNS = _columns()


def needs(counts: pl.DataFrame) -> dict[str, pl.Expr]:
    """For each column that these rows have, whether any of them needs it."""
    present = {*counts.columns, "sample"} - ({"familiar"} if "drift" not in counts else set())
    return {name: need.any() for name, need in COLUMNS.items() if name in present}


def long_form(counts: pl.DataFrame) -> pl.DataFrame:
    """The fixed columns, then those that have anything to say, then the flags."""
    needed = counts.select(**needs(counts))
    return counts.rename({"unit": "sample"}).select(each.name for each in needed if each.item())


def check_wide(column: str | None) -> None:
    if column is not None and column not in _WIDE:
        raise TaxasieveError(f"--wide takes one of {listing(_WIDE, 20)}, not '{column}'.")


def wide_form(counts: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row a sample and a column a taxon, with nothing but numbers after the first column.

    Such tables feed diversity indices, so an estimate that is no presence becomes 0, and a sample
    without readable images gets no numbers. What is unfamiliar is no taxon, and has no column. A
    sample that holds little else gets no estimates, since its zeros would be no absences.
    """
    unfamiliar = pl.col("label") == UNFAMILIAR
    foreign = (unfamiliar & (pl.col("estimate") > _MOSTLY * pl.col("size"))).any().over("unit")
    counts = counts.with_columns(blank=foreign & (column != "count")).filter(~unfamiliar)
    if not counts[column].count():
        raise TaxasieveError(
            f"--wide {column} would be empty. Give volumes or areas with --samples, cells or "
            "carbon with --taxa, and sizes with `predict --measure`; or choose --wide estimate."
        )
    seen = (pl.col("unreviewed") + pl.col("validated") > 0) | (pl.col("low") >= 1).fill_null(False)
    present = pl.lit(True) if column == "count" else (pl.col("estimate") >= 0.5) & seen
    value = pl.when(EXAMINED, ~pl.col("blank")).then(pl.col(column) * present)
    labels = counts["label"].unique(maintain_order=True)
    key = "sample"
    while key in labels:
        key += "_"
    return (
        counts.select("label", value.alias(column), pl.col("unit").alias("#"))
        .pivot("label", index="#", values=column)
        .rename({"#": key})
    )


def warnings(counts: pl.DataFrame, for_concentrations: bool = True) -> list[str]:
    """Sentences on whatever makes some of the numbers less than they seem."""
    by_model = ~pl.col("method").is_in([AUDIT, RECALIBRATED, REVIEWED, AT_LEAST])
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
            (pl.col("advice") == RETRAIN) & by_model,
            "The images of {} look unlike the training images, singly or as a whole, so their "
            "counts are uncertain. Audit them with `taxasieve audit`.",
        ),
        (
            "unit",
            (pl.col("label") == UNFAMILIAR) & (pl.col("estimate") >= 5 + 0.1 * pl.col("size")),
            f"Many images of {{}} are unlike every taxon that the model knows, and are counted "
            f"as {UNFAMILIAR}. An audit names them, and a review shows them in groups.",
        ),
        (
            "unit",
            unmeasured & for_concentrations,
            "There is no volume or area, and so no concentration, for {}. Give it with --samples.",
        ),
        (
            "label",
            pl.col("method") == AT_LEAST,
            "The model does not know {}. Only the labelled ones are counted, and any others are "
            "in other rows. An audit that meets some of them estimates both.",
        ),
    ]
    found = ((counts.filter(holds)[key], text) for key, holds, text in cases)
    return [
        t.format(listing(names.unique(maintain_order=True))) for names, t in found if len(names)
    ]


def number(value: float | None) -> str:
    """Three significant digits, or all of a whole part that has more."""
    if value is None:
        return "\u2013"
    if value >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 3, fractional=False, trim="-")


class VolumeUnit(NamedTuple):
    name: str
    millilitres: float
    # The column of the counts that has individuals in this much water.
    column: str


_UNITS = (
    VolumeUnit("m\u00b3", 1e6, "per_m3"),
    VolumeUnit("litres", 1e3, "per_l"),
    VolumeUnit("mL", 1.0, "per_ml"),
)
MILLILITRES = {each.column: each.millilitres for each in _UNITS}


def fitting_unit(millilitres: float | None) -> VolumeUnit:
    """The largest that this volume fills. A net's counts per mL would be all zeros."""
    return next((each for each in _UNITS if (millilitres or 0) >= each.millilitres), _UNITS[-1])


def common_unit(alert_columns: Iterable[str], usual_ml: float | None) -> VolumeUnit:
    """For taxa without a level: the volume that the levels share, or else one that fits."""
    used = {name.removeprefix("cells_") for name in alert_columns}
    shared = [each for each in _UNITS if each.column in used]
    return shared[0] if len(shared) == 1 else fitting_unit(usual_ml)


def volume_text(millilitres: float) -> str:
    unit = fitting_unit(millilitres)
    figure = number(millilitres / unit.millilitres)
    return f"{figure} {unit.name.removesuffix('s') if figure == '1' else unit.name}"
