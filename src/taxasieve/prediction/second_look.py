"""A slower network looks at doubtful individuals, image by image, until it is sure of each."""

from collections.abc import Callable

import numpy as np
import polars as pl

from taxasieve.prediction.model_folder import SecondLook
from taxasieve.store.pooling import INDIVIDUAL, mean_scores, numbered

# A specimen with more images is taken in parts, since a part's images are all in memory at once.
_MOST_IMAGES = 128


def lead_of(scores: np.ndarray) -> np.ndarray:
    """How far each row's highest score is ahead of the next."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return first - second


def dissent_of(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How far each row's highest score is ahead of that of its class in `classes`."""
    return scores.max(1) - scores[np.arange(len(scores)), classes]


def seen_together(items: pl.DataFrame) -> np.ndarray:
    """One number for the images of each individual: from 0, in the order of their first images."""
    table = items.select("id", who=INDIVIDUAL).with_row_index("row")
    table = table.with_columns(pl.col("row").min().over("id", "who"))
    table = table.with_columns(part=(pl.col("row").rank("dense").over("who") - 1) // _MOST_IMAGES)
    return numbered(table.select(pl.col("row").min().over("who", "part")).to_series())


def whole_individuals(items: pl.DataFrame, size: int) -> list[np.ndarray]:
    """The positions of the items, in batches of about `size` that keep what is `seen_together`."""
    together = seen_together(items)
    order = np.argsort(together, kind="stable")
    starts = np.unique(together[order].searchsorted(together[order[::size]]))
    return np.split(order, starts)[1:]


def look_again(
    scores: np.ndarray,
    together: np.ndarray,
    second: Callable[[np.ndarray], np.ndarray],
    look: SecondLook,
) -> np.ndarray:
    """The `scores` with the evidence of the `second` network, which takes positions, weighed in.

    `together` is as from `seen_together`. The images of a specimen that are left once it is sure
    take the mean of what the second network found in the others, unless they may show another
    animal. Those are seen too, so that a wrong rule for specimens can still be noticed.
    """
    sizes, own = np.bincount(together), mean_scores(together, scores)
    # The clearest image of each comes first. Unlike the files' order, that is the same anywhere.
    order, starts = np.lexsort((-lead_of(scores), together)), np.cumsum(sizes) - sizes
    doubted = lead_of(own) < np.where(sizes > 1, look.specimen_lead, look.lead)
    seen, sums = np.zeros(len(sizes), np.float32), np.zeros_like(own)
    found, looked = scores.copy(), np.zeros(len(scores), bool)
    while len(still := np.flatnonzero(doubted)):
        chosen = order[starts[still] + seen[still].astype(int)]
        found[chosen], looked[chosen] = second(chosen), True
        sums[still] += found[chosen]
        seen[still] += 1
        pooled = own[still] + look.weight * (sums[still] / seen[still, None] - own[still])
        # The mean of the images seen so far strays ever less from the mean of them all.
        straying = np.sqrt(np.maximum(sizes[still] / seen[still] - 1, 0) / sizes[still])
        doubted[still] = lead_of(pooled) < (look.sure_lead or 0) * straying
    left = np.flatnonzero(~looked & (seen > 0)[together])
    means = sums / seen.clip(1)[:, None]
    found[left] = means[together[left]]
    answers = (own + look.weight * (means - own)).argmax(1)[together[left]]
    if len(strangers := left[dissent_of(scores[left], answers) > look.dissent]):
        found[strangers] = second(strangers)
    return scores + np.float32(look.weight) * (found - scores)
