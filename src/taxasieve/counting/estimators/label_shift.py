"""Corrects a sample's counts for label shift, and says how uncertain that leaves them.

Under label shift the mix of taxa changes, and how each taxon looks does not. An item's posterior is
then its calibrated probabilities, weighted by each class's change in share (Saerens, Latinne and
Decaestecker 2002). `shifts` finds those changes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv, softmax

from taxasieve.counting.estimators.interval import TAIL, Interval, Z
from taxasieve.counting.estimators.reference import Reference
from taxasieve.counting.estimators.shifts import Mix, fit_mix

UNDECIDED = -1
_TINY = 1e-12
# Changes to a class's log rate, over which its upper limit is sought.
_CHANGES = np.linspace(-8, 16, 241)
_ROUGHLY = 2000


@dataclass(frozen=True)
class _Moments:
    """The mean (C) and covariance (C, C) of the undecided items' counts.

    `alarms` (C) is the variance of how many are false alarms, as far as validation leaves that
    open. `reach` (C) is an upper limit for a class that hides among another's errors.
    """

    mean: np.ndarray
    covariance: np.ndarray
    alarms: np.ndarray
    reach: np.ndarray

    def limits(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = groups @ self.mean, ((groups @ self.covariance) * groups).sum(axis=1)
        # A count's skew must not hold up the lower limit where all of it may be false alarms.
        floor = mean - Z * np.sqrt(groups @ self.alarms)
        own_high = _quantile(self.mean, np.diag(self.covariance), 1 - TAIL)
        beyond = (groups * np.maximum(self.reach - own_high, 0)).max(axis=1)
        low, high = _quantile(mean, variance, TAIL), _quantile(mean, variance, 1 - TAIL)
        return np.minimum(low, floor), high + beyond


@dataclass(frozen=True)
class SampleCounts:
    """The corrected counts of one sample."""

    # (C) the items that a person decided, and the number of the others.
    decided: np.ndarray
    undecided: int
    # (C) the estimate, and (N, C) each item's class probabilities.
    estimate: np.ndarray
    posteriors: np.ndarray
    moments: tuple[_Moments, ...] = ()

    def interval(self, groups: np.ndarray | None = None) -> Interval:
        """For each class, or for each row of `groups` (G, C; 1 where a class is in the group)."""
        groups = np.eye(len(self.decided)) if groups is None else groups
        estimate, known = groups @ self.estimate, groups @ self.decided
        if not self.moments:
            return Interval(estimate, known, known)
        lows, highs = zip(*(each.limits(groups) for each in self.moments), strict=True)
        low = known + np.clip(np.min(lows, axis=0).round(), 0, self.undecided)
        high = known + np.clip(np.max(highs, axis=0).round(), 0, self.undecided)
        return Interval(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


def correct_counts(
    reference: Reference,
    scores: np.ndarray,
    predicted: np.ndarray,
    decisions: np.ndarray | None = None,
) -> SampleCounts:
    """Correct one sample from its model scores (N, C) and predicted class numbers (N).

    `decisions` (N) holds a person's class number, or `UNDECIDED`. Hand-picked decisions are no
    random sample, so the rest is estimated twice: as `remainder` does, and afresh with the
    decisions held fixed. The interval spans both, and the estimate is midway.
    """
    decisions = np.full(len(scores), UNDECIDED) if decisions is None else decisions
    rest = decisions == UNDECIDED
    decided = np.bincount(decisions[~rest], minlength=scores.shape[1]).astype(float)
    certain = np.eye(scores.shape[1], dtype=np.float32)[decisions[~rest]]
    if not rest.any():
        return SampleCounts(decided, 0, decided, certain)
    probabilities = reference.calibrate(scores)
    mix = fit_mix(probabilities, reference.shares)
    if rest.all():
        moments = [_moments(mix, mix.posteriors, reference)]
    else:
        by_remainder = _remainder(mix, predicted, decisions, reference)
        probabilities[~rest] = certain
        mix = fit_mix(probabilities, reference.shares)
        moments = [by_remainder, _moments(mix, mix.posteriors[rest], reference)]
    estimate = decided + np.mean([each.mean for each in moments], axis=0)
    return SampleCounts(decided, int(rest.sum()), estimate, mix.posteriors, tuple(moments))


def rough_counts(reference: Reference, scores: np.ndarray) -> np.ndarray:
    """The estimate of `correct_counts` for a sample without decisions, from some of its items."""
    some = scores[:: -(-len(scores) // _ROUGHLY)]
    mix = fit_mix(reference.calibrate(some), reference.shares)
    return mix.posteriors.sum(axis=0, dtype=float) * len(scores) / len(some)


def remainder(posteriors: np.ndarray, predicted: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """The rest of each predicted class holds what all of it should, less what was found in it.

    This is right where a person picked by eye, say only the mistakes, or only the clear cases.
    """
    rest, classes = decisions == UNDECIDED, posteriors.shape[1]
    mean = np.zeros(classes)
    for stratum in (predicted == number for number in np.unique(predicted[rest])):
        found = np.bincount(decisions[stratum & ~rest], minlength=classes)
        left = np.maximum(posteriors[stratum].sum(axis=0, dtype=float) - found, 0)
        mean += left * (np.count_nonzero(stratum & rest) / left.sum())
    return mean


def _remainder(
    mix: Mix, predicted: np.ndarray, decisions: np.ndarray, reference: Reference
) -> _Moments:
    """The undecided items as `remainder` counts them, with the doubt of their whole classes."""
    unfinished = np.isin(predicted, predicted[decisions == UNDECIDED])
    mean = remainder(mix.posteriors, predicted, decisions)
    whole = _moments(mix, mix.posteriors[unfinished], reference)
    return replace(whole, mean=mean, reach=whole.reach - whole.mean + mean)


def _moments(mix: Mix, posteriors: np.ndarray, reference: Reference) -> _Moments:
    """Sum some items' posteriors q. The covariance of their true counts is A V + A E A'.

    V = sum_i diag(q_i) - q_i q_i' is chance given the mix. A = I + V Cov(t) adds the doubt about
    the mix. E = sum_j N_j^2 Cov(q | j) / v_j is the error of knowing class j from v_j examples.
    """
    support = reference.support
    overlap = (posteriors.T @ posteriors).astype(float)
    counts = overlap.sum(axis=1)
    chance = np.diag(counts) - overlap
    gain = np.eye(len(counts)) + chance @ mix.covariance
    leverage = posteriors @ (counts / support).astype(np.float32)
    finite = (posteriors.T * leverage) @ posteriors - (overlap / support) @ overlap
    learnt = reference.power**2 * gain @ finite @ gain.T
    # Even a confident model can err in a way that v examples did not show: a class may lose about
    # 1 item in v, and up to 3.7 in v (the Poisson limit for none seen) may land in other classes.
    squares = (counts / (support + 1)) ** 2
    lost = np.maximum(squares / 2 - np.diag(learnt), 0)
    gained = (3.7 / Z) ** 2 * (squares.sum() - squares) / max(len(counts) - 1, 1)
    covariance = reference.power**2 * gain @ chance + learnt + np.diag(lost)
    reach = _reach(mix, counts, np.diag(overlap), np.diag(finite))
    return _Moments(counts, covariance, np.maximum(np.diag(learnt), 0) + gained, reach)


def _reach(mix: Mix, counts: np.ndarray, squares: np.ndarray, finite: np.ndarray) -> np.ndarray:
    """Upper limits from each class's own posterior, where the normal approximation is too short.

    That is so for a class that may be absent, or may be hiding among another's errors. Its items
    are taken as a items of posterior b, with a b = sum q and a b^2 = sum q^2. Multiplying its rate
    by r then has the log likelihood a log(1 + b (r - 1)) - rate (r - 1), tempered by E's share.
    """
    total = mix.posteriors.sum(axis=0, dtype=float) + _TINY
    total_squares = np.einsum("ij,ij->j", mix.posteriors, mix.posteriors, dtype=float)
    typical = np.clip(total_squares / total, _TINY, 1)[:, None]
    growth = np.expm1(_CHANGES)
    fit = total[:, None] / typical * np.log1p(typical * growth) - mix.rates[:, None] * growth
    dispersion = 1 + np.maximum(finite, 0) / (squares + _TINY**2)
    # The prior is tilted by the root of the rate, so that it cannot by itself rule a class out.
    prior = mix.log_prior(_CHANGES) + _CHANGES / 2
    posterior = softmax(fit / dispersion[:, None] + prior, axis=1)
    rise = 1 + np.interp(
        _crossing(posterior.cumsum(axis=1), 1 - TAIL), np.arange(len(growth)), growth
    )
    own = np.clip(squares / (counts + _TINY), _TINY, 1)
    raised = own * rise / (1 + own * (rise - 1))
    count = counts / own * raised
    return counts + np.hypot(count - counts, Z * np.sqrt(count * np.maximum(1 - raised, 0)))


def _crossing(cumulative: np.ndarray, level: float) -> np.ndarray:
    """Where along each row of a cumulated grid the level is reached, in fractions of a step."""
    steps = np.arange(cumulative.shape[1]) + 0.5
    return np.array([np.interp(level, row, steps) for row in cumulative])


def _quantile(mean: np.ndarray, variance: np.ndarray, level: float) -> np.ndarray:
    """Of a count, taking the count plus 1 to be gamma distributed: skewed when small, as it is."""
    shifted, variance = mean + 1, np.maximum(variance, _TINY * (mean + 1) ** 2)
    return np.maximum(gammaincinv(shifted**2 / variance, level) * variance / shifted - 1, 0)
