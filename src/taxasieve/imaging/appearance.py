"""Notices when images look grossly unlike the ones that a model was trained on."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from taxasieve.imaging.preprocessing import MEASURES

# How far beyond the training range a measure must lie, and what that means when low or high.
_CHECKS = {
    "polarity": (0.5, "are dark on a light background", "are light on a dark background"),
    "background": (25.0, "have a darker background", "have a lighter background"),
    "contrast": (25.0, "have less contrast", "have more contrast"),
    "long_side": (0.35, "are much smaller", "are much larger"),
}


def training_ranges(measures: np.ndarray) -> dict[str, tuple[float, float]]:
    """The central 96% of each checked measure."""
    low, high = np.quantile(measures, [0.02, 0.98], axis=0).tolist()
    return {name: (low[i], high[i]) for i, name in enumerate(MEASURES) if name in _CHECKS}


def count_unlike(measures: np.ndarray, ranges: Mapping[str, tuple[float, float]]) -> Counter[str]:
    """How many images differ in each way."""
    unlike: Counter[str] = Counter()
    for name, (margin, below, above) in _CHECKS.items():
        values, (low, high) = measures[:, MEASURES.index(name)], ranges[name]
        unlike[below] = int((values < low - margin).sum())
        unlike[above] = int((values > high + margin).sum())
    return +unlike


def describe_unlike(unlike: Mapping[str, int], images: int) -> str | None:
    """A warning if at least a third of the images differ in one way."""
    ways = [f"{count / images:.0%} {way}" for way, count in unlike.items() if count >= images / 3]
    if not ways:
        return None
    return (
        f"These images look unlike the training images: {', '.join(ways)}. The predictions and "
        "their confidence may be wrong. Train on images from the same instrument, saved in the "
        "same way (for instance, not contrast-stretched or resized on export)."
    )
