"""What the count correction and the audits both return."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Interval:
    """Estimates with their 95% limits, as arrays of one length."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
