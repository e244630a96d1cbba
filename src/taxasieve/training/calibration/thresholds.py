"""Thresholds: which predictions an expert should see, and which particles a detector accepts."""

import math

import numpy as np
from scipy.special import expit, logit

from taxasieve.prediction.cascade import Predictions
from taxasieve.prediction.model_folder import DecisionRule

# A class's own threshold gets half the say once it has this many validation predictions.
_SHRINKAGE = 30
# No confidence reaches this, so everything is reviewed.
NEVER = 1.001


def lowest_reaching(scores: np.ndarray, right: np.ndarray, precision: float) -> float | None:
    """The lowest score from which (right + 1/2) / (count + 1) is at least `precision`."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    estimate = (np.cumsum(right[order]) + 0.5) / (np.arange(len(ranked)) + 2)
    ends_a_tie = np.r_[ranked[1:] < ranked[:-1], True][: len(ranked)]
    reached = np.flatnonzero((estimate >= precision) & ends_a_tie)
    return float(ranked[reached[-1]]) if len(reached) else None


def review_thresholds(
    predicted: np.ndarray, confidence: np.ndarray, right: np.ndarray, classes: int, precision: float
) -> np.ndarray:
    """For each class, the confidence from which its predictions are `precision` right.

    A class with n validation predictions gets (n x own + 30 x common) / (n + 30). All are then
    shifted together until the accepted predictions as a whole just reach the precision.
    """
    common = lowest_reaching(confidence, right, precision)
    if common is None:
        return np.full(classes, NEVER)
    thresholds = np.full(classes, common)
    for label in np.unique(predicted):
        rows = predicted == label
        own = lowest_reaching(confidence[rows], right[rows], precision)
        if own is None:
            # Too few to prove the precision is not the same as failing it.
            own = common if right[rows & (confidence >= common)].all() else 1.0
        thresholds[label] += (own - common) * rows.sum() / (rows.sum() + _SHRINKAGE)
    thresholds = np.clip(thresholds, 1e-6, 1 - 1e-6)
    for step in np.arange(-0.3, 8, 0.02):
        moved = expit(logit(thresholds) + float(step))
        accepted = confidence >= moved[predicted]
        if (right[accepted].sum() + 0.5) / (accepted.sum() + 1) >= precision:
            return moved
    return np.full(classes, common)


def thresholds_for(
    answers: Predictions, truth: np.ndarray, rule: DecisionRule, precision: float
) -> list[float]:
    """A model's `review_thresholds`. Images that are marked for being novel have no say."""
    thresholds, named = np.zeros(answers.probabilities.shape[1]), len(rule.bias)
    familiar = (answers.novelty <= rule.novelty_limit) | answers.rejected
    # The many easy rejections must not vouch for a detector's few detections.
    for rejected, span in ((False, slice(named)), (True, slice(named, None))):
        rows = familiar & (answers.rejected == rejected)
        predicted = answers.predicted[rows]
        right = predicted == truth[rows]
        found = review_thresholds(
            predicted, answers.confidence[rows], right, len(thresholds), precision
        )
        thresholds[span] = found[span]
    return thresholds.tolist()


def targets_needed(recall: float) -> int:
    """The fewest validation targets whose lowest score is expected to keep `recall` of new ones."""
    return math.ceil(round(recall / (1 - recall), 9))


def acceptance_threshold(
    scores: np.ndarray, named_rightly: np.ndarray, recall: float
) -> tuple[float, bool]:
    """The largest T at which `recall` of the targets score above T with their own label.

    The flag is False where mistakes between targets put that out of reach. T then accepts `recall`
    of the targets under any label.
    """
    needed = math.ceil(round(recall * len(scores), 9))
    reachable = bool(named_rightly.sum() >= needed)
    ranked = np.sort(scores[named_rightly] if reachable else scores)[::-1]
    last = float(ranked[needed - 1])
    # The margin covers the rounding of the same image in another batch.
    return last - 1e-4 * max(1.0, abs(last)), reachable
