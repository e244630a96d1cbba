"""A taxonomy table: a `label` column, and one column a rank."""

import re
from collections.abc import Sequence

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin, Table, origin_of
from taxasieve.formats.tables.reading import read_table
from taxasieve.formats.tables.sheets import ROW
from taxasieve.store.taxonomy import Taxonomy

_MAIN_RANKS = ("kingdom", "phylum", "division", "class", "order", "family", "tribe", "genus")
LINNAEAN = (
    "domain",
    "supergroup",
    *(prefix + rank for rank in _MAIN_RANKS for prefix in ("super", "", "sub", "infra")),
    "species",
    "subspecies",
    "variety",
    "form",
)
_UNNAMED = r"(?i)^(spp?\.?|indet\.?|unknown|[-?]+)$"


def read_taxonomy(given: Table) -> Taxonomy:
    """Read a taxonomy. A label's row is left empty below its deepest known rank."""
    origin = origin_of(given, "taxonomy")
    table = read_table(origin, ["label"])
    return build_taxonomy(table, _rank_columns(table, origin), origin)


def _rank_columns(table: pl.DataFrame, origin: Origin) -> list[str]:
    """Linnaean ranks in their order; or else level1, level2...; or else every column of names."""
    names = [
        name
        for name in table.drop(ROW, "label").columns
        if table[name].cast(pl.Float64, strict=False).null_count() > table[name].null_count()
    ]
    numbered = {int(m[2]): m[0] for n in names if (m := re.fullmatch(r"(level|rank)_?(\d+)", n))}
    linnaean = [rank for rank in LINNAEAN if rank in names]
    ranks = linnaean or [numbered[level] for level in sorted(numbered)] or names
    if not ranks:
        raise TaxasieveError(
            f"{origin} has no ranks. Beside 'label', add columns such as order, family and genus."
        )
    if unused := [name for name in names if name not in ranks]:
        log.info(f"{origin.name}: the ranks are {listing(ranks, 20)}; not used: {listing(unused)}.")
    return ranks


def build_taxonomy(table: pl.DataFrame, ranks: Sequence[str], origin: Origin) -> Taxonomy:
    """Check that the rows of `table` form a tree, and make it."""
    table = table.with_columns(cells.labels(table[name]) for name in ("label", *ranks))
    cells.filled(table, "label", origin)
    table = table.with_columns(_rank_names(rank) for rank in ranks)
    if "genus" in ranks and "species" in ranks:
        # A bare epithet such as "nigra" names a different species in each genus.
        bare = pl.col("species").str.contains(r"^\p{Ll}+$") & pl.col("genus").is_not_null()
        binomial = pl.concat_str("genus", "species", separator=" ")
        table = table.with_columns(species=pl.when(bare).then(binomial).otherwise("species"))
    for child, depth in [("label", len(ranks)), *((r, d) for d, r in enumerate(ranks))][::-1]:
        for parent in ranks[:depth][::-1]:
            table = _inherit(table, child, parent, origin)
    lineages = {}
    for label, *names in table.select("label", *ranks).rows():
        while names and names[-1] is None:
            names.pop()
        lineages[label] = tuple(name or "" for name in names)
    return Taxonomy(ranks=tuple(ranks), lineages=lineages)


def _rank_names(rank: str) -> pl.Expr:
    """In one spelling each; "sp." is no name."""
    return pl.when(~pl.col(rank).str.contains(_UNNAMED)).then(cells.one_spelling(rank))


def _inherit(table: pl.DataFrame, child: str, parent: str, origin: Origin) -> pl.DataFrame:
    """Refuse a name under two parents. Where one of its rows has no parent, fill that in."""
    pairs = table.drop_nulls([child, parent]).unique(
        [child, parent], keep="first", maintain_order=True
    )
    clashes = pairs.filter(pl.col(child).is_duplicated())
    if clashes.height:
        name = clashes[child][0]
        one, other = clashes.filter(pl.col(child) == name).select(parent, ROW).rows()[:2]
        raise TaxasieveError(
            f"{origin}: the {child} '{name}' is under the {parent} '{one[0]}' in row {one[1]}, but "
            f"under '{other[0]}' in row {other[1]}. Correct one of them."
        )
    known = pl.col(child).replace_strict(pairs[child], pairs[parent], default=None)
    return table.with_columns(pl.col(parent).fill_null(known))
