"""Paired differences between classifiers that answered the same items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from taxasieve.evaluation.scores import confusion, ranks, resampling
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.curves import curves
from taxasieve.evaluation.scores.resampling import Draws
from taxasieve.store.taxonomy import Taxonomy

BETTER, WORSE, NOISE = "better", "worse", "noise"
_THRESHOLDS = 200


def single_scores(answers: Answers, taxonomy: Taxonomy | None) -> dict[str, float]:
    """The scores by which classifiers are compared."""
    scores = confusion.headline(answers.counts().pooled(0))
    found = {name: float(value) for name, value in scores.items()}
    if (costs := _costs(answers, taxonomy)) is not None:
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


def compare_answers(
    runs: Mapping[str, Answers], taxonomy: Taxonomy | None, seed: int
) -> dict[str, Any]:
    """Each run's scores, and each later run's differences from the first, with 95% intervals.

    The runs have the same classes and rows. Every draw takes the same specimens from all runs, so
    that what is hard for all of them cancels out.
    """
    rng = np.random.default_rng(seed)
    (first, reference), *others = runs.items()
    extra = resampling.Imagined.draw(reference, rng)
    scores = {name: single_scores(answers, taxonomy) for name, answers in runs.items()}
    differences, per_class = {}, {}
    for name, answers in others:
        before, after = _paired_draws([reference, answers], taxonomy, extra, rng)
        changes = {key: scores[name][key] - scores[first][key] for key in after if key != "f1"}
        differences[name] = {
            key: judged(key, change, (after[key] - before[key]).around(change, -1))
            for key, change in changes.items()
        }
        old, new = reference.counts().pooled(0), answers.counts().pooled(0)
        gains = confusion.f_beta(new) - confusion.f_beta(old)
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


def _costs(answers: Answers, taxonomy: Taxonomy | None) -> np.ndarray | None:
    if taxonomy is None:
        return None
    return ranks.lcse_costs(taxonomy, answers.classes, answers.truth, answers.predicted)


def _paired_draws(
    pair: list[Answers],
    taxonomy: Taxonomy | None,
    extra: resampling.Imagined,
    rng: np.random.Generator,
) -> list[dict[str, Draws]]:
    scored = [each.scores for each in pair if each.scores is not None]
    tallies = [resampling.tallies_of(each, _costs(each, taxonomy)) for each in pair]
    if len(scored) == len(pair):
        for own, answers, scores in zip(tallies, pair, scored, strict=True):
            own += _threshold_tallies(answers, scores)
    sums = resampling.resample([*tallies[0], *tallies[1]], rng)
    found = []
    for own in (sums[: len(tallies[0])], sums[len(tallies[0]) :]):
        draws = resampling.score_draws(own[:4], extra)
        if taxonomy is None:
            del draws["lcse"]
        if own[4:]:
            draws["average_precision"] = _average_precision_draws(
                own[4], own[5], extra.images[:, 0]
            )
        found.append(draws)
    return found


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


def _average_precision_draws(true: np.ndarray, every: np.ndarray, images: np.ndarray) -> Draws:
    precision = confusion.ratio(true.cumsum(axis=1), every.cumsum(axis=1))
    area, total = (true * precision)[:, :-1].sum(axis=1), true.sum(axis=1)
    return Draws(
        confusion.ratio(area, total), area / (total + images), (area + images) / (total + images)
    )
