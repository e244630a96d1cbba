"""The counts of several models in one table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

import polars as pl

from taxasieve.counting.counts import Counts
from taxasieve.store.results import ResultsManifest


def model_name(manifest: ResultsManifest) -> str:
    """Its run's folder and the start of its fingerprint, in characters that are safe anywhere."""
    place = PureWindowsPath(manifest.model_path)  # This takes the separators of every system.
    run = place.parent.name if place.name == "model" else place.stem
    return re.sub(r"^\W+|[^\w.-]", "_", f"{run}-{manifest.model_fingerprint[:8]}")


def together(each: Sequence[Counts], names: Sequence[str], only_last: bool) -> Counts:
    """With a column `model`. With `only_last`, a sample has only its last model's rows."""
    own = (counts.rows.with_columns(model=pl.lit(n)) for counts, n in zip(each, names, strict=True))
    rows = pl.concat(own, how="diagonal_relaxed")
    if only_last:
        rows = rows.filter(pl.col("model") == pl.col("model").last().over("unit"))
    hidden = [
        counts.members.with_columns(model=pl.lit(name)).join(rows, ["unit", "model"], "semi")
        for counts, name in zip(each, names, strict=True)
        if counts.members is not None
    ]
    members = pl.concat(hidden, how="diagonal_relaxed") if hidden else None
    rows = rows.sort("time", "unit", nulls_last=True, maintain_order=True)
    warnings = dict.fromkeys(warning for counts in each for warning in counts.warnings)
    return replace(
        each[-1], rows=rows, warnings=list(warnings), pools=None, spectrum=None, members=members
    )
