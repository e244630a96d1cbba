"""Everything that is measured about one set of answers, in the shape of metrics.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taxasieve.evaluation.scores import confusion, ranks, resampling
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.confusion import ConfusionCounts, Metric
from taxasieve.evaluation.scores.curves import Curve, curves
from taxasieve.store.taxonomy import Taxonomy

TRUST, CHECK, TOO_FEW = "trust", "check", "not enough data"
ENOUGH_SPECIMENS = 30
CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Judging:
    """The options of an assessment, and the size of each class in training where that is known."""

    taxonomy: Taxonomy | None = None
    importance: Mapping[str, float] | None = None
    trust_level: float = 0.8
    beta: float = 1.0
    seed: int = 0
    training_images: Mapping[str, int] | None = None
    training_specimens: Mapping[str, int] | None = None

    def metrics(self) -> dict[str, Metric]:
        return confusion.METRICS if self.beta == 1 else confusion.with_beta(self.beta)


@dataclass(frozen=True)
class Assessment:
    """`metrics` goes into metrics.json. The rest is for the plots."""

    metrics: dict[str, Any]
    # Rows and columns are in the order of metrics["per_class"].
    confusion: np.ndarray | None = None
    curves: dict[str, Curve] = field(default_factory=dict)
    overall_curve: Curve | None = None


def verdict(precision: np.ndarray, recall: np.ndarray, specimens: int, level: float) -> str:
    """Judge a class by the (low, high) bounds of its scores and its number of test specimens."""
    if min(precision[0], recall[0]) >= level:
        return TRUST
    if min(precision[1], recall[1]) < level or specimens >= ENOUGH_SPECIMENS:
        return CHECK
    return TOO_FEW


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over 15 equal-width bins of confidence."""
    bins = np.clip(np.ceil(confidence * CALIBRATION_BINS).astype(int) - 1, 0, CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, right - confidence.astype(float))).sum() / len(right))


def assess_counts(
    classes: list[str], counts: ConfusionCounts, folds: list[str], how: Judging
) -> Assessment:
    """Assess (folds, classes) counts. Their items have to be taken as independent."""
    total = counts.pooled(0)
    precision = resampling.exact_bounds(total.tp, total.tp + total.fp)
    recall = resampling.exact_bounds(total.tp, total.support)
    accuracy = resampling.exact_bounds(total.tp.sum(), total.support.sum())
    per_class = _per_class(classes, total, precision, recall, total.support, how)
    metrics = _from_counts(classes, counts, folds, how)
    metrics["intervals"] = {"accuracy": accuracy.tolist()}
    return Assessment(metrics | {"per_class": per_class})


def assess(answers: Answers, how: Judging) -> Assessment:
    """Score answers, with intervals that resample specimens."""
    classes, counts = answers.classes, answers.counts()
    metrics = _from_counts(classes, counts, answers.fold_names, how)
    metrics["specimens"] = int(answers.specimens.max()) + 1
    costs = None
    if how.taxonomy:
        pairs = how.taxonomy, classes, answers.truth, answers.predicted
        costs = ranks.lcse_costs(*pairs)
        metrics["lcse"] = float(costs.mean())
        metrics["accuracy_by_rank"] = {
            rank: {"accuracy": accuracy, "items": items}
            for rank, (accuracy, items) in ranks.accuracy_by_rank(*pairs).items()
        }
    metrics["intervals"] = _intervals(answers, costs, metrics, how.seed)
    bounds = resampling.class_bounds(answers, how.seed)
    per_class = _per_class(classes, counts.pooled(0), *bounds, how)
    listed = [code for code, label in enumerate(classes) if label in per_class]
    matrix = confusion.matrix(answers.truth, answers.predicted, len(classes))[
        np.ix_(listed, listed)
    ]
    _add_mistakes(per_class, matrix)
    if answers.scores is None:
        return Assessment(metrics | {"per_class": per_class}, matrix)
    by_code, overall = curves(answers.truth, answers.scores)
    named = {classes[code]: curve for code, curve in by_code.items()}
    for name in ("average_precision", "roc_auc"):
        areas = {label: getattr(curve, name) for label, curve in named.items()}
        defined = [area for area in areas.values() if area is not None]
        metrics[name] = getattr(overall, name)
        metrics[f"macro_{name}"] = float(np.mean(defined)) if defined else None
        for label, row in per_class.items():
            row[name] = areas.get(label)
    return Assessment(metrics | {"per_class": per_class}, matrix, named, overall)


