"""From a table of predictions to metrics.json, the report and its plots."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError
from taxasieve.evaluation import score_plots
from taxasieve.evaluation.figures import Plot
from taxasieve.evaluation.label_next import label_next
from taxasieve.evaluation.report import Training, choose_pictures, render_report, save_report
from taxasieve.evaluation.scores.answers import Answers, encode, encode_counts
from taxasieve.evaluation.scores.assessment import (
    Assessment,
    Judging,
    assess,
    assess_counts,
    calibration_error,
)
from taxasieve.evaluation.scores.further_tests import add_further_tests
from taxasieve.evaluation.scores.resampling import share_of
from taxasieve.store.pooling import LearntPooling, ModelPooling
from taxasieve.store.taxonomy import Taxonomy

METRICS_VERSION = 1
# The answers without their scores, so that `compare` can take this folder.
ANSWERS = "answers.parquet"


def write_assessment(
    folder: Path,
    predictions: pl.DataFrame,
    *,
    taxonomy: Taxonomy | None = None,
    importance: Mapping[str, float] | None = None,
    trust_level: float = 0.8,
    seed: int = 0,
    training: Training | None = None,
    extra_metrics: Mapping[str, Any] | None = None,
    sections: Sequence[tuple[str, Markup]] = (),
    extra_plots: Callable[[Mapping[str, Any]], dict[str, Plot]] = lambda metrics: {},
    beta: float = 1.0,
    pooling: ModelPooling = "majority",
    warnings: Sequence[str] = (),
) -> dict[str, Any]:
    """Write metrics.json, per_class.csv, report.html and plots/, and return the metrics.

    `predictions` has `label` and `prediction` in every row, and optionally `id`, `confidence`,
    `needs_review`, `specimen`, `fold` and `score_<label>`. `sections` go near the top of the page.
    """
    if predictions.is_empty():
        raise TaxasieveError("There are no test or validation images to score. Label more images.")
    sizes = (training.images, training.specimens) if training else (None, None)
    how = Judging(taxonomy, importance, trust_level, beta, seed, *sizes)
    answers = encode(predictions, training.images if training else ())
    per_image = assess(answers, how)
    plots = score_plots.draw_all(per_image, "images", trust_level, taxonomy)
    metrics = _confidence_metrics(predictions, answers, seed)
    notes = [*warnings, *(training.warnings if training else ())]
    if training:
        metrics["scored_on"] = training.scored_on
    if training and training.scored_on == "validation":
        notes.insert(
            0,
            "There are no test images, so these scores come from the validation images. Those "
            "also tuned the model, so expect new images to do somewhat worse.",
        )
    named = "specimen" in predictions and predictions["specimen"].count()
    if named and not (training and training.guessed_specimens):
        per_specimen = assess(answers.voted(pooling), how)
        way = "learnt" if isinstance(pooling, LearntPooling) else pooling
        way = "majority" if way == "alarms" else way
        metrics |= {"pooling": way, "vote": per_specimen.metrics}
        notes += _mixed_specimens(answers)
        if per_specimen.metrics["items"] < len(predictions):
            more = score_plots.draw_all(per_specimen, "specimens", trust_level, taxonomy)
            plots |= {f"specimen-{name}": each for name, each in more.items()}
    metrics = _described(per_image, how, notes) | metrics | dict(extra_metrics or {})
    if training:
        taxa = metrics["per_class"]
        add_further_tests(taxa, training.further, trust_level, seed)
        held_out = (metrics.get("backtest") or {}).get("held_out", "images")
        metrics["label_next"] = label_next(
            taxa, training.specimens, training.days, importance, held_out
        )
    pictures = choose_pictures(predictions, metrics["per_class"], training) if training else None
    plots |= extra_plots(metrics)
    _write(folder, metrics, plots, render_report(metrics, plots, training, pictures, sections))
    return metrics


def _described(assessment: Assessment, how: Judging, warnings: Sequence[str]) -> dict[str, Any]:
    """The metrics, with the version of their format and the choices behind them."""
    choices = {"trust_level": how.trust_level, "beta": how.beta, "warnings": list(warnings)}
    return {"format_version": METRICS_VERSION, **assessment.metrics, **choices}


def _write(folder: Path, metrics: Mapping[str, Any], plots: Mapping[str, Plot], page: str) -> None:
    rows = []
    for label, scores in metrics["per_class"].items():
        row = {name: x for name, x in scores.items() if not isinstance(x, list | dict)}
        for name in ("precision", "recall"):
            row[f"{name}_low"], row[f"{name}_high"] = scores[f"{name}_interval"]
        rows.append({"label": label, **row, **dict.fromkeys(scores["undefined"])})
    files.write_csv(folder / "per_class.csv", pl.DataFrame(rows, infer_schema_length=None))
    save_report(folder, page, plots, "metrics.json", metrics)


def _confidence_metrics(predictions: pl.DataFrame, answers: Answers, seed: int) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    right = answers.right
    if "confidence" in predictions and not predictions["confidence"].has_nulls():
        confidence = predictions["confidence"].to_numpy()
        metrics["expected_calibration_error"] = calibration_error(confidence, right)
    if "needs_review" in predictions:
        kept = ~predictions["needs_review"].fill_null(True).to_numpy()
        metrics["share_not_reviewed"] = float(kept.mean())
        precision = share_of(right[kept], answers.specimens[kept], np.random.default_rng(seed))
        metrics["precision_not_reviewed"] = precision["share"]
        metrics["precision_not_reviewed_interval"] = precision["interval"]
    return metrics


def _mixed_specimens(answers: Answers) -> list[str]:
    classes = len(answers.classes)
    labels = np.bincount(np.unique(answers.specimens * classes + answers.truth) // classes)
    if mixed := int((labels > 1).sum()):
        return [
            f"{mixed:,} of the specimens have more than one true label. Each label of such a "
            "specimen gets a vote of its own. Check that the specimens are named correctly."
        ]
    return []


def write_counts_assessment(
    folder: Path, rows: pl.DataFrame, how: Judging, warnings: list[str]
) -> dict[str, Any]:
    """As `write_assessment`, from a table of one-vs-rest counts."""
    labels, folds, counts = encode_counts(rows)
    if how.taxonomy:
        warnings.append("Counts do not say what was mistaken for what, so there is no LCSE.")
    assessment = assess_counts(labels, counts, folds, how)
    metrics = _described(assessment, how, warnings)
    plots = score_plots.draw_all(assessment, "images", how.trust_level, how.taxonomy)
    _write(folder, metrics, plots, render_report(metrics, plots))
    return metrics
