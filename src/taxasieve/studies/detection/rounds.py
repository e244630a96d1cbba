"""Draws the rounds of a detection study: its targets, its novel classes and its splits."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import numbered
from taxasieve.studies.detection.protocol import Layout, Periods, lay_out, periods
from taxasieve.studies.runner import seeded
from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST, TRAIN
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.recipes import changed

# As in Walker and Orenstein 2021: target and novel classes a round, and the size of a target.
_TARGETS, _NOVEL, _TARGET_IMAGES = 4, 13, (600, 10_000)
_FEWEST_TARGET_IMAGES = 10


@dataclass(frozen=True)
class Round:
    """One set of targets with one seed. Every method is tried on it."""

    config: Config
    novel: list[str]
    layout: Layout


@dataclass(frozen=True)
class StudyPlan:
    """The rounds, and each image's class (a position in `names`) and day, if the dates suffice."""

    rounds: list[Round]
    names: list[str]
    labels: np.ndarray
    days: np.ndarray | None
    split: str
    warnings: list[str]


def draw_rounds(items: pl.DataFrame, config: Config, sets: int, seeds: int) -> StudyPlan:
    """The first set is the configuration's targets, if it has any. The others are random."""
    names = sorted(items["label"].drop_nulls().unique())
    labels = numbered(items["label"])
    sizes = np.bincount(labels[labels >= 0])
    given = np.array([names.index(name) for name in dict.fromkeys(config.detector.targets)], int)
    count = len(given) or int(np.clip(len(names) // 4, 1, _TARGETS))
    if len(names) < count + 1 + (not config.detector.background):
        raise TaxasieveError(
            f"The study needs {count} target(s), a class to withhold as novel and some background, "
            f"and the data has {len(names)} class(es). Label more taxa, or name fewer targets."
        )
    days = items["time"].dt.date().to_numpy()
    when = periods(days)
    splits = [choose_subsets(items, seeded(config, repeat)) for repeat in range(seeds)]
    rounds = []
    for index in range(sets):
        rng = np.random.default_rng([config.seed, index])
        targets = given if len(given) and index == 0 else _targets(names, sizes, count, rng)
        novel = _novel(labels, sizes, targets, when, rng)
        chosen = changed(config, {"detector": {"targets": [names[each] for each in targets]}})
        for repeat, split in enumerate(splits):
            layout = lay_out(
                labels, split.subsets, targets, novel, when, config.detector.target_cap, rng
            )
            _require_images(layout, np.isin(labels, targets))
            rounds.append(Round(seeded(chosen, repeat), [names[each] for each in novel], layout))
    return StudyPlan(
        rounds, names, labels, days if when else None, splits[0].kind, splits[0].warnings
    )


def _targets(
    names: list[str], sizes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """From the classes of the paper's size; if those are few, from the larger half."""
    allowed = (np.array(names) != OTHER) & (sizes >= _FEWEST_TARGET_IMAGES)
    if allowed.sum() < count:
        raise TaxasieveError(
            f"The study draws {count} target(s) from the classes with at least "
            f"{_FEWEST_TARGET_IMAGES} images, and there are {allowed.sum()}. Label more images."
        )
    pool = allowed & (_TARGET_IMAGES[0] <= sizes) & (sizes <= _TARGET_IMAGES[1])
    if pool.sum() < 2 * count:
        pool = allowed & (sizes >= min(np.median(sizes), np.sort(sizes[allowed])[-count]))
    return rng.permutation(np.flatnonzero(pool))[:count]


def _novel(
    labels: np.ndarray,
    sizes: np.ndarray,
    targets: np.ndarray,
    when: Periods | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The classes that the training period lacks, topped up from the smaller half of the others."""
    rest = np.setdiff1d(np.arange(len(sizes)), targets)
    absent = np.setdiff1d(rest, labels[when.early]) if when else rest[:0]
    wanted = int(np.clip(len(rest) // 4, 1, _NOVEL)) - len(absent)
    small = np.setdiff1d(rest[sizes[rest] <= np.median(sizes[rest])], absent)
    return np.r_[absent, rng.permutation(small)[: max(0, wanted)]]


def _require_images(layout: Layout, is_target: np.ndarray) -> None:
    known = ~is_target & ~layout.novel
    for subset, purpose in ((TRAIN, "train"), (TEST, "test")):
        for rows, what in ((is_target, "target"), (known, "background")):
            if not (layout.subsets[rows] == subset).any():
                raise TaxasieveError(
                    f"The split leaves no {what} images to {purpose} on. Label more images, or "
                    "check the `split` and `time` columns and the setting split.test."
                )
