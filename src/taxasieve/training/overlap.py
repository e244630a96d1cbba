"""Images that a trunk was pretrained on. It knows their labels, so they test nothing."""

import numpy as np
import polars as pl

from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import Subsets, grouping

_FEWEST_TO_CALIBRATE = 100
_SOURCE = "are public PlanktonSet or LifeWatch images that the network was pretrained on"


def pretrained_on(items: pl.DataFrame, config: Config) -> np.ndarray:
    """Marks the items that have the very pixels of a pretraining image."""
    distinct = {(each.backbone, each.weights): each for each in config.every_network}
    hashes = [each.trunk().pretraining_hashes() for each in distinct.values()]
    return items["pixel_hash"].is_in(pl.Series(np.concatenate(hashes)).implode()).to_numpy()


def allow_for_pretraining(items: pl.DataFrame, split: Subsets, config: Config) -> Subsets:
    """Calibrate on other images if there are enough, and say what is flattered.

    The test images stay, so that runs on different backbones can be compared.
    """
    seen, subsets, kind = pretrained_on(items, config), split.subsets.copy(), split.kind
    if not seen.any():
        return split
    specimens = grouping(items).specimens
    moved = (subsets == VAL) & np.isin(specimens, specimens[seen])
    if moved.any() and ((subsets == VAL) & ~moved).sum() >= _FEWEST_TO_CALIBRATE:
        subsets[moved] = TRAIN
        kind += f" {moved.sum():,} validation images {_SOURCE}, so they were trained on instead."
    if (learnt := int(seen[subsets == TRAIN].sum())) > 0:
        kind += f" {learnt:,} training images {_SOURCE}, so none of those is used as held out."
    warnings = [
        f"{seen[subsets == subset].sum():,} of the {(subsets == subset).sum():,} {name} images "
        f"{_SOURCE}, so {effect} too high. Use that data set's own split, or another --backbone."
        for subset, name, effect in (
            (TEST, "test", "the scores are"),
            (VAL, "validation", "the confidence is"),
        )
        if seen[subsets == subset].any()
    ]
    return Subsets(subsets, kind, [*split.warnings, *warnings])


def study_warnings(items: pl.DataFrame, config: Config) -> list[str]:
    if not (seen := int(pretrained_on(items, config).sum())):
        return []
    return [
        f"{seen:,} of the {items.height:,} images {_SOURCE}, so the scores are too high and no "
        "class among them is really novel. For a fair study, name another network.backbone in "
        "--config."
    ]
