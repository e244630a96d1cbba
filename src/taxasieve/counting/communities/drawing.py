"""Joint draws of a piece's true counts, in which the number of taxa is right too.

A count's limits must hold if that one taxon is present, so draws that follow them put an individual
or two into most absent taxa. Here the `Beliefs` say which taxa are present, and how many there are
of the rare ones. In every other draw, the common ones share the rest as in the estimator's own.
"""

import numpy as np
from scipy.special import ndtr

from taxasieve.counting.communities.beliefs import (
    GATHERED,
    GRID,
    NEW,
    RIGHT,
    WRONG,
    Beliefs,
    outcomes,
)
from taxasieve.counting.estimators.interface import Draw

# Kinds that nobody has named get so many columns.
KINDS = 20
# Their number grows as in Ewens's formula, whose parameter is log-normal with this median and
# spread.
_DIVERSITY, _DIVERSITY_SPREAD = 1.3, 0.8
# Individuals of one name are drawn together if their log odds of a mistake lie between two of
# these.
_BANDS = np.array([-6, -4, -2.5, -1, 0.5])
# The correlation between the factors of two names, and between the absences of two labels.
_TOGETHER, _ABSENT_TOGETHER = 0.3, 0.3
# The strays of one name are mostly of one taxon. Their shares are Dirichlet, with this weight.
_ALIKE_STRAYS = 2.0
# A taxon is common from this count.
_COMMON = 8


def draw_community(
    beliefs: Beliefs, estimator: Draw, estimated: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """(n, labels + `KINDS`) whole numbers, each row of which adds up to the piece's size.

    The `estimator` draws the undecided individuals of the labels that are marked as `estimated`.
    """
    drawn = _thinned(_draw_undecided(beliefs, n, rng), beliefs, rng)
    named, unnamed = drawn[:, :-1], drawn[:, -1]
    if len(common := np.flatnonzero(estimated & (np.median(named, axis=0) >= _COMMON))) > 1:
        some = np.ix_(np.arange(0, n, 2), common)
        own, present = named[some], named[some] > 0
        wanted = estimator(len(own), rng)[:, common]
        shares = (wanted - 1).clip(0) * present + 1e-6 * own
        named[some] = present + _shared_out((own - present).sum(1), shares, rng)
    diversity = _DIVERSITY * rng.lognormal(0, _DIVERSITY_SPREAD, (n, 1))
    left = np.cumprod(rng.beta(diversity, 1, (n, KINDS - 1)), axis=1)
    kinds = rng.multinomial(unnamed, -np.diff(left, prepend=1, append=0))
    return np.c_[named + beliefs.validated[:-1], -np.sort(-kinds)]


def _levels(n: int, columns: int, together: float, rng: np.random.Generator) -> np.ndarray:
    """(n, columns) uniform numbers. Those of one draw tend to be high or low together."""
    shared, own = rng.standard_normal((n, 1)), rng.standard_normal((n, columns))
    return np.asarray(ndtr(together**0.5 * shared + (1 - together) ** 0.5 * own))


def _on_grid(posterior: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The places at these levels of the first factor, and of the second given the first."""
    running = posterior.reshape(GRID).cumsum(1)
    rows = np.searchsorted(running[:, -1].cumsum()[:-1], first)
    return np.asarray(
        rows * GRID[1] + (running[rows, :-1] < running[rows, -1:] * second[:, None]).sum(1)
    )


def _thinned(drawn: np.ndarray, beliefs: Beliefs, rng: np.random.Generator) -> np.ndarray:
    """Make each label absent as often as is believed. Its individuals go to their look-alikes."""
    is_absent = drawn == 0
    more = (beliefs.all_wrong * beliefs.no_strays - is_absent.mean(0)) / (
        1 - is_absent.mean(0) + 1e-9
    )
    leaving = (_levels(len(drawn), len(more), _ABSENT_TOGETHER, rng) < more) & ~is_absent
    homes = (~is_absent | (beliefs.validated > 0)) & ~leaving
    alike = beliefs.chances.T @ beliefs.chances + 1e-12
    for label in np.flatnonzero(leaving.any(0)):
        some = np.flatnonzero(leaving[:, label] & homes.any(1))
        drawn[some] += _shared_out(drawn[some, label], homes[some] * alike[label], rng)
        drawn[some, label] = 0
    return drawn


def _draw_undecided(beliefs: Beliefs, n: int, rng: np.random.Generator) -> np.ndarray:
    odds, names = beliefs.odds, np.unique(beliefs.odds.name)
    drawn = np.zeros((n, len(beliefs.validated)), np.int64)
    shapes = GATHERED + beliefs.validated + np.bincount(odds.name, minlength=drawn.shape[1])
    favoured = rng.gamma(shapes, 1 / shapes, drawn.shape) + 1e-12
    closed = rng.random(n) >= beliefs.open
    bands = np.searchsorted(_BANDS, np.log(odds.wrong + odds.new + 1e-30))
    for name, *levels in zip(
        names, *(_levels(n, len(names), _TOGETHER, rng).T for _ in GRID), strict=True
    ):
        own, factors = np.flatnonzero(odds.name == name), _on_grid(beliefs.factors[name], *levels)
        each, fates = outcomes(odds.wrong[own], odds.new[own]), np.zeros((n, 3), np.int64)
        for band in np.unique(bands[own]):
            chances = each[:, (alike := bands[own] == band)].mean(1, dtype=float).T.clip(0)
            fates += rng.multinomial(alike.sum(), (chances / chances.sum(1)[:, None])[factors])
        drawn[:, name] += fates[:, RIGHT] + closed * fates[:, NEW]
        fates[closed, NEW] = 0
        instead = (each[WRONG] @ beliefs.factors[name] + 1e-12) @ odds.instead[own]
        for fate, weights in ((WRONG, instead), (NEW, beliefs.kinds[name])):
            if len(some := np.flatnonzero(fates[:, fate])):
                shares = _ALIKE_STRAYS * weights / weights.sum()
                chances = (
                    rng.gamma(shares, size=(len(some), len(shares))) + 1e-9 * shares
                ) * favoured[some]
                drawn[some] += rng.multinomial(fates[some, fate], chances / chances.sum(1)[:, None])
    return drawn


def _shared_out(totals: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers in proportion to each row's weights. Systematic rounding keeps each mean."""
    running = weights.cumsum(1)
    running = totals[:, None] * running / np.maximum(running[:, -1:], 1e-300)
    edges = np.minimum(np.floor(running + rng.random((len(totals), 1))), totals[:, None])
    return np.diff(edges, prepend=0).astype(np.int64)
