"""Learns how a specimen's images give one answer, and how many of them a slow network must see."""

from itertools import product

import numpy as np

from taxasieve.store.pooling import MEAN, LearntPooling, mean_scores

_POWERS = (1.0, 0.5, 0.25, 0.05)
_CORRELATIONS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.05, 0.0)
_FEWEST_SPECIMENS, _MOST_SPECIMENS = 30, 5000
# A specimen is sure once its lead is this many standard errors of the images not seen yet.
_STANDARD_ERRORS = 2
_FEWEST_REPEATS = 40


def fit_pooling(
    probabilities: np.ndarray, truth: np.ndarray, specimens: np.ndarray
) -> LearntPooling:
    """The pooling under which these held-out specimens' true classes are most probable.

    `specimens` numbers each image's specimen, and `truth` is -1 for a class that is not there.
    """
    several = np.flatnonzero(np.bincount(specimens[truth >= 0]) > 1)
    if len(several) < _FEWEST_SPECIMENS:
        return MEAN
    kept = np.isin(specimens, several[:: len(several) // _MOST_SPECIMENS + 1]) & (truth >= 0)
    _, first, codes = np.unique(specimens[kept], return_index=True, return_inverse=True)
    probabilities, truth, sizes = probabilities[kept], truth[kept][first], np.bincount(codes)
    most = int(np.quantile(sizes, 0.9, method="higher"))
    means = {
        power: mean_scores(codes, LearntPooling(power=power).terms(probabilities))
        for power in _POWERS
    }

    def surprise(pooling: LearntPooling) -> float:
        pooled = pooling.of_means(means[pooling.power], sizes)
        right = np.log(pooled[np.arange(len(truth)), truth] + 1e-6).sum()
        # One imagined error is added, so that a few flawless specimens prove no certainty.
        return -float(right + np.log(1 + 1e-6 - pooled.max(1)).mean())

    ways = product(_POWERS, _CORRELATIONS)
    return min(
        (LearntPooling(power=a, correlation=b, most_images=most) for a, b in ways), key=surprise
    )


def sure_lead(evidence: np.ndarray, specimens: np.ndarray) -> float | None:
    """From how the lead of a specimen's best class over the next varies between its images.

    None if too few specimens have several images to tell.
    """
    means = mean_scores(specimens, evidence)
    if (repeats := len(evidence) - len(means)) < _FEWEST_REPEATS:
        return None
    rivals = np.argsort(means, axis=1)[specimens, -2:]
    strays = np.diff(np.take_along_axis(evidence - means[specimens], rivals, axis=1))
    return _STANDARD_ERRORS * float(np.sqrt(np.square(strays).sum() / repeats))