def _from_counts(
    classes: list[str], counts: ConfusionCounts, folds: list[str], how: Judging
) -> dict[str, Any]:
    total = counts.pooled(0)
    metrics: dict[str, Any] = {name: float(x) for name, x in confusion.headline(total).items()}
    metrics["error"] = 1 - metrics["accuracy"]
    metrics["mcc"] = confusion.multiclass_mcc(total)
    metrics["items"] = int(total.support.sum())
    sizes = total.support
    if how.training_images:
        sizes = np.array([how.training_images.get(label, 0) for label in classes])
    keys = {"size": sizes, "f1": confusion.f_beta(total)}
    if how.importance:
        weights = np.array([how.importance.get(label, 1.0) for label in classes])
        metrics["importance_weighted_f1"] = confusion.weighted_f1(total, weights)
        keys["importance"] = -weights
    metrics["averages"] = {name: confusion.averages(f, total) for name, f in how.metrics().items()}
    metrics["cumulative"] = {name: _cumulative(classes, total, key) for name, key in keys.items()}
    if len(folds) > 1:
        metrics["fold_averages"] = {
            name: confusion.fold_averages(f, counts) for name, f in how.metrics().items()
        }
        scores = confusion.headline(counts)
        metrics["per_fold"] = {
            fold: {name: float(values[place]) for name, values in scores.items()}
            for place, fold in enumerate(folds)
        }
    return metrics


def _cumulative(classes: list[str], counts: ConfusionCounts, key: np.ndarray) -> dict[str, Any]:
    """The running micro-averages of the classes in ascending order of `key`, with their areas."""
    order = confusion.ascending(key, counts)[: counts.present.sum()]
    found: dict[str, Any] = {"labels": [classes[code] for code in order]}
    for name in ("precision", "recall", "f1"):
        curve = confusion.cumulative(confusion.METRICS[name], counts, order)
        found |= {name: curve.tolist(), f"auc_{name}": float(confusion.area(curve, len(order)))}
    return found


def _intervals(
    answers: Answers, costs: np.ndarray | None, metrics: dict[str, Any], seed: int
) -> dict[str, list[float]]:
    rng = np.random.default_rng(seed)
    sums = resampling.resample(resampling.tallies_of(answers, costs), rng)
    draws = resampling.score_draws(sums, resampling.PseudoSpecimen.draw(answers, rng))
    bounds = {name: draws[name].around(metrics[name]) for name in draws if name in metrics}
    hits = np.bincount(answers.specimens, answers.right).astype(int)
    bounds["accuracy"] = resampling.share_bounds(hits, np.bincount(answers.specimens), rng)
    return {name: pair.tolist() for name, pair in bounds.items()}


def _per_class(
    classes: list[str],
    counts: ConfusionCounts,
    precision: np.ndarray,
    recall: np.ndarray,
    specimens: np.ndarray,
    how: Judging,
) -> dict[str, dict[str, Any]]:
    """A row for each class that was tested, predicted or trained on, from (classes, 2) bounds."""
    columns = {"support": counts.support, "specimens": specimens, **vars(counts)}
    columns |= {name: metric(counts) for name, metric in how.metrics().items()}
    columns |= {"precision_interval": precision, "recall_interval": recall}
    rows = {}
    for code, label in enumerate(classes):
        tested = int(specimens[code])
        if not (counts.present[code] or label in (how.training_images or ())):
            continue
        row = {"verdict": verdict(precision[code], recall[code], tested, how.trust_level)}
        trained = (how.training_specimens or {}).get(label)
        if trained is not None and (tested == 0 or trained + tested <= 2):
            row["verdict"] = TOO_FEW
        rows[label] = row | {name: values[code].tolist() for name, values in columns.items()}
        divisors = {"precision": counts.tp[code] + counts.fp[code], "recall": counts.support[code]}
        rows[label] |= {"undefined": [name for name, divisor in divisors.items() if not divisor]}
        if how.training_images:
            rows[label] |= {"training_images": int(how.training_images.get(label, 0))}
    return rows


def _add_mistakes(per_class: dict[str, dict[str, Any]], matrix: np.ndarray) -> None:
    """Add what each class is mistaken for, and what is mistaken for it, the commonest first."""
    labels = list(per_class)
    errors = matrix - np.diag(matrix.diagonal())
    for name, table in (("mistaken_for", errors), ("wrongly_includes", errors.T)):
        for row, counts in zip(per_class.values(), table, strict=True):
            top = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            row[name] = {labels[code]: int(counts[code]) for code in top}
