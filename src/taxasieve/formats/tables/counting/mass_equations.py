"""The columns of a taxon table that give an animal's mass from its size: mass = a size^b."""

import polars as pl

from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin

# Once read, `a` is for picograms and micrometres, `size_unit` is one of `SIZES`, and `mass_unit` is
# `DRY` or `CARBON`.
SCHEMA = {
    **dict.fromkeys(("a", "b"), pl.Float64()),
    **dict.fromkeys(("size_unit", "mass_unit"), pl.String()),
    "carbon_share": pl.Float64(),
}
EQUATION = tuple(SCHEMA)[:4]
SIZES = ("length_um", "area_um2", "biovolume_um3")
DRY, CARBON = "dry", "carbon"
_SIZE_UNITS = {
    f"{unit}{power if power > 1 else ''}": (size, scale**power)
    for unit, scale in (("um", 1.0), ("mm", 1e3), ("cm", 1e4))
    for power, size in enumerate(SIZES, 1)
}
_MASS_UNITS = {
    unit + ending: (kind, scale)
    for unit, scale in (("pg", 1.0), ("ng", 1e3), ("ug", 1e6), ("mg", 1e9), ("g", 1e12))
    for kind, endings in ((DRY, ("", "dry", "drymass", "dw", "dm")), (CARBON, ("c", "carbon")))
    for ending in endings
}


def read(table: pl.DataFrame, origin: Origin) -> list[pl.Series]:
    """The columns of `SCHEMA`, from their text. The other carbon columns are read already."""
    filled = table.select(cells.names(table[name]).is_not_null() for name in EQUATION)
    stated = filled.select(pl.any_horizontal(pl.all())).to_series()
    for name in EQUATION:
        fix = "needs a value: an equation takes a, b, size_unit and mass_unit."
        cells.refuse_rows(table, stated & ~filled[name], name, origin, fix)
    a, b = (cells.numbers(table, name, origin) for name in ("a", "b"))
    fix = "must be above 0. For ln(mass) = k + b ln(size), give e^k, and for log10, give 10^k."
    cells.refuse_rows(table, ~a.is_between(1e-30, 1e15), "a", origin, fix)
    fix = "must be the power of the size, from 0.1 to 6. For a length it is near 3."
    cells.refuse_rows(table, ~b.is_between(0.1, 6), "b", origin, fix)
    fix = "must be mm, um or cm for a length, mm2 and so on for an area, or mm3 for a volume."
    size, micrometres = _units(table, "size_unit", origin, _SIZE_UNITS, fix)
    fix = "must be g, mg, ug, ng or pg for dry mass, or 'ug C' and so on for carbon."
    mass, picograms = _units(table, "mass_unit", origin, _MASS_UNITS, fix)
    other = table["carbon_pg"].is_not_null() | (table["carbon_equation"] != "none")
    fix = "stands beside a carbon_pg or a carbon_equation. Keep one of them in each row."
    cells.refuse_rows(table, stated & other, "a", origin, fix)
    share = cells.shares(table, "carbon_share", origin, "carbon's share of dry mass, such as 45%")
    return [a * picograms / micrometres**b, b, size, mass, share]


def _units(
    table: pl.DataFrame, column: str, origin: Origin, known: dict[str, tuple[str, float]], fix: str
) -> tuple[pl.Series, pl.Series]:
    """What each unit measures, and how large it is."""
    text = cells.names(table[column]).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace("\u03bc", "u").str.replace_all(r"[\s_^-]", "")
    cells.refuse_rows(table, ~text.is_in(list(known)), column, origin, fix)
    kinds, scales = zip(*known.values(), strict=True)
    return (
        text.replace_strict(list(known), kinds, default=None, return_dtype=pl.String),
        text.replace_strict(list(known), scales, default=None, return_dtype=pl.Float64),
    )
