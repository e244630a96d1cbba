"""Makes runs comparable whose classes were renamed, merged, split, dropped or added in between.

A difference counts as such a change only if one of the runs has never heard of a name in it.
Anything else is left as it is, and so is refused as different test items.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import listing
from taxasieve.evaluation.scores.answers import labels_in
from taxasieve.formats.tables.prediction_tables import SCORE
from taxasieve.store.review.reviewed import is_results, open_reviewed

Tables = dict[str, pl.DataFrame]


def in_common(tables: Tables, folders: Sequence[Path | None], warnings: list[str]) -> Tables:
    """The tables on the images that they share, with classes that all of them can express."""
    if not all("id" in table for table in tables.values()):
        return tables
    known = {name: labels_in(table) for name, table in tables.items()}
    everywhere = set.intersection(*known.values())
    if all(names == everywhere for names in known.values()):
        return tables
    tables = _with_moves_undone(tables, dict(zip(tables, map(_hashes, folders), strict=True)))
    if not (shared := _shared(tables)):
        return tables
    apart = ~pl.col("id").is_in(shared) & ~pl.col("label").is_in(everywhere)
    for name, table in tables.items():
        if len(own := table.filter(apart)["label"]):
            warnings.append(
                f"{len(own):,} test images of {listing(own.unique().sort())} are only in {name}, "
                "and are left out. Where it gives such a name to a shared image, that is an error."
            )
    tables = {name: table.filter(~apart) for name, table in tables.items()}
    joint = _joint_names(tables, everywhere)
    if joint:
        warnings.append(
            "The runs name their classes differently, so each of these is scored as one class: "
            f"{listing(sorted(set(joint.values())))}."
        )
    return {name: _renamed(table, joint) for name, table in tables.items()}


def _hashes(run: Path | None) -> dict[str, int]:
    if not (run and is_results(run / "results")):
        return {}
    return dict(open_reviewed(run).scan().select("id", "pixel_hash").collect().rows())


def _shared(tables: Tables) -> set[str]:
    return set.intersection(*(set(table["id"].drop_nulls()) for table in tables.values()))


def _with_moves_undone(tables: Tables, hashes: Mapping[str, dict[str, int]]) -> Tables:
    """Match the images that moved to another class folder by their pixels, or else file names."""
    shared, by_pixels = _shared(tables), all(hashes.values())
    moved = {}
    for name, table in tables.items():
        lasting = pl.col("id").str.replace("^.*/", "")
        if by_pixels:
            pixels = pl.col("id").replace_strict(hashes[name], default=None, return_dtype=pl.UInt64)
            lasting = pixels.cast(pl.String)
        moved[name] = table.with_columns(
            id=pl.when(pl.col("id").is_in(shared)).then("id").otherwise(lasting)
        )
    distinct = all(moved[n]["id"].n_unique() == t["id"].n_unique() for n, t in tables.items())
    return moved if distinct and len(_shared(moved)) > len(shared) else tables


def _joint_names(tables: Tables, everywhere: set[str]) -> dict[str, str]:
    """A joint name, "a + b", for the classes that different runs give to the same images."""
    sets: list[set[str]] = []
    for one, other in combinations(tables.values(), 2):
        pairs = one["id", "label"].join(other["id", "label"], "id").drop("id").unique()
        for pair in map(set, pairs.rows()):
            if len(pair) == 2 and not pair <= everywhere:
                touching = [each for each in sets if each & pair]
                sets = [*(each for each in sets if not each & pair), pair.union(*touching)]
    return {name: " + ".join(sorted(each)) for each in sets for name in each}


def _renamed(table: pl.DataFrame, joint: dict[str, str]) -> pl.DataFrame:
    """The table with joint classes. Probabilities are summed; other scores cannot be, and go."""
    if not joint:
        return table
    scores = [name for name in table.columns if name.startswith(SCORE)]
    sums: dict[str, pl.Series] = {}
    if scores and np.allclose(table[scores].sum_horizontal(), 1, atol=0.02):
        for name in scores:
            label = name.removeprefix(SCORE)
            column = SCORE + joint.get(label, label)
            sums[column] = table[name] + sums.get(column, 0)
    return table.drop(scores).with_columns(pl.col("label", "prediction").replace(joint), **sums)
