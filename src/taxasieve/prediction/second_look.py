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


def seen_together(items: pl.DataFrame) -> np.ndarray:
    """One number for the images of each individual: from 0, in the order of their first images."""
    row, part = pl.int_range(pl.len()), pl.int_range(pl.len()).over("who") // _MOST_IMAGES
    table = items.select(who=INDIVIDUAL).with_columns(row=row, part=part)
    return numbered(table.select(pl.col("row").min().over("who", "part")).to_series())


def look_again(
    scores: np.ndarray,
    together: np.ndarray,
    second: Callable[[np.ndarray], np.ndarray],
    look: SecondLook,
) -> np.ndarray:
    """The `scores` with the evidence of the `second` network, which takes positions, weighed in.

    `together` is as from `seen_together`. The images of a specimen that are left once it is sure
    take the mean of what the second network found in the others.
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
    found[left] = sums[together[left]] / seen[together[left], None]
    return scores + np.float32(look.weight) * (found - scores)
