"""Judges each taxon on more than the test images: on cross-fitted answers, and on a backtest."""

from typing import Any

import polars as pl

from taxasieve.evaluation.scores import resampling
from taxasieve.evaluation.scores.answers import encode
from taxasieve.evaluation.scores.assessment import CHECK, TOO_FEW, verdict

CROSS_FITTED, BACKTEST = "cross_fitted", "backtest"


def _taxon_scores(table: pl.DataFrame, level: float, seed: int) -> dict[str, dict[str, Any]]:
    """Each true label's precision and recall with their bounds, and the verdict that follows."""
    if table.is_empty():
        return {}
    coded = encode(table.select("id", "sample", "specimen", "label", "prediction"))
    precision, recall, specimens = resampling.class_bounds(coded, seed)
    counts = coded.totals()
    hits, given, real = (n.tolist() for n in (counts.tp, counts.tp + counts.fp, counts.support))
    return {
        label: {
            "verdict": verdict(precision[k], recall[k], int(specimens[k]), level),
            "specimens": int(specimens[k]),
            "precision": hits[k] / given[k] if given[k] else None,
            "recall": hits[k] / real[k],
            "precision_interval": precision[k].tolist(),
            "recall_interval": recall[k].tolist(),
        }
        for k, label in enumerate(coded.classes)
        if real[k]
    }


def add_further_tests(
    per_class: dict[str, dict[str, Any]], tables: dict[str, pl.DataFrame], level: float, seed: int
) -> None:
    """Add each taxon's scores on the `CROSS_FITTED` and `BACKTEST` tables, and revise its verdict.

    Cross-fitted answers decide where the test images are too few. A backtest can only take trust
    away. `judged_on` names what decided.
    """
    for name, table in tables.items():
        for label, scores in _taxon_scores(table, level, seed).items():
            if (row := per_class.get(label)) is None:
                continue
            row[name] = scores
            undecided = name == CROSS_FITTED and row["verdict"] == TOO_FEW
            if undecided or (name == BACKTEST and scores["verdict"] == CHECK != row["verdict"]):
                row |= {"verdict": scores["verdict"], "judged_on": name}
    for row in per_class.values():
        row.setdefault("judged_on", "test")
