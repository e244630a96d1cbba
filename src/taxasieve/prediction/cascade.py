"""Spends work on an image in stages, and turns the evidence into an answer.

Training feeds this from cached features and prediction from pixels, so both answer alike.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from taxasieve.prediction.model_folder import Cascade, DecisionRule
from taxasieve.prediction.second_look import lead_of, look_again
from taxasieve.store.pooling import mean_scores

# From row numbers and a view number to (evidence (n, outputs), raw novelty (n,)).
Scorer = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


class Evidence(NamedTuple):
    scores: np.ndarray
    novelty: np.ndarray
    # False where the gate rejected the image; its scores are then the gate's.
    passed: np.ndarray


class Predictions(NamedTuple):
    probabilities: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    needs_review: np.ndarray
    rejected: np.ndarray
    novelty: np.ndarray


def gather(
    rows: np.ndarray,
    members: Sequence[Scorer],
    gate: Scorer | None,
    cascade: Cascade,
    second: Scorer | None = None,
    together: np.ndarray | None = None,
) -> Evidence:
    """The members' summed evidence for `rows`, averaged over as many views as each deserves.

    Rows with one number in `together` show one specimen, and share the `second` look.
    """

    def look(chosen: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        scores, novelty = zip(*(member(rows[chosen], view) for member in members), strict=True)
        return np.sum(scores, axis=0), np.mean(novelty, axis=0)

    passed = np.ones(len(rows), bool)
    if gate is None or cascade.gate_level is None:
        scores, novelty = look(passed, 0)
    else:
        scores, novelty = gate(rows, 0)
        passed = scores.max(1) >= cascade.gate_level
        if passed.any():
            scores[passed] = look(passed, 0)[0]
    close = passed.copy()
    for seen, view in enumerate(cascade.view_numbers[1:], 1):
        # The mean of the views seen so far strays ever less from the mean of them all.
        straying = np.sqrt((cascade.views / seen - 1) / (cascade.views - 1))
        if cascade.recheck is not None:
            low, high = cascade.recheck
            close &= np.abs(scores.max(1) - (low + high) / 2) <= (high - low) / 2 * straying
        if cascade.lead is not None:
            close &= lead_of(scores) <= cascade.lead * straying
        if close.any():
            scores[close] = (seen * scores[close] + look(close, view)[0]) / (seen + 1)
    if cascade.second_look and second:
        alone = np.arange(len(rows))
        groups = alone if together is None else np.unique(together, return_inverse=True)[1]
        scores = look_again(
            scores, groups, lambda some: second(rows[some], 0)[0], cascade.second_look
        )
    return Evidence(scores, novelty, passed)


def pool(evidence: Evidence, objects: np.ndarray) -> Evidence:
    """Give all pictures of one object (numbered from 0) their mean evidence."""
    scores, novelty, passed = (mean_scores(objects, each)[objects] for each in evidence)
    return Evidence(scores, novelty, passed > 0)


def decide(evidence: Evidence, rule: DecisionRule) -> Predictions:
    """Calibrated probabilities, the predicted class number, and whether an expert should look."""
    logits = rule.scale * evidence.scores + np.asarray(rule.bias, np.float32)
    rows = np.arange(len(logits))
    if rule.acceptance is None:
        predicted, rejected = logits.argmax(1), np.zeros(len(rows), bool)
    else:
        rejected = ~evidence.passed | (evidence.scores.max(1) <= rule.acceptance)
        predicted = np.where(rejected, logits.shape[1], evidence.scores.argmax(1))
        logits = np.c_[logits, np.zeros(len(rows))]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = (odds / odds.sum(1, keepdims=True)).astype(np.float32)
    levels = np.linspace(0, 1, len(rule.novelty_quantiles))
    novelty = np.interp(evidence.novelty, rule.novelty_quantiles, levels).astype(np.float32)
    return mark(probabilities, predicted, rejected, novelty, rule)


def mark(
    probabilities: np.ndarray,
    predicted: np.ndarray,
    rejected: np.ndarray,
    novelty: np.ndarray,
    rule: DecisionRule,
) -> Predictions:
    """Say which answers an expert should look at."""
    confidence = probabilities[np.arange(len(predicted)), predicted]
    # A strange particle that a detector rejects needs no second look for being strange.
    strange = (novelty > rule.novelty_limit) & ~rejected
    doubtful = confidence < np.asarray(rule.thresholds)[predicted]
    return Predictions(probabilities, predicted, confidence, doubtful | strange, rejected, novelty)
