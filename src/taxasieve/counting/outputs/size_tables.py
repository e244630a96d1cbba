"""The tables of size classes and of the normalised size spectrum."""

from collections.abc import Sequence

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.quantities.biomass import FIRST_EDGE, Biomass, in_water
from taxasieve.counting.quantities.concentrations import SIDES, room_for_unread

# Sieburth's pico-, nano-, micro-, meso- and larger plankton.
USUAL_EDGES = (2.0, 20.0, 200.0, 20_000.0)
_MOST_EDGES = 100


def checked_edges(given: str | Sequence[float]) -> tuple[float, ...]:
    """From numbers, or from text such as `10,20,50`."""
    try:
        edges = tuple(
            map(float, given.replace(";", ",").split(",") if isinstance(given, str) else given)
        )
    except ValueError:
        edges = ()
    rising = all(a < b for a, b in zip((0, *edges), (*edges, 1e7), strict=True))
    if not (rising and 0 < len(edges) <= _MOST_EDGES):
        raise TaxasieveError(
            f"--size-classes is '{given}'. Give up to {_MOST_EDGES} rising diameters in "
            "micrometres, such as 10,20,50."
        )
    return edges


def _per_volume(sums: pl.DataFrame, name: str, scale: pl.Expr | float = 1.0) -> pl.DataFrame:
    """`sums` has its unit's facts."""
    factors = (pl.lit(1), pl.lit(1), room_for_unread())
    return sums.with_columns(
        (values * factor * scale / pl.col("volume_ml")).round_sig_figs(6).alias(name + side)
        for side, values, factor in zip(SIDES, map(pl.lit, in_water(sums)), factors, strict=True)
    )


def size_classes(biomass: Biomass, rows: pl.DataFrame, edges: Sequence[float]) -> pl.DataFrame:
    """A row for each size class that a row of the counts has individuals in."""
    key = ["unit", "label", "grouped"]
    shown = rows.select(
        *key, "time", "volume_ml", "size", "lost", limited=pl.col("high").is_not_null()
    )
    counts, volumes = (
        _per_volume(
            shown.join(biomass.sums(f"class_{sums}"), key, maintain_order="left_right"), name
        )
        for sums, name in (("count", "per_ml"), ("biovolume", "biovolume_um3_per_ml"))
    )
    lower = pl.lit(pl.Series([0, *edges, None], dtype=pl.Float64))
    table = counts.hstack(volumes.select("^biovolume_um3_per_ml.*$", biovolume_um3="estimate"))
    table = table.filter(pl.col("estimate") >= 0.005).with_row_index("order")
    return table.sort(pl.col("order").min().over(key), "class").select(
        sample="unit",
        time="time",
        label="label",
        diameter_from_um=lower.gather(pl.col("class")),
        diameter_to_um=lower.gather(pl.col("class") + 1),
        individuals=pl.col("estimate").round(2),
        biovolume_um3=pl.col("biovolume_um3").round_sig_figs(6),
        **{
            name + side: pl.when(pl.col("limited") | (not side)).then(name + side)
            for name in ("per_ml", "biovolume_um3_per_ml")
            for side in SIDES
        },
    )


def spectrum(biomass: Biomass, rows: pl.DataFrame) -> pl.DataFrame:
    """Living biovolume in each class, over the class's width and the water: per cubic metre."""
    units = rows.unique("unit", maintain_order=True).select(
        "unit", "time", "volume_ml", "size", "lost"
    )
    sums = units.join(biomass.sums("spectrum").sort("class"), "unit", maintain_order="left_right")
    lower = FIRST_EDGE * 2.0 ** pl.col("class")
    table = _per_volume(sums.filter(pl.col("estimate") > 0.005 * lower), "nbss_per_m3", 1e6 / lower)
    return table.select(
        pl.col("unit").alias("sample"),
        "time",
        lower.round_sig_figs(6).alias("biovolume_from_um3"),
        (2 * lower).round_sig_figs(6).alias("biovolume_to_um3"),
        (2.0 ** ((pl.col("class") + 0.5) / 3)).round_sig_figs(6).alias("diameter_um"),
        pl.col("estimate").round_sig_figs(6).alias("biovolume_um3"),
        "^nbss_per_m3.*$",
    )
