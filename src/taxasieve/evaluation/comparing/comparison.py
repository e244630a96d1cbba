"""Paired differences between classifiers that answered the same items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from taxasieve.evaluation.scores import confusion, ranks, resampling
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.curves import curves
from taxasieve.evaluation.scores.resampling import Draws, PseudoSpecimen
from taxasieve.store.taxonomy import Taxonomy

BETTER, WORSE, NOISE = "better", "worse", "noise"
_THRESHOLDS = 200


def _scores(answers: Answers, costs: np.ndarray | None, named: np.ndarray) -> dict[str, float]:
    """The scores by which classifiers are compared."""
    headline = confusion.headline(answers.totals(), named)
    found = {name: float(value) for name, value in headline.items()}
    if costs is not None:
        found["lcse"] = float(costs.mean())
    if answers.scores is not None:
        found["average_precision"] = curves(answers.truth, answers.scores)[1].average_precision
    return found


def judged(name: str, difference: float, bounds: np.ndarray) -> dict[str, Any]:
    """A difference in the score `name`, and whether its interval leaves out 0."""
    low, high = bounds.tolist()
    gain = (difference < 0) if name == "lcse" else (difference > 0)
    verdict = NOISE if low <= 0 <= high else BETTER if gain else WORSE
    return {"difference": difference, "low": low, "high": high, "verdict": verdict}


def in_words(change: Mapping[str, Any]) -> str:
    """A `judged` difference with its interval, for a sentence."""
    return "{difference:+.3f}, 95% interval {low:+.3f} to {high:+.3f}".format(**change)


def compare_answers(
    runs: Mapping[str, Answers], taxonomy: Taxonomy | None, seed: int
) -> dict[str, Any]:
    """Each run's scores, and each later run's differences from the first, with 95% intervals.

    The runs have the same classes and rows. Every draw takes the same specimens from all runs, so
    that what is hard for all of them cancels out.
    """
    rng = np.random.default_rng(seed)
    (first, reference), *others = runs.items()
    extra = PseudoSpecimen.draw(reference, rng)
    # All runs are averaged over the same classes, or one would gain by which wrong names it gives.
    named = np.any([run.totals().present for run in runs.values()], axis=0)
    named &= reference.totals().support == 0
    scores, tallies = {}, {}
    for name, run in runs.items():
        costs = None
        if taxonomy:
            costs = ranks.lcse_costs(taxonomy, run.classes, run.truth, run.predicted)
        scores[name], tallies[name] = _scores(run, costs, named), resampling.tallies_of(run, costs)
    differences, per_class, old = {}, {}, reference.totals()
    for name, answers in others:
        pair = tallies[first], tallies[name]
        if reference.scores is not None and answers.scores is not None:
            pair = (
                pair[0] + _threshold_tallies(reference, reference.scores),
                pair[1] + _threshold_tallies(answers, answers.scores),
            )
        sums = resampling.resample([*pair[0], *pair[1]], rng)
        halves = sums[: len(pair[0])], sums[len(pair[0]) :]
        before, after = (_draws(each, extra, named) for each in halves)
        shared = [key for key in scores[name] if key in scores[first]]
        changes = {key: scores[name][key] - scores[first][key] for key in shared}
        differences[name] = {
            key: judged(key, change, (after[key] - before[key]).around(change, -1))
            for key, change in changes.items()
        }
        gains = confusion.f_beta(answers.totals()) - confusion.f_beta(old)
        bounds = (after["f1"] - before["f1"]).around(gains, -1)
        per_class[name] = {
            reference.classes[code]: judged("f1", float(gains[code]), bounds[code])
            for code in np.flatnonzero(old.support)
        }
    return {
        "items": len(reference.truth),
        "scores": scores,
        "differences": differences,
        "per_class_f1": per_class,
    }


def _threshold_tallies(answers: Answers, scores: np.ndarray) -> list[sparse.csr_array]:
    """Each specimen's scores for its true class, and all its scores, binned from the highest down.

    The last bin lies below nearly all true scores. It adds next to nothing to average precision
    and would hold most of the matrix, so it is counted for the true scores only.
    """
    own = scores[np.arange(len(scores)), answers.truth]
    edges = np.unique(np.quantile(own, np.linspace(0.005, 1, _THRESHOLDS), method="lower"))
    edges = edges[edges > scores.min()]
    rows, columns = np.nonzero(scores >= edges.min(initial=np.inf))
    chosen = (answers.specimens, own), (answers.specimens[rows], scores[rows, columns])
    shape = int(answers.specimens.max()) + 1, len(edges) + 1
    return [
        sparse.csr_array(
            (np.ones(len(x)), (who, len(edges) - edges.searchsorted(x, "right"))), shape
        )
        for who, x in chosen
    ]


def _draws(sums: list[np.ndarray], extra: PseudoSpecimen, named: np.ndarray) -> dict[str, Draws]:
    """One run's scores, from its four resampled `tallies_of` and any `_threshold_tallies`."""
    draws = resampling.score_draws(sums[:4], extra, named)
    if sums[4:]:
        true, every = sums[4:]
        precision = confusion.ratio(true.cumsum(axis=1), every.cumsum(axis=1))
        area = (true * precision)[:, :-1].sum(axis=1)
        draws["average_precision"] = Draws.of_mean(area, true.sum(axis=1), extra)
    return draws
