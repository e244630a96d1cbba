"""The folds for cross-fitting and backtests: what each head is fitted on, and scored on.

Test images are in no fold, since the folds' answers set thresholds and choose how to count.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from taxasieve.store.pooling import numbered
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL, SplitUnits
from taxasieve.training.data.subsets import grouping

# What a fold holds out. The first three are backtests, the most demanding first.
TIME, SITES, SAMPLES, SPECIMENS = "time", "sites", "samples", "specimens"
BACKTESTS = (TIME, SITES, SAMPLES)
_CUTS, _FOLDS, _VALIDATION_SHARE = 4, 3, 0.15
# A head that is fitted on less than this share of the images says little about the real model.
_LEAST_SHARE = 0.3
_FEWEST_HELD = 30
# A backtest needs the time, site or sample of this share of the images.
_KNOWN_SHARE = 0.8
# Cross-fitting is not worth its time for less than this share of the training images.
_LEAST_UNKNOWN = 0.02


@dataclass(frozen=True)
class Fold:
    """`subsets` marks held-out images as TEST. A fold in time is fitted on those before `cut`."""

    kind: str
    subsets: np.ndarray
    cut: date | None = None


def plan_folds(
    items: pl.DataFrame, subsets: np.ndarray, seed: int, known: np.ndarray | None = None
) -> list[Fold]:
    """Cross-fitting by specimen, and each backtest that the items' facts allow.

    No fold holds out the `known` images: those that the trunk was trained on, or whose labels
    nobody has validated.
    """
    groups, usable = grouping(items), np.isin(subsets, (TRAIN, VAL))
    unknown = np.full(len(subsets), True)
    if known is not None:
        unknown = ~np.isin(groups.specimens, groups.specimens[known])
    # A review's images may be random checks, which need held-out answers however few they are.
    worth = unknown[subsets == TRAIN].mean() >= _LEAST_UNKNOWN or "hard" in items
    folds = _cross_fitting(groups, subsets, unknown, seed) if worth else []

    def add(kind: str, fit: np.ndarray, held: np.ndarray, cut: date | None = None) -> None:
        held = held & unknown & ~np.isin(groups.specimens, groups.specimens[fit])
        if held.sum() >= _FEWEST_HELD and len(np.unique(groups.labels[fit])) > 1:
            own = np.select([fit, held], [TRAIN, TEST], UNUSED).astype(np.int8)
            SplitUnits(groups.labels, groups.specimens).hold_out(own, VAL, _VALIDATION_SHARE, seed)
            folds.append(Fold(kind, own, cut))

    days = items["time"].dt.date().to_numpy()
    if (timed := usable & ~np.isnat(days)).sum() >= _KNOWN_SHARE * usable.sum():
        for cut in forward_cuts(days[timed]):
            add(TIME, timed & (days < cut), timed & (days >= cut), cut.item())
    for kind, column in ((SITES, "site"), (SAMPLES, "sample")):
        names = numbered(items[column])
        if (named := usable & (names >= 0)).sum() >= _KNOWN_SHARE * usable.sum():
            for held in _dealt(names[named], seed):
                rows = np.zeros(len(named), bool)
                rows[named] = held
                if (named & ~rows).sum() >= _LEAST_SHARE * named.sum():
                    add(kind, named & ~rows, rows)
    return folds


def forward_cuts(days: np.ndarray) -> np.ndarray:
    """Up to four days, each the first of a later period.

    Labelling is often lumpy, so they are spread over both the images and the calendar.
    """
    distinct, sizes = np.unique(days, return_counts=True)
    before = np.cumsum(sizes) - sizes
    allowed = (before >= _LEAST_SHARE * len(days)) & (len(days) - before >= _FEWEST_HELD)
    if not allowed.any():
        return distinct[:0]
    place = before / len(days) + (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    wanted = np.linspace(place[allowed][0], 2, _CUTS, endpoint=False)
    nearest = np.abs(place[allowed] - wanted[:, None]).argmin(1)
    return distinct[allowed][np.unique(nearest)]


def _dealt(groups: np.ndarray, seed: int) -> list[np.ndarray]:
    """Masks that share out whole groups evenly: the largest first, each to the smallest fold."""
    sizes = np.bincount(groups)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold, totals = np.zeros(len(sizes), int), np.zeros(_FOLDS, int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold[group] = totals.argmin()
        totals[fold[group]] += sizes[group]
    return [fold[groups] == number for number in range(_FOLDS)]


def _cross_fitting(
    groups: SplitUnits, subsets: np.ndarray, unknown: np.ndarray, seed: int
) -> list[Fold]:
    """Every training specimen is held out once, unless its class is too small for that."""
    train = np.flatnonzero(subsets == TRAIN)
    specimens = np.unique(groups.specimens[train], return_inverse=True)[1]
    folds = []
    for inner in SplitUnits(groups.labels[train], specimens).folds(_FOLDS, 0, seed):
        own = np.where(subsets == TEST, UNUSED, subsets).astype(np.int8)
        own[train] = np.where(unknown[train], inner, TRAIN)
        if (own == TEST).any():
            folds.append(Fold(SPECIMENS, own))
    return folds
