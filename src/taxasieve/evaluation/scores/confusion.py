"""One-vs-rest counts and every score that follows from them. Dividing by zero gives 0."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.divide(numerator, denominator, out=np.zeros(shape), where=denominator != 0)


def matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """The (true class, predicted class) counts of (items,) class codes."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class ConfusionCounts:
    """Arrays of one shape. The last axis is the classes; folds or resamples may come before it."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray

    @classmethod
    def from_errors(cls, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray) -> "ConfusionCounts":
        return cls(tp, fp, fn, (tp + fn).sum(axis=-1, keepdims=True) - tp - fp - fn)

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, classes: int) -> "ConfusionCounts":
        """Count (items,) class codes."""
        tp = np.bincount(truth[truth == predicted], minlength=classes)
        called, actual = (np.bincount(codes, minlength=classes) for codes in (predicted, truth))
        return cls.from_errors(tp, called - tp, actual - tp)

    def apply(self, change: Callable[[np.ndarray], np.ndarray]) -> "ConfusionCounts":
        return ConfusionCounts(change(self.tp), change(self.fp), change(self.fn), change(self.tn))

    def take(self, index: object) -> "ConfusionCounts":
        return self.apply(lambda counts: counts[index])  # type: ignore[call-overload]

    def pooled(self, axis: int = -1) -> "ConfusionCounts":
        return self.apply(lambda counts: counts.sum(axis=axis))

    @property
    def support(self) -> np.ndarray:
        return self.tp + self.fn

    @property
    def present(self) -> np.ndarray:
        """The classes that are in the truth or were predicted. Only these enter averages."""
        return self.support + self.fp > 0


@dataclass(frozen=True)
class _WithNamed(ConfusionCounts):
    named: np.ndarray | bool

    @property
    def present(self) -> np.ndarray:
        return super().present | self.named


Metric = Callable[[ConfusionCounts], np.ndarray]


def precision(counts: ConfusionCounts) -> np.ndarray:
    """TP / (TP + FP)."""
    return ratio(counts.tp, counts.tp + counts.fp)


def recall(counts: ConfusionCounts) -> np.ndarray:
    """TP / (TP + FN)."""
    return ratio(counts.tp, counts.support)


def specificity(counts: ConfusionCounts) -> np.ndarray:
    """TN / (TN + FP)."""
    return ratio(counts.tn, counts.tn + counts.fp)


def npv(counts: ConfusionCounts) -> np.ndarray:
    """The negative predictive value, TN / (TN + FN)."""
    return ratio(counts.tn, counts.tn + counts.fn)


def f_beta(counts: ConfusionCounts, beta: float = 1.0) -> np.ndarray:
    """(1 + b²) TP / ((1 + b²) TP + b² FN + FP). Recall weighs b times as much as precision."""
    hits = (1 + beta**2) * counts.tp
    return ratio(hits, hits + beta**2 * counts.fn + counts.fp)


def g_mean(counts: ConfusionCounts) -> np.ndarray:
    """sqrt(recall x specificity)."""
    return np.sqrt(recall(counts) * specificity(counts))


def g_measure(counts: ConfusionCounts) -> np.ndarray:
    """sqrt(recall x precision)."""
    return np.sqrt(recall(counts) * precision(counts))


def mcc(counts: ConfusionCounts) -> np.ndarray:
    """Matthews correlation: (TP TN - FP FN) / sqrt((TP + FP)(TP + FN)(TN + FP)(TN + FN))."""
    tp, fp, fn, tn = (np.asarray(n, float) for n in (counts.tp, counts.fp, counts.fn, counts.tn))
    return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def one_vs_rest_accuracy(counts: ConfusionCounts) -> np.ndarray:
    """(TP + TN) / (TP + FP + FN + TN)."""
    return ratio(counts.tp + counts.tn, counts.tp + counts.fp + counts.fn + counts.tn)


METRICS: dict[str, Metric] = {
    "precision": precision,
    "recall": recall,
    "f1": f_beta,
    "specificity": specificity,
    "npv": npv,
    "g_mean": g_mean,
    "g_measure": g_measure,
    "mcc": mcc,
    "one_vs_rest_accuracy": one_vs_rest_accuracy,
}


def with_beta(beta: float) -> dict[str, Metric]:
    return {**METRICS, "f_beta": partial(f_beta, beta=beta)}


def accuracy(counts: ConfusionCounts) -> np.ndarray:
    """The share of all items that are right."""
    return recall(counts.pooled())


def multiclass_mcc(counts: ConfusionCounts) -> float:
    """Gorodkin's correlation between truth and prediction over all classes."""
    actual, called = counts.support.astype(float), (counts.tp + counts.fp).astype(float)
    total = actual.sum()
    spread = max(0, total**2 - called @ called) * (total**2 - actual @ actual)
    return float(ratio(counts.tp.sum() * total - actual @ called, np.sqrt(spread)))


