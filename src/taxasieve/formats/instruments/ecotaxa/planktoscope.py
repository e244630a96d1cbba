"""The water that a PlanktoScope's acquisition stands for, from the columns of either software."""

from datetime import date

import polars as pl

from taxasieve.formats.instruments.ecotaxa.sizes import in_micrometres
from taxasieve.formats.tables import values

IMAGED = "acq_imaged_volume"
# Litres of water, the mL that it was brought down to, and a factor that is 2 for "concentrated by
# two". The first names are those until 2025, and the second those since.
_TOTAL, _CONCENTRATE = "sample_total_volume", "sample_concentrated_sample_volume"
_FILTERED, _COLLECTED = "sample_filtered_volume", "sample_collected_volume"
_DILUTION, _CONCENTRATION = "sample_dilution_factor", "sample_concentration_factor"
VOLUMES = (IMAGED, _TOTAL, _CONCENTRATE)
COLUMNS = (
    *(*VOLUMES, _FILTERED, _COLLECTED, _DILUTION, _CONCENTRATION),
    *("sample_gear", "acq_local_datetime"),
)
# Up to this day, the dashboard asked for the filtered volume in mL and the collected one in litres.
_UNITS_MENDED = date(2026, 3, 26)
# What its form holds for a net until someone types over it.
_FORM = (2000, 50)
_ASK = "so give the volume of water that was examined in a sample table"


def water(table: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    """Each row's mL of the water that was sampled, and a note where that is unknown or in doubt."""
    if not any(table[name].count() for name in (_FILTERED, _COLLECTED, _CONCENTRATION)):
        return _until_2025()
    earlier = pl.any_horizontal(pl.col(_TOTAL, _CONCENTRATE).is_not_null())
    net = (
        pl.col("sample_gear").str.contains(r"(?i)net\b").fill_null(pl.col(_FILTERED).is_not_null())
    )
    net |= _number(_FILTERED).is_not_null()
    volume, note = (
        pl.when(earlier).then(old).when(net).then(hauled).otherwise(bottled)
        for old, hauled, bottled in zip(_until_2025(), _net(), _bottle(), strict=True)
    )
    return volume, note


def _number(name: str) -> pl.Expr:
    return values.positive(pl.col(name))


def _factor(name: str) -> pl.Expr:
    """A dilution or concentration factor; 1 where the cell is blank."""
    return pl.when(pl.col(name).is_null()).then(1.0).otherwise(_number(name))


def _lacking(given: dict[str, pl.Expr]) -> pl.Expr:
    """A note on the first of these columns that gives no number."""
    return pl.coalesce(
        pl.when(value.is_null()).then(values.unusable(name).fill_null(f"{name} is not given"))
        for name, value in given.items()
    )


def _until_2025() -> tuple[pl.Expr, pl.Expr]:
    """Imaged mL x factor x litres filtered / mL of concentrate."""
    given = {name: _number(name) for name in VOLUMES}
    given |= {name: _factor(name) for name in (_DILUTION, _CONCENTRATION)}
    imaged, litres, concentrate, dilution, concentration = given.values()
    both = pl.when(dilution != 1, concentration != 1).then(
        pl.lit(f"both {_DILUTION} and {_CONCENTRATION} are given, {_ASK}")
    )
    note = pl.coalesce(_lacking(given), both)
    volume = imaged * dilution * concentration * litres * 1000 / concentrate
    return pl.when(note.is_null()).then(volume), note


def _bottle() -> tuple[pl.Expr, pl.Expr]:
    """Imaged mL x factor. No net has filtered it, so how much was collected does not matter."""
    given = {name: _number(name) for name in (IMAGED, _CONCENTRATION)}
    return given[IMAGED] * given[_CONCENTRATION], _lacking(given)


def _net() -> tuple[pl.Expr, pl.Expr]:
    """Imaged mL x litres filtered / mL collected, unless the units or the factor are in doubt."""
    given = {name: _number(name) for name in (IMAGED, _FILTERED, _COLLECTED)}
    imaged, litres, collected = given.values()
    ratio = litres * 1000 / collected
    stamp = pl.col("acq_local_datetime").str.replace_all(r"\D", "").str.head(8)
    day = pl.coalesce(stamp.str.to_date("%Y%m%d", strict=False), pl.col("day").dt.date())
    # An instrument keeps its software for long. Sizes in micrometres came with the mended units.
    # Without them, the numbers must make no sense as mL filtered and litres collected.
    swapped = (day <= _UNITS_MENDED) | (~in_micrometres() & (litres >= collected * 1000))
    impossible = (collected < pl.max_horizontal(imaged, 1)) | (ratio < 1)
    # The dashboard explains the factor as this very ratio, but others apply it on top. 0 is blank.
    factor = values.number(pl.col(_CONCENTRATION))
    agrees = factor.is_in([0.0, 1.0]) | ((factor / ratio - 1).abs() < 0.02)
    both = pl.format(f"{_FILTERED} '{{}}' and {_COLLECTED} '{{}}'", _FILTERED, _COLLECTED)
    doubt = (
        pl.when(swapped)
        .then(pl.format("{} may be in mL and litres, as they were until 26 March 2026", both))
        .when(impossible)
        .then(pl.format("{} cannot be litres and mL", both))
        .when(litres == _FORM[0], collected == _FORM[1])
        .then(pl.format("{} are what the PlanktoScope's form starts with", both))
        .when(pl.col(_CONCENTRATION).is_not_null() & ~agrees.fill_null(False))
        .then(
            pl.format(
                f"{_CONCENTRATION} '{{}}' is neither 1 nor the ratio of {{}}", _CONCENTRATION, both
            )
        )
    )
    refusal = pl.coalesce(_lacking(given), doubt + f", {_ASK}")
    unproven = pl.when(~in_micrometres()).then(pl.format("{} are taken as litres and mL", both))
    return pl.when(refusal.is_null()).then(imaged * ratio), pl.coalesce(refusal, unproven)
