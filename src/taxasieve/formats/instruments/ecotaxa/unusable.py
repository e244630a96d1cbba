"""Says why a cell of an EcoTaxa table gives no number."""

import polars as pl

from taxasieve.formats.tables import values


def unusable(column: str) -> pl.Expr:
    """A clause for a note; null where the cell is empty."""
    why = pl.when(values.is_fill(pl.col(column))).then(pl.lit("stands for unknown"))
    return pl.format(f"{column} '{{}}' {{}}", column, why.otherwise(pl.lit("is not understood")))
