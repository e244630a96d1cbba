"""95% intervals that resample specimens, since the images of one specimen are not independent.

A plain bootstrap of a test without errors finds no uncertainty. So each lower bound counts one
pseudo-specimen whose images are all wrong, and each upper bound one whose images are all right.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from taxasieve.evaluation.scores import confusion
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.confusion import ConfusionCounts

TAIL = 0.025
DRAWS = 1000
_SHARE_DRAWS = 4000
_BLOCK_CELLS = 4_000_000


def exact_bounds(hits: np.ndarray, total: np.ndarray) -> np.ndarray:
    """(..., 2) Clopper-Pearson bounds of independent items; 0 to 1 where there are none."""
    misses = total - hits
    low = special.betaincinv(np.maximum(hits, 1), misses + 1, TAIL)
    high = special.betaincinv(hits + 1, np.maximum(misses, 1), 1 - TAIL)
    return np.stack([np.where(hits > 0, low, 0), np.where(misses > 0, high, 1)], axis=-1)


def _typical_size(sizes: np.ndarray) -> float:
    """The size of the specimen that a random image belongs to."""
    return float(sizes @ sizes / sizes.sum())


def share_bounds(hits: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bounds of sum(hits) / sum(sizes), from each specimen's right and total images.

    A Bayesian bootstrap: each specimen, and the pseudo-specimen, gets an exponential weight. With
    one image a specimen that is exactly Clopper-Pearson, which is then computed directly.
    """
    if len(sizes) == 0 or (np.ptp(sizes) == 0 and not (hits % sizes).any()):
        return exact_bounds(np.asarray(np.count_nonzero(hits)), np.asarray(len(sizes)))
    base = sizes.max() + 1
    kinds, alike = np.unique(hits * base + sizes, return_counts=True)
    # The weights of specimens that are alike sum to one gamma variate.
    drawn = np.concatenate(
        [
            rng.standard_gamma(alike, (_SHARE_DRAWS // 8, len(kinds)))
            @ np.stack(np.divmod(kinds, base), axis=1)
            for _ in range(8)
        ]
    )
    pseudo = _typical_size(sizes) * rng.standard_exponential(len(drawn))
    right, total = drawn[:, 0], drawn[:, 1] + pseudo
    bounds = np.quantile(right / total, TAIL), np.quantile((right + pseudo) / total, 1 - TAIL)
    return np.clip(bounds, 0, 1).round(12)


def class_bounds(answers: Answers, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(classes, 2) bounds of precision and of recall, and each class's number of specimens."""
    base, bounds = int(answers.specimens.max()) + 1, []
    for codes in (answers.predicted, answers.truth):
        pairs, members = np.unique(codes * base + answers.specimens, return_inverse=True)
        hits = np.bincount(members[answers.right], minlength=len(pairs))
        sizes = np.bincount(members)
        edges = pairs.searchsorted(np.arange(len(answers.classes) + 1) * base)
        rng = np.random.default_rng(seed)
        spans = map(slice, edges[:-1], edges[1:])
        bounds.append(np.array([share_bounds(hits[at], sizes[at], rng) for at in spans]))
    return bounds[0], bounds[1], np.diff(edges)


def _tally(
    specimens: np.ndarray, columns: np.ndarray, width: int, weights: np.ndarray
) -> sparse.csr_array:
    """(specimens, width): for each specimen, the summed weights of its items in each column."""
    kept = np.flatnonzero(weights)
    cells = weights[kept].astype(float), (specimens[kept], columns[kept])
    return sparse.csr_array(cells, shape=(int(specimens.max()) + 1, width))


def resample(tallies: list[sparse.csr_array], rng: np.random.Generator) -> list[np.ndarray]:
    """The (draws, width) column sums of each tally, under the same Poisson bootstrap."""
    joined = sparse.hstack(tallies, format="csr")
    # Specimens with equal rows are drawn together, so the cost follows the kinds of specimen.
    _, first, alike = np.unique(
        joined @ rng.random(joined.shape[1]), return_index=True, return_counts=True
    )
    kinds = joined[first].T.tocsr()
    block = max(1, _BLOCK_CELLS // len(first))
    sums = [
        kinds @ rng.poisson(alike[:, None], (len(first), min(block, DRAWS - start))).astype(float)
        for start in range(0, DRAWS, block)
    ]
    edges = np.cumsum([each.shape[1] for each in tallies])[:-1]
    return np.split(np.concatenate(sums, axis=1).T, edges, axis=1)


def tallies_of(answers: Answers, costs: np.ndarray | None) -> list[sparse.csr_array]:
    """Each specimen's TP, FP and FN by class, and its summed LCSE costs."""
    specimens, classes, right = answers.specimens, len(answers.classes), answers.right
    nowhere = np.zeros_like(specimens)
    return [
        _tally(specimens, answers.truth, classes, right),
        _tally(specimens, answers.predicted, classes, ~right),
        _tally(specimens, answers.truth, classes, ~right),
        _tally(specimens, nowhere, 1, nowhere if costs is None else costs),
    ]


@dataclass(frozen=True)
class PseudoSpecimen:
    """Each draw's extra specimen: (draws, 1) images, and these by true and by mistaken class."""

    images: np.ndarray
    truth: np.ndarray
    mistaken_for: np.ndarray

    @classmethod
    def draw(cls, answers: Answers, rng: np.random.Generator) -> "PseudoSpecimen":
        size = _typical_size(np.bincount(answers.specimens))
        images = size * rng.standard_exponential((DRAWS, 1))
        labels = rng.choice(np.unique(answers.truth), (2, DRAWS, 1))
        return cls(images, *(images * (labels == np.arange(len(answers.classes)))))


@dataclass(frozen=True)
class Draws:
    """(draws, ...) values of a score: as resampled, and with the pseudo-specimen."""

    plain: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of_mean(cls, total: np.ndarray, items: np.ndarray, extra: PseudoSpecimen) -> "Draws":
        """The mean of values from 0 to 1, from their (draws,) sums and numbers."""
        images = extra.images[:, 0]
        low, high = total / (items + images), (total + images) / (items + images)
        return cls(confusion.ratio(total, items), low, high)

    def __sub__(self, other: "Draws") -> "Draws":
        return Draws(self.plain - other.plain, self.low - other.high, self.high - other.low)

    def around(self, estimate: np.ndarray | float, least: float = 0) -> np.ndarray:
        """(..., 2) bounds. They are moved to the estimate, since resampling biases macro scores."""
        shift = estimate - np.median(self.plain, axis=0)
        low = np.minimum(np.quantile(self.low, TAIL, axis=0) + shift, estimate)
        high = np.maximum(np.quantile(self.high, 1 - TAIL, axis=0) + shift, estimate)
        return np.clip(np.stack([low, high], axis=-1), least, 1)


def score_draws(
    sums: list[np.ndarray], extra: PseudoSpecimen, named: np.ndarray | bool = False
) -> dict[str, Draws]:
    """The headline scores, LCSE and each class's `f1`, from the resampled `tallies_of`."""
    tp, fp, fn, cost = sums
    counts = ConfusionCounts.from_errors(tp, fp, fn)
    worse = ConfusionCounts.from_errors(tp, fp + extra.mistaken_for, fn + extra.truth)
    better = ConfusionCounts.from_errors(tp + extra.truth, fp, fn)
    plain, low, high = (confusion.headline(each, named) for each in (counts, worse, better))
    draws = {name: Draws(plain[name], low[name], high[name]) for name in plain}
    draws["lcse"] = Draws.of_mean(cost[:, 0], counts.support.sum(axis=1), extra)
    # A class's own score needs the pseudo-specimen to be of that class.
    own = (
        counts,
        ConfusionCounts.from_errors(tp, fp, fn + extra.images),
        ConfusionCounts.from_errors(tp + extra.images, fp, fn),
    )
    draws["f1"] = Draws(*map(confusion.f_beta, own))
    return draws


def share_of(hits: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """A share with its 95% interval, in which images of one unit do not count as independent."""
    if len(hits) == 0:
        return {"hits": 0, "of": 0, "share": None, "interval": [0.0, 1.0]}
    units = np.unique(units, return_inverse=True)[1]
    bounds = share_bounds(np.bincount(units, hits), np.bincount(units), rng)
    return {
        "hits": int(hits.sum()),
        "of": len(hits),
        "share": float(hits.mean()),
        "interval": bounds.tolist(),
    }
