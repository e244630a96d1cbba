"""Positions that an instrument's software writes where nobody gave it one."""

import polars as pl

# A blank form, a PlanktoScope's demonstration, a BIODISCOVER's form, and what ifcb-tools fills in.
# To six decimals, no real station is given so by chance.
_DEFAULTS = ((0.0, 0.0), (48.587440, -3.838189), (56.149375, 10.212404), (44.901202, -68.670479))
_WITHIN = 2e-6
_NOTE = (
    "the position {}, {} is what the instrument writes when it has none, and is not used (give the "
    "true one in a sample table)"
)


def position(latitude: pl.Expr, longitude: pl.Expr) -> dict[str, pl.Expr]:
    """`latitude` and `longitude`, or for a placeholder only a `position_note`.

    A PlanktoScope puts its cultures and tests at a pole.
    """
    defaults = (
        ((latitude - north).abs() < _WITHIN) & ((longitude - east).abs() < _WITHIN)
        for north, east in _DEFAULTS
    )
    unknown = pl.any_horizontal(latitude.abs() == 90, *defaults).fill_null(False)
    shown = (
        each.cast(pl.String).str.strip_suffix(".0").fill_null("?") for each in (latitude, longitude)
    )
    return {
        "latitude": pl.when(~unknown).then(latitude),
        "longitude": pl.when(~unknown).then(longitude),
        "position_note": pl.when(unknown).then(pl.format(_NOTE, *shown)),
    }
