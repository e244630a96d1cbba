"""One-vs-rest precision-recall and ROC curves, exact, and computed one class at a time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    """Points from the highest threshold down. `roc_auc` is None where there are no negatives."""

    thresholds: np.ndarray
    recall: np.ndarray
    precision: np.ndarray
    false_positive_rate: np.ndarray
    average_precision: float
    roc_auc: float | None


def _reaching(ordered: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(2, thresholds): how many of the sorted scores are at or above each, and how many above."""
    below = [ordered.searchsorted(thresholds, "left"), ordered.searchsorted(thresholds, "right")]
    return len(ordered) - np.array(below)


def _curve(positives: np.ndarray, reaching: np.ndarray, total: int) -> Curve:
    """One curve, with the sorted scores of the positives as thresholds: no others change an area.

    AP is the mean precision at those scores. ROC AUC is the chance that a positive outscores a
    negative, with ties counting half.
    """
    hits = _reaching(positives, positives)
    false, negatives = reaching - hits, total - len(positives)
    precision = hits[0] / reaching[0]
    points = np.unique(positives, return_index=True)[1][::-1]
    return Curve(
        thresholds=positives[points],
        recall=hits[0, points] / len(positives),
        precision=precision[points],
        false_positive_rate=false[0, points] / max(negatives, 1),
        average_precision=float(precision.mean()),
        roc_auc=float(1 - false.mean() / negatives) if negatives else None,
    )


def curves(truth: np.ndarray, scores: np.ndarray) -> tuple[dict[int, Curve], Curve]:
    """A curve for each class in the (items,) truth, and the micro-average over all the scores.

    `scores` is (items, classes).
    """
    own = scores[np.arange(len(truth)), truth]
    order = np.argsort(own)
    positives, owners = own[order], truth[order]
    overall = np.zeros((2, len(truth)), np.int64)
    by_class = {}
    for code in range(scores.shape[1]):
        reaching = _reaching(np.sort(scores[:, code]), positives)
        overall += reaching
        mine = np.flatnonzero(owners == code)
        if len(mine):
            by_class[code] = _curve(positives[mine], reaching[:, mine], len(truth))
    return by_class, _curve(positives, overall, scores.size)