def macro(metric: Metric, counts: ConfusionCounts) -> np.ndarray:
    """The mean of the classes' scores."""
    return ratio((metric(counts) * counts.present).sum(axis=-1), counts.present.sum(axis=-1))


def weighted_f1(counts: ConfusionCounts, weights: np.ndarray) -> float:
    """The mean of the classes' F1, with (classes,) weights."""
    weights = weights * counts.present
    return float(ratio(f_beta(counts) @ weights, weights.sum()))


def averages(metric: Metric, counts: ConfusionCounts) -> dict[str, float | None]:
    """Four means over (classes,) counts. Negative scores have no geometric or harmonic mean."""
    counts = counts.take(counts.present)
    values = metric(counts)
    means: dict[str, float | None] = {
        "micro": float(metric(counts.pooled())),
        "macro": float(values.mean()),
    }
    if values.min() <= 0:
        return means | dict.fromkeys(["geometric", "harmonic"], None if values.min() else 0.0)
    return means | {
        "geometric": float(np.exp(np.log(values).mean())),
        "harmonic": float(1 / (1 / values).mean()),
    }


def fold_averages(metric: Metric, counts: ConfusionCounts) -> dict[str, float]:
    """The four averages of (folds, classes) counts. Micro pools counts; macro averages scores."""
    counts = counts.take(np.s_[:, counts.pooled(0).present])
    return {
        "micro_classes_micro_folds": float(metric(counts.pooled(0).pooled())),
        "micro_classes_macro_folds": float(metric(counts.pooled()).mean()),
        "macro_classes_micro_folds": float(macro(metric, counts.pooled(0))),
        "macro_classes_macro_folds": float(macro(metric, counts).mean()),
    }


def ascending(values: np.ndarray, counts: ConfusionCounts) -> np.ndarray:
    """The order of the classes by `values`. Smaller classes lead ties, and absent ones end it."""
    return np.lexsort((counts.fp, counts.support, values, ~counts.present))


def cumulative(metric: Metric, counts: ConfusionCounts, order: np.ndarray) -> np.ndarray:
    """The micro-average of the first class in `order`, of the first two, and so on."""
    return metric(counts.apply(lambda n: np.take_along_axis(n, order, -1).cumsum(axis=-1)))


def area(curve: np.ndarray, classes: np.ndarray | int) -> np.ndarray:
    """The trapezoid area of the first C points of a curve, 1 / C apart. At most (C - 1) / C."""
    steps = (curve[..., 1:] + curve[..., :-1]) / 2
    inside = np.arange(1, curve.shape[-1]) < np.expand_dims(classes, -1)
    return ratio((steps * inside).sum(axis=-1), np.asarray(classes))


def cumulative_auc(metric: Metric, counts: ConfusionCounts) -> np.ndarray:
    """The area under the cumulative metric, with the classes ordered by the metric itself."""
    curve = cumulative(metric, counts, ascending(metric(counts), counts))
    return area(curve, counts.present.sum(axis=-1))


def headline(counts: ConfusionCounts, named: np.ndarray | bool = False) -> dict[str, np.ndarray]:
    """The scores that open every report. The `named` classes are averaged in even if absent."""
    counts = _WithNamed(counts.tp, counts.fp, counts.fn, counts.tn, named)
    return {
        "accuracy": accuracy(counts),
        "macro_precision": macro(precision, counts),
        "macro_recall": macro(recall, counts),
        "macro_f1": macro(f_beta, counts),
        "cumulative_auc_f1": cumulative_auc(f_beta, counts),
    }
