"""Tells which of two lists' images are the same, when their ids may have changed."""

from collections.abc import Iterable, Sequence

import polars as pl


def file_name(ids: pl.Expr) -> pl.Expr:
    return ids.str.extract(r"([^/]*)$")


def pair(old: pl.DataFrame, new: pl.DataFrame, keys: Iterable[Sequence[str]]) -> pl.DataFrame:
    """Join rows one to one: first those that agree in the first key, then the rest by the next.

    Rows that share a key are paired in their order, and a null agrees with nothing. The result has
    the columns of `old`, and those of `new` with the suffix `_now`.
    """
    old, new = old.with_row_index("_row"), new.with_row_index("_row")
    new = new.select(pl.all().name.suffix("_now"))
    found = [old.clear().hstack(new.clear())]
    for key in keys:
        if old.is_empty() or new.is_empty():
            break
        later = [f"{name}_now" for name in key]
        left = old.drop_nulls(key).with_columns(_turn=_turn(key))
        right = new.drop_nulls(later).with_columns(_turn_now=_turn(later))
        both = left.join(
            right, left_on=[*key, "_turn"], right_on=[*later, "_turn_now"], coalesce=False
        )
        found.append(both.drop("_turn", "_turn_now"))
        old = old.join(both, "_row", "anti", maintain_order="left")
        new = new.join(both, "_row_now", "anti", maintain_order="left")
    return pl.concat(found).sort("_row").drop("_row", "_row_now")


def _turn(key: Sequence[str]) -> pl.Expr:
    return pl.int_range(pl.len()).over(key)
