"""Held-out answers, from heads that were not fitted on those images, and calibration by them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import softmax

from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.cascade import Predictions, mark
from taxasieve.prediction.marks import reliability_terms
from taxasieve.prediction.model_folder import DecisionRule, Reliability
from taxasieve.store.pooling import INDIVIDUAL, MEAN, LearntPooling, numbered
from taxasieve.training.calibration import probabilities
from taxasieve.training.calibration.specimens import fit_pooling
from taxasieve.training.calibration.thresholds import thresholds_for
from taxasieve.training.data.folds import BACKTESTS, SPECIMENS, Fold
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import as_predict_names


@dataclass(frozen=True)
class FoldAnswers:
    """The answers of one fold's head for `rows`: its validation images and its held-out ones."""

    fold: Fold
    rows: np.ndarray
    answers: Predictions

    @property
    def held(self) -> np.ndarray:
        return self.fold.subsets[self.rows] == TEST


@dataclass(frozen=True)
class HeldOut:
    """`answers` has one for every image; where `cross_fitted`, it is that of a fold's head.

    The model itself has learnt its training labels, wrong ones included. The images of classes too
    small to hold out get its answers all the same. Validation images get those that it gave before
    it learnt from them.
    """

    answers: Predictions
    cross_fitted: np.ndarray
    backtests: list[FoldAnswers]
    rule: DecisionRule

    @property
    def basis(self) -> str | None:
        """The most demanding kind of backtest that was run."""
        return next((k for k in BACKTESTS if any(b.fold.kind == k for b in self.backtests)), None)


def _joined(pieces: Iterable[Predictions]) -> Predictions:
    return Predictions(*map(np.concatenate, zip(*pieces, strict=True)))


def take(answers: Predictions, rows: np.ndarray) -> Predictions:
    return Predictions(*(column[rows] for column in answers))


def collect(
    own: Sequence[tuple[Callable[[np.ndarray], Predictions], np.ndarray]],
    rule: DecisionRule,
    folds: Sequence[FoldAnswers],
) -> HeldOut:
    """Take the cross-fitted answers, and for the other images the model's `own`.

    Each of `own` answers for the images in its mask. Together the masks cover each image once.
    """
    images = len(own[0][1])
    crossed = [each for each in folds if each.fold.kind == SPECIMENS]
    rows = [each.rows[each.held] for each in crossed]
    pieces = [take(each.answers, each.held) for each in crossed]
    cross_fitted = np.isin(np.arange(images), np.concatenate([[-1], *rows]))
    for answer, mask in own:
        if len(rest := np.flatnonzero(mask & ~cross_fitted)):
            rows.append(rest)
            pieces.append(answer(rest))
    answers = take(_joined(pieces), np.argsort(np.concatenate(rows)))
    backtests = [each for each in folds if each.fold.kind != SPECIMENS]
    return HeldOut(answers, cross_fitted, backtests, rule)


def calibrate(
    held: HeldOut, images: ImageSet, truth: np.ndarray, subsets: np.ndarray, precision: float
) -> HeldOut:
    """Fit the confidence, review thresholds and pooling to the most demanding answers there are.

    Each head was calibrated on validation images like its training images. The further correction
    that a backtest's heads need under new conditions is applied to the real model too. No predicted
    class changes.
    """
    rule, power, offsets = held.rule, 1.0, np.zeros(len(held.rule.bias))
    detector = rule.acceptance is not None
    if tests := [each for each in held.backtests if each.fold.kind == held.basis]:
        guide = _joined(take(each.answers, each.held) for each in tests)
        rows = np.concatenate([each.rows[each.held] for each in tests])
        folds = np.repeat(np.arange(len(tests)), [each.held.sum() for each in tests])
        learnt = [truth[each.fold.subsets == TRAIN] for each in tests]
        known = np.concatenate([np.isin(truth[rows[folds == k]], x) for k, x in enumerate(learnt)])
        logs = _logs(guide)
        if detector:
            power, offsets = probabilities.fit_detector(logs[:, :-1] - logs[:, -1:], truth[rows])
        else:
            power = probabilities.fit_scale(logs, truth[rows])
    else:
        # A detector's folds lack its gate and further views, which decide its doubtful images.
        rows = np.flatnonzero((subsets == VAL) | (held.cross_fitted & (not detector)))
        guide, folds = take(held.answers, rows), np.zeros(len(rows), int)
        known = truth[rows] >= 0
    if len(rows) == 0:
        return held

    def adjusted(answers: Predictions) -> Predictions:
        shifts = np.r_[offsets, [0.0] * detector].astype(np.float32)
        scores = softmax(np.float32(power) * _logs(answers) + shifts, axis=1)
        return mark(scores, answers.predicted, answers.rejected, answers.novelty, rule)

    guide = adjusted(guide)
    # A classifier meets new taxa sample by sample, so here they would only blunt its thresholds.
    known |= detector
    judged, their_truth = take(guide, known), truth[rows][known]
    changes = {
        "scale": power * rule.scale,
        "bias": (power * np.array(rule.bias) + offsets).tolist(),
        "thresholds": thresholds_for(judged, their_truth, rule, precision),
        "pooling": MEAN if detector else _pooling(guide, images, rows, folds, truth[rows]),
    }
    rule = rule.model_copy(update=changes)
    if not detector:
        terms = reliability_terms(judged.confidence, judged.novelty)
        rule.reliability = Reliability(
            factors=probabilities.fit_reliability(terms, judged.predicted == their_truth),
            aim=precision,
            backtested=bool(tests),
            period=period_of(images.items["time"].filter(np.isin(subsets, (TRAIN, VAL)))),
        )
    backtests = [replace(each, answers=adjusted(each.answers)) for each in held.backtests]
    return HeldOut(adjusted(held.answers), held.cross_fitted, backtests, rule)


def period_of(times: pl.Series) -> tuple[float, float] | None:
    """The first and the last, as `Reliability` has them."""
    days = times.drop_nulls().dt.epoch("s").to_numpy() / 86_400
    return (float(days.min()), float(days.max())) if len(days) else None


def _pooling(
    answers: Predictions, images: ImageSet, rows: np.ndarray, folds: np.ndarray, truth: np.ndarray
) -> LearntPooling:
    """A specimen is pooled within each fold. The pictures of one object are a single image."""
    items = as_predict_names(images, rows).with_columns(fold=folds)
    first = items.select(pl.struct("fold", "id").is_first_distinct()).to_series().to_numpy()
    specimens = numbered(items.select(pl.struct("fold", who=INDIVIDUAL)).to_series())
    return fit_pooling(answers.probabilities[first], truth[first], specimens[first])


def _logs(answers: Predictions) -> np.ndarray:
    return np.log(np.maximum(answers.probabilities, np.finfo(np.float32).tiny))
