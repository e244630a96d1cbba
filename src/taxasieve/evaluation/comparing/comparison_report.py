"""The report of `compare`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from taxasieve.core.errors import log
from taxasieve.core.outputs import file_of
from taxasieve.evaluation.comparing.comparison import NOISE, in_words
from taxasieve.evaluation.comparing.comparison_plots import draw_all
from taxasieve.evaluation.figures import Plot
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.report import save_report
from taxasieve.evaluation.scores.answers import Answers

_CAVEAT = (
    "These intervals cover the choice of test specimens only. Single runs leave out the luck of "
    "training: the same method with another seed also scores differently. To compare methods, "
    "not just these models, use `taxasieve study imbalance`."
)


def _training_sizes(run: Path) -> dict[str, int]:
    """Each class's training images, where the run recorded them."""
    with suppress(OSError, ValueError, KeyError):
        rows = json.loads(file_of(run, "metrics.json").read_bytes())["per_class"]
        return {label: row["training_images"] for label, row in rows.items()}
    return {}


def _overall(differences: Mapping[str, Any]) -> str:
    """Better or worse only if neither headline score clearly says the opposite."""
    clear = {differences[key]["verdict"] for key in ("macro_f1", "accuracy")} - {NOISE}
    return "mixed" if len(clear) > 1 else next(iter(clear), NOISE)


def _sentence(name: str, reference: str, differences: Mapping[str, Any]) -> str:
    parts = []
    for key, what in (("macro_f1", "On the average taxon"), ("accuracy", "Over all images")):
        found = differences[key]
        if found["verdict"] == NOISE:
            claim = f"the difference between {name} and {reference} is within noise"
        else:
            claim = f"{name} is {found['verdict']} than {reference} by more than noise"
        parts.append(f"{what}, {claim} ({key.replace('_f1', ' F1')} {in_words(found)}).")
    return " ".join(parts)


def _plots(
    answers: Mapping[str, Answers], per_class: Mapping[str, Any], trained: Mapping[str, int]
) -> dict[str, Plot]:
    counts = {name: each.totals() for name, each in answers.items()}
    first = next(iter(answers))
    classes = answers[first].classes
    sizes = np.array([trained.get(c, 0) for c in classes]) if trained else counts[first].support
    clear = [
        [label for label, change in changes.items() if change["verdict"] != NOISE]
        for changes in per_class.values()
    ]
    # A run's name may not be a valid file name.
    return draw_all(counts, classes, sizes, dict(enumerate(clear, 1)))


def write_comparison(
    folder: Path,
    result: dict[str, Any],
    answers: Mapping[str, Answers],
    reference: Path | None,
    warnings: list[str],
) -> dict[str, Any]:
    """Add verdicts and sentences to the result of `compare_runs`. Write it and its report."""
    for warning in warnings:
        log.warning(warning)
    first, differences = result["reference"], result["differences"].items()
    result = result | {
        "verdicts": {name: _overall(found) for name, found in differences},
        "sentences": {name: _sentence(name, first, found) for name, found in differences},
        "caveat": _CAVEAT,
        "warnings": warnings,
    }
    plots = _plots(answers, result["per_class_f1"], _training_sizes(reference) if reference else {})
    page = render("compare.html", result=result, plots=plots)
    save_report(folder, page, plots, "comparison.json", result)
    return result
