"""The report of `compare`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from taxasieve.core import files
from taxasieve.core.errors import log
from taxasieve.evaluation.comparing import comparison_plots
from taxasieve.evaluation.comparing.comparison import NOISE
from taxasieve.evaluation.figures import Plot, save_plots
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.scores.answers import Answers

_CAVEAT = (
    "These intervals cover the choice of test specimens only. Single runs leave out the luck of "
    "training: the same method with another seed also scores differently. To compare methods, "
    "not just these models, use `taxasieve study imbalance`."
)


def _training_sizes(run: Path) -> dict[str, int]:
    """Each class's training images, where the run recorded them."""
    with suppress(OSError, ValueError, KeyError):
        rows = json.loads((run / "metrics.json").read_bytes())["per_class"]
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
        figures = "{difference:+.3f}, 95% interval {low:+.3f} to {high:+.3f}".format(**found)
        figures = f"({key.replace('_f1', ' F1')} {figures})"
        if found["verdict"] == NOISE:
            claim = f"the difference between {name} and {reference} is within noise"
        else:
            claim = f"{name} is {found['verdict']} than {reference} by more than noise"
        parts.append(f"{what}, {claim} {figures}.")
    return " ".join(parts)


def _plots(
    answers: Mapping[str, Answers], per_class: Mapping[str, Any], trained: Mapping[str, int]
) -> dict[str, Plot]:
    counts = {name: each.counts().pooled(0) for name, each in answers.items()}
    (first, reference), *others = counts.items()
    classes = answers[first].classes
    sizes = np.array([trained.get(c, 0) for c in classes]) if trained else reference.support
    plots = comparison_plots.draw_overlays(counts)
    for place, (name, after) in enumerate(others, 1):
        sure = [label for label, found in per_class[name].items() if found["verdict"] != NOISE]
        chart = comparison_plots.candlestick(classes, sizes, reference, after, sure)
        plots[f"{comparison_plots.CANDLESTICK}{place}"] = chart
    return plots


def write_comparison(
    folder: Path,
    result: dict[str, Any],
    answers: Mapping[str, Answers],
    reference: Path,
    warnings: list[str],
) -> dict[str, Any]:
    for warning in warnings:
        log.warning(warning)
    sentences = {
        name: _sentence(name, result["reference"], differences)
        for name, differences in result["differences"].items()
    }
    verdicts = {name: _overall(found) for name, found in result["differences"].items()}
    result = result | {
        "verdicts": verdicts,
        "sentences": sentences,
        "caveat": _CAVEAT,
        "warnings": warnings,
    }
    plots = _plots(answers, result["per_class_f1"], _training_sizes(reference))
    save_plots(folder, plots)
    files.write_text(folder / "report.html", render("compare.html", result=result, plots=plots))
    files.write_json(folder / "comparison.json", result)
    return result
