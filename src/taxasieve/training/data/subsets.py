"""Which labelled images are trained on, which validate and which test."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.items import SPLITS
from taxasieve.store.pooling import SPECIMEN, numbered
from taxasieve.training.config import Config
from taxasieve.training.data.splits import (
    FEWEST_TO_JUDGE,
    TEST,
    TRAIN,
    UNUSED,
    VAL,
    SplitUnits,
    link,
    straddling,
)

# A column that marks the images whose `specimen` is a guess, which `predict` cannot repeat.
GUESSED = "guessed"
# A given split stays as it is while no more than this share of its held-out images leak.
_HARMLESS_LEAK = 0.01


def occasions(items: pl.DataFrame) -> pl.Series:
    """An image's sample, or else its day."""
    return items.select(pl.coalesce("sample", pl.col("time").dt.date().cast(pl.String))).to_series()


def grouping(items: pl.DataFrame) -> SplitUnits:
    """What must stay together in any split of the items. Unlabelled background is class 0."""
    together = [numbered(items.select(SPECIMEN)[:, 0]), numbered(items["pixels"])]
    when = numbered(occasions(items))
    samples = link([*together, when]) if when.max() > 0 else None
    return SplitUnits(numbered(items["label"]) + 1, link(together), samples)


@dataclass(frozen=True)
class Subsets:
    """Each item's subset, a sentence on the kind of split, and warnings about it."""

    subsets: np.ndarray
    kind: str
    warnings: list[str]


def require_scored(subsets: np.ndarray) -> None:
    if not np.isin(subsets, (VAL, TEST)).any():
        raise TaxasieveError(
            "There are no test or validation images to score, since a class needs "
            f"{FEWEST_TO_JUDGE} specimens to spare one. Label more images."
        )


def choose_subsets(items: pl.DataFrame, config: Config, earlier: bool = False) -> Subsets:
    """Use the items' `split` where they have one. `earlier` says that it is a previous run's."""
    if not (assumed := flagged(items, "assumed")).any():
        return _of_validated(items, config, earlier)
    if assumed.all():
        raise TaxasieveError(
            "Every label was given to a group, so none can test the model. Confirm some images "
            "of each class in the review page."
        )
    split, subsets = (
        _of_validated(items.filter(~assumed), config, earlier),
        np.full(len(items), UNUSED),
    )
    subsets[~assumed] = split.subsets
    _train_on(assumed, subsets, grouping(items))
    kind = f"{split.kind} {assumed.sum():,} labels that nobody validated were only trained on."
    return Subsets(subsets.astype(np.int8), kind, split.warnings)


def as_predict_names(images: ImageSet, rows: np.ndarray) -> pl.DataFrame:
    """Some items, where the pictures of one object share an id and no specimen is a guess."""
    items = images.items[rows]
    named = pl.when(pl.Series(~flagged(items, GUESSED))).then("specimen")
    return items.with_columns(named, id=pl.Series(images.objects[rows], dtype=pl.String))


def flagged(items: pl.DataFrame, column: str) -> np.ndarray:
    """An optional Boolean column as a mask. It is false where the column or its value is absent."""
    if column not in items:
        return np.zeros(items.height, bool)
    return items[column].fill_null(False).to_numpy()


def _of_new_classes(items: pl.DataFrame, new: np.ndarray, config: Config) -> np.ndarray:
    """Marks the `new` rows whose class has no others. To a detector only a target is a class."""
    labels = items["label"]
    fresh = ~labels.is_in(labels.filter(~new).implode())
    if config.detector.targets:
        fresh &= labels.is_in(config.detector.targets)
    return fresh.fill_null(False).to_numpy()


