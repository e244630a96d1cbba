"""Limits for a count when a taxon's probabilities may be off in the same direction for all items.

That is what drift does. If the log odds of every item are off by d, the count has the mean
sum(q) and the variance sum(q (1 - q)), where q = sigmoid(logit(p) + d).
"""

import numpy as np
from scipy.special import expit, logit

_Z = 1.96
_EDGE = 1e-7


def count_limits(
    probabilities: np.ndarray, down: np.ndarray | float, up: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The 95% limits of each column's count, if its log odds are off by up to `down` or `up`."""
    odds = logit(np.clip(probabilities, _EDGE, 1 - _EDGE, dtype=np.float32))

    def limit(shift: np.ndarray | float, side: int) -> np.ndarray:
        q = expit(odds + side * np.asarray(shift, np.float32))
        chance = np.sqrt((q * (1 - q)).sum(0, dtype=float))
        return np.clip(np.round(q.sum(0, dtype=float) + side * _Z * chance), 0, len(odds))

    return limit(down, -1), limit(up, 1)
