"""The report that says which of a classifier's taxa can be trusted, and any report's files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl
from markupsafe import Markup

from taxasieve.core import files
from taxasieve.evaluation.figures import Plot, save_plots
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.scores.assessment import CHECK, ENOUGH_SPECIMENS, TOO_FEW, TRUST

Pictures = dict[tuple[str, str], list[bytes]]
# The commonest mistakes of a taxon have pictures, and the rest are behind a click.
_MISTAKES = 3


@dataclass(frozen=True)
class Training:
    """What only the run that trained the model can tell its report."""

    # Of each class, in the training split.
    images: Mapping[str, int]
    specimens: Mapping[str, int]
    # A sentence that names the kind of split.
    split: str
    scored_on: Literal["test", "validation"] = "test"
    warnings: Sequence[str] = ()
    facts: Sequence[tuple[str, object]] = ()
    # On how many different days each class's training images were taken, where that is known.
    days: Mapping[str, int] = field(default_factory=dict)
    # Further held-out answers, for `add_further_tests`.
    further: dict[str, pl.DataFrame] = field(default_factory=dict)
    # Whether the specimens are runs of look-alikes, which prediction cannot pool.
    guessed_specimens: bool = False
    # From ids to small PNG files. It leaves out those that it cannot load.
    pictures: Callable[[list[str]], Mapping[str, bytes]] | None = None


def choose_pictures(
    predictions: pl.DataFrame, per_class: Mapping[str, Any], training: Training
) -> Pictures:
    """Pictures by (true, predicted) label: a few right answers, and each common mistake."""
    if training.pictures is None:
        return {}
    wanted = {(label, label): 4 for label in per_class}
    for label, row in per_class.items():
        wanted |= {(label, other): 2 for other in list(row["mistaken_for"])[:_MISTAKES]}
    # Shuffled, since the most confident images would flatter the model.
    rows = predictions.select(pl.col("^(id|label|prediction|specimen)$"))
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    if "specimen" in rows:
        turn = pl.int_range(pl.len()).over("label", "prediction", "specimen")
        rows = rows.sort(turn, maintain_order=True)
    pairs = rows.group_by("label", "prediction", maintain_order=True).agg(pl.col("id").head(4))
    ids = {(a, b): found[: wanted[a, b]] for a, b, found in pairs.rows() if (a, b) in wanted}
    loaded = training.pictures([each for found in ids.values() for each in found])
    return {pair: [loaded[i] for i in found if i in loaded] for pair, found in ids.items()}


def render_report(
    metrics: Mapping[str, Any],
    plots: Mapping[str, Plot],
    training: Training | None = None,
    pictures: Pictures | None = None,
    sections: Sequence[tuple[str, Markup]] = (),
) -> str:
    rows = metrics["per_class"]
    by_size = sorted(rows, key=lambda label: -rows[label]["support"])
    groups = {
        verdict: [label for label in by_size if rows[label]["verdict"] == verdict]
        for verdict in (TRUST, CHECK, TOO_FEW)
    }
    return render(
        "report.html",
        metrics=metrics,
        groups=groups,
        anchors={label: f"taxon-{number}" for number, label in enumerate(rows)},
        plots=plots,
        training=training,
        pictures=pictures or {},
        sections=sections,
        shown=_MISTAKES,
        enough=ENOUGH_SPECIMENS,
    )


def save_report(
    folder: Path, page: str, plots: Mapping[str, Plot], name: str, result: Mapping[str, Any]
) -> None:
    """Write plots/, report.html and the `result`, as the JSON file `name`."""
    save_plots(folder, plots)
    files.write_text(folder / "report.html", page)
    files.write_json(folder / name, result)