def _of_validated(items: pl.DataFrame, config: Config, earlier: bool) -> Subsets:
    """Draw a split or, if the items have one, complete it and take out what leaks."""
    groups = grouping(items)
    shares = config.split
    # What an expert picked out for review is no fair test, so it is only trained on, unless its
    # class would then have no test at all.
    added = flagged(items, "added")
    new = items["split"].is_null().to_numpy() if earlier else added
    fresh = _of_new_classes(items, new, config)
    added = added & ~fresh
    if items["split"].null_count() == items.height:
        ordinary = grouping(items.filter(~added)) if added.any() else groups
        subsets = np.full(items.height, UNUSED, np.int8)
        subsets[~added], whole = ordinary.split(shares.test, shares.val, config.seed)
        _train_on(added, subsets, groups)
        return Subsets(subsets, _describe(items, ordinary, whole), [])
    given = items["split"].replace_strict(SPLITS, (TRAIN, VAL, TEST), default=UNUSED)
    subsets = given.fill_null(UNUSED).to_numpy().astype(np.int8)
    blank = subsets == UNUSED
    leaking, warnings = _leaking(groups, subsets), []
    if leaking.any():
        fault = (
            f"The {'previous' if earlier else 'given'} split has "
            f"{straddling(groups.specimens, subsets):,} specimen(s) or set(s) of identical images "
            "on more than one side, which would flatter the scores."
        )
        if not _can_spare(leaking, groups, subsets):
            unsplit = items.with_columns(split=pl.lit(None, pl.String))
            warning = f"{fault} Too little is left without them, so a new split was drawn."
            return replace(_of_validated(unsplit, config, False), warnings=[warning])
        subsets[leaking] = UNUSED
        warnings.append(
            f"{fault} Its test images are kept, and {leaking.sum():,} of the others are not used."
        )
    if flagged(items, GUESSED).any() and not earlier:
        warnings.append(
            "The specimens are a guess, so the given split may still have one animal on both "
            "sides, which would flatter the scores. Name the specimens, or leave the split out."
        )
    unvalidated = not (subsets[groups.labels > 0] == VAL).any()
    for own in (blank & (groups.labels == 0), blank & fresh):
        if own.any():
            rows = grouping(items.filter(own))
            subsets[own] = rows.split(shares.test, shares.val, config.seed)[0]
    _train_on((subsets == UNUSED) & ~leaking, subsets, groups)
    kind = "The split came with the data."
    if earlier:
        kind = "The test images are those of the previous run."
    if len(joining := items["label"].filter(fresh & (subsets == TEST)).unique().sort()):
        kind += f" Images of the new {listing(joining)} join them."
    if unvalidated:
        groups.hold_out(subsets, VAL, shares.val / (1 - shares.test), config.seed)
        kind += " It has no validation images, so some training images were set aside for that."
    return Subsets(subsets, kind, warnings + _faults(items, groups, subsets, earlier))


def _leaking(groups: SplitUnits, subsets: np.ndarray) -> np.ndarray:
    """Marks the other images of test specimens, and the training images of validation ones."""
    used = subsets != UNUSED
    furthest = np.full(groups.specimens.max() + 1, TRAIN)
    np.maximum.at(furthest, groups.specimens[used], subsets[used])
    leaking = used & (subsets < furthest[groups.specimens])
    held = used & ~leaking & (subsets != TRAIN)
    known = held & np.isin(groups.specimens, groups.specimens[leaking])
    # A rare class, such as a detector's target, can leak whole and still be a tiny share of all.
    flattered, sizes = (np.bincount(groups.labels, rows) for rows in (known, held))
    harmful = known.sum() > _HARMLESS_LEAK * held.sum() or (flattered > 1 + 0.1 * sizes).any()
    return np.asarray(leaking & harmful)


def _can_spare(rows: np.ndarray, groups: SplitUnits, subsets: np.ndarray) -> bool:
    """Whether every class, and half of the images, would still be trained on without `rows`."""
    before, after = (groups.labels[(subsets == TRAIN) & kept] for kept in (True, ~rows))
    return bool(2 * len(after) >= len(before) and np.isin(before, after).all())


def _train_on(new: np.ndarray, subsets: np.ndarray, groups: SplitUnits) -> None:
    """Put the `new` rows into training, except those of held-out specimens, which stay unused."""
    held_out = np.isin(groups.specimens, groups.specimens[(subsets == VAL) | (subsets == TEST)])
    subsets[new & ~held_out] = TRAIN


def _describe(items: pl.DataFrame, groups: SplitUnits, whole_samples: bool) -> str:
    if whole_samples:
        held = "samples" if items["sample"].null_count() < items.height else "days"
        return f"Whole {held} were held out for testing, from among the training {held}."
    unit = "specimens" if items["specimen"].null_count() < items.height else "images"
    reason = "No samples or dates are known"
    if groups.samples is not None:
        reason = "Whole samples could not be held out while every class was still trained on"
    return (
        f"Test {unit} were drawn at random within each class. {reason}, so test and training "
        f"{unit} may be neighbours from one sample, and the scores may be lower on new samples."
    )


def _faults(
    items: pl.DataFrame, groups: SplitUnits, subsets: np.ndarray, earlier: bool
) -> list[str]:
    if not (subsets == TRAIN).any():
        raise TaxasieveError("The split has no training rows. Mark some as `train`, or remove it.")
    shared = {
        "specimen(s)": straddling(numbered(items.select(SPECIMEN)[:, 0]), subsets),
        "set(s) of identical images": straddling(numbered(items["pixels"]), subsets),
        "sample(s) or day(s)": straddling(numbered(occasions(items)), subsets),
    }
    warnings = [
        f"The {'previous' if earlier else 'given'} split has {count:,} {what} on more than one "
        "side, which flatters the scores. It is kept as it is."
        for what, count in shared.items()
        if count
    ]
    untrained = items.filter(~np.isin(groups.labels, groups.labels[subsets == TRAIN]))["label"]
    if len(untrained := untrained.drop_nulls().unique().sort()):
        warnings.append(
            f"The split has no training images of {listing(untrained)}: never predicted."
        )
    return warnings
