"""What a detector does with kinds that it never saw, judged by withholding background labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy.special import betaincinv

from taxasieve.core import progress
from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.pooling import numbered
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TRAIN, UNUSED, VAL
from taxasieve.training.model import TrainedModel

_TURNS, _FEWEST_KINDS, _FEWEST_IMAGES, _MOST_IMAGES = 4, 4, 3, 100
_WORST = 5


def withhold_in_turn(
    images: ImageSet,
    targets: list[str],
    subsets: np.ndarray,
    fit: Callable[[np.ndarray], TrainedModel],
    seed: int,
) -> pl.DataFrame | None:
    """For each background label, the `images` tried and those `accepted` by a head without it.

    `fit` trains a detector on other subsets. Clusters of unlabelled images are not withheld, since
    like images would remain in the neighbouring clusters.
    """
    rng, labels = np.random.default_rng(seed), numbered(images.items["label"])
    usable = np.isin(subsets, (TRAIN, VAL)) & (images.codes(targets) < 0)
    kinds, sizes = np.unique(labels[usable & (labels >= 0)], return_counts=True)
    kinds = rng.permutation(kinds[sizes >= _FEWEST_IMAGES])
    if len(kinds) < _FEWEST_KINDS:
        return None
    tables = []
    with progress.task("Testing on withheld kinds", _TURNS) as advance:
        for turn in range(_TURNS):
            withheld = np.isin(labels, kinds[turn::_TURNS])
            if (usable & ~withheld & (subsets == TRAIN)).any():
                rows = np.flatnonzero(withheld & usable)
                rows = rows[sampling.capped(labels[rows], _MOST_IMAGES, rng)]
                with progress.hidden():
                    accepted = ~fit(np.where(withheld, UNUSED, subsets)).answers(rows).rejected
                tables.append(images.items[rows].select("label", accepted=accepted))
            advance(1)
    table = pl.concat(tables).group_by("label").agg(pl.col("accepted").sum(), images=pl.len())
    return table.sort(pl.col("accepted") / pl.col("images"), "label", descending=[True, False])


def summarise(unseen: pl.DataFrame | None) -> dict[str, Any] | None:
    """Every kind counts the same, since the next new one may be like any of them."""
    if unseen is None:
        return None
    table = unseen.with_columns(share=pl.col("accepted") / pl.col("images"))
    shares = table["share"].to_numpy()
    return {
        "share": float(shares.mean()),
        "interval": _interval(shares, int(table["images"].sum())),
        "kinds": table.height,
        "worst": table.filter(pl.col("accepted") > 0).head(_WORST).to_dicts(),
    }


def _interval(shares: np.ndarray, images: int) -> list[float]:
    """95% for the mean share: Jeffreys's, on as many trials as would scatter like these kinds."""
    mean, variance = shares.mean(), shares.var(ddof=1) / len(shares)
    # Kinds that were all rejected show no scatter, and say no more than their number does.
    trials = min(images, mean * (1 - mean) / variance) if variance else len(shares)
    hits, misses = mean * trials + 0.5, (1 - mean) * trials + 0.5
    low, high = betaincinv(hits, misses, [0.025, 0.975])
    return [float(min(low, mean)), float(max(high, mean))]
