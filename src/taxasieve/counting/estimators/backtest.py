"""Tries every way of counting on a backtest's held-out images, and sizes the intervals by it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.estimators.quantifiers import QUANTIFIERS, RAW
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.counting.estimators.sample import ModelSample
from taxasieve.counting.estimators.unfamiliar import sort_out
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.pooling import (
    INDIVIDUAL,
    MEAN,
    LearntPooling,
    class_codes,
    mean_scores,
    numbered,
    vote,
)
from taxasieve.store.results import CountingPlan, probabilities_of
from taxasieve.store.validation import Validation, drift_features

_SPREADS = np.arange(0, 4.01, 0.25)
_COVERAGE, _LARGE_COUNT, _FEWEST_COUNTS = 0.95, 10, 20
# To bound the time, no more blocks of a fold are counted than this, nor individuals of a block.
_MOST_BLOCKS, _MOST_ROWS = 15, 5000


def plan_counting(
    answers: pl.DataFrame,
    basis: str | None,
    classes: list[str],
    detector: bool,
    pooling: LearntPooling = MEAN,
) -> CountingPlan:
    """`answers` are those of `training.backtests.answer_rows`, of which `basis` names one kind."""
    errors, covered, truths, drifts = [], [], [], []
    plain = CountingPlan(open_world=not detector and UNFAMILIAR not in classes)
    for fold in answers.filter(pl.col("backtest") == basis).partition_by("fold") if basis else ():
        for whole, truth in _samples(fold, classes, detector, pooling):
            sample = replace(whole, plan=plain)
            if plain.open_world:
                sample = sort_out(sample).rest
            if not len(sample.scores):
                continue
            found = (method.estimate(sample).interval for method in QUANTIFIERS.values())
            errors.append([np.abs(each.estimate - truth).sum() for each in found])
            drifts.append(sample.drift)
            # A taxon that this fold had not validated would get no interval in real use either.
            judged = (truth > 0) & (sample.errors.examples > 0)
            limits = map(sample.limits_at, _SPREADS)
            covered.append([((low <= truth) & (truth <= high))[judged] for low, high in limits])
            truths.append(truth[judged])
    if not errors:
        return plain
    totals = np.sum(errors, axis=0)
    relative = (totals + 1e-9) / (totals[list(QUANTIFIERS).index(RAW.name)] + 1e-9)
    return CountingPlan(
        open_world=plain.open_world,
        basis=basis,
        method=winner(np.array(errors)),
        errors=dict(zip(QUANTIFIERS, relative.round(3).tolist(), strict=True)),
        spread=needed_spread(np.hstack(covered), np.concatenate(truths)),
        drift=round(float(np.mean(drifts)), 3),
    )


def winner(errors: np.ndarray) -> str:
    """From the (samples, `QUANTIFIERS`) errors: the best one whose lead over raw exceeds its noise.

    Later images will differ more than the backtest's, so each is charged one standard error.
    """
    gains = errors[:, [list(QUANTIFIERS).index(RAW.name)]] - errors
    if len(gains) < 2:
        return RAW.name
    leads = gains.mean(0) - gains.std(0, ddof=1) / np.sqrt(len(gains))
    return list(QUANTIFIERS)[int(leads.argmax())]


def needed_spread(covered: np.ndarray, truths: np.ndarray) -> float:
    """The least of `_SPREADS` that covers 95% of the counts, with the conformal allowance of one.

    `covered` is (spreads, counts). Small counts are easy to cover, so they are used only for lack
    of large ones.
    """
    if (large := truths >= _LARGE_COUNT).sum() >= _FEWEST_COUNTS:
        covered = covered[:, large]
    counts = covered.shape[1]
    enough = covered.sum(1) >= min(np.ceil(_COVERAGE * (counts + 1)), counts)
    return float(_SPREADS[enough.argmax() if enough.any() else -1])


def _samples(
    fold: pl.DataFrame, classes: list[str], detector: bool, pooling: LearntPooling
) -> Iterator[tuple[ModelSample, np.ndarray]]:
    """Each block of a fold's held-out individuals, with its true counts."""
    held = fold.filter("held_out")
    several = held.select(INDIVIDUAL).n_unique() < held.height
    rows = fold.filter(~pl.col("held_out")).with_columns(weight=1.0)
    if (known := Validation.of(rows, classes, detector, pooling if several else None)) is None:
        return
    errors, blocks = ModelErrors.of(known, detector), held.partition_by("block")
    for block in blocks[:: -(-len(blocks) // _MOST_BLOCKS)]:
        codes = numbered(block.select(INDIVIDUAL)[:, 0])
        scores = pooling(codes, probabilities_of(block))
        own = class_codes(block["prediction"], classes)
        predicted = vote(codes, own, scores, "alarms" if detector else "mean", len(classes) - 1)
        first = block[np.unique(codes, return_index=True)[1]]
        looks = drift_features(
            first.with_columns(novelty=mean_scores(codes, block["novelty"].to_numpy())), scores
        )
        kept = np.random.default_rng(0).permutation(len(scores))[:_MOST_ROWS]
        truth = class_codes(first["label"], classes, len(classes) - 1 if detector else -1)[kept]
        nobody, each = np.full(len(kept), UNDECIDED), np.eye(len(classes))
        yield (
            ModelSample(scores[kept], predicted[kept], nobody, looks[kept], each, errors),
            np.bincount(truth[truth >= 0], minlength=len(classes)),
        )
