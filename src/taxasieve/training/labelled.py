"""From `DATA` to readable labelled images and their split, with what the user should know."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.items import SPLITS
from taxasieve.data.labels import numbered
from taxasieve.data.pooling import SPECIMEN
from taxasieve.data.taxonomy import Taxonomy
from taxasieve.formats.importance import read_importance
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.taxonomy_table import read_taxonomy
from taxasieve.training import label_checks
from taxasieve.training.config import Config
from taxasieve.training.further_labels import add_background, add_reviews
from taxasieve.training.image_checks import check_images
from taxasieve.training.splits import (
    FEWEST_TO_JUDGE,
    TEST,
    TRAIN,
    UNUSED,
    VAL,
    Grouping,
    link,
    straddling,
)
from taxasieve.training.targets import require_targets

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Labelled:
    """`items` are checked and readable, with unique ids. `left_out` has `id`, `label`, `error`."""

    items: pl.DataFrame
    left_out: pl.DataFrame
    taxonomy: Taxonomy | None
    importance: dict[str, float] | None
    warnings: list[str]


def load_labelled(config: Config, threads: int) -> Labelled:
    """Read and check everything that `config` names. Cheap checks come before reading pixels."""
    if config.data is None:
        raise TaxasieveError("Name the labelled images: a folder per taxon, or a table.")
    dataset = read_dataset(Path(config.data), config.read_options)
    items, warnings = dataset.items, list(dataset.problems)
    for folder in config.reviews:
        items = add_reviews(items, Path(folder))
    items = items.with_columns(
        error=pl.coalesce(
            "error", pl.when(pl.col("label").is_null()).then(pl.lit(label_checks.NO_LABEL))
        )
    )
    labels = _require_classes(items, config)
    taxonomy = read_taxonomy(Path(config.taxonomy)) if config.taxonomy else dataset.taxonomy
    if taxonomy is not None:
        taxonomy.require(config.detector.targets or labels)
    importance = read_importance(Path(config.importance), labels) if config.importance else None
    if config.detector.background:
        items = add_background(items, Path(config.detector.background), config, warnings)
    items = _drop_relabelled_background(check_images(_unique_ids(items), threads))
    readable = items.filter(pl.col("error").is_null())
    _require_classes(readable, config, items)
    left_out = items.filter(pl.col("error").is_not_null()).select("id", "label", "error")
    warnings += label_checks.warnings(items)
    return Labelled(readable, left_out, taxonomy, importance, warnings)


def _require_classes(
    items: pl.DataFrame, config: Config, checked: pl.DataFrame | None = None
) -> list[str]:
    labels = sorted(items["label"].drop_nulls().unique())
    if not labels and checked is not None:
        first = checked.row(0, named=True)
        raise TaxasieveError(
            f"None of the images can be read. The first is {first['path']}: {first['error']}."
        )
    if not labels:
        raise TaxasieveError(
            f"The images in {config.data} have no labels. Put them in one folder per taxon, "
            "or list them in a table with the columns `image` and `label`."
        )
    if len(labels) > MAX_CLASSES:
        raise TaxasieveError(
            f"{config.data} has {len(labels):,} labels, and the limit is {MAX_CLASSES:,}. "
            "Check that its folders, or its label column, name taxa."
        )
    if config.detector.targets or config.detector.background:
        require_targets(config.detector, labels)
    elif len(labels) == 1:
        raise TaxasieveError(
            f"There is only one class with readable images, {listing(labels)}, and a classifier "
            "needs at least two. Add other taxa, or detect this one with --target and --background."
        )
    return labels


def _unique_ids(items: pl.DataFrame) -> pl.DataFrame:
    """Number the repeats of an id. They are pictures of one object, so they are one specimen."""
    repeat = pl.int_range(pl.len()).over("id")
    return items.with_columns(
        id=pl.when(repeat > 0).then(pl.format("{}#{}", "id", repeat + 1)).otherwise("id"),
        specimen=pl.coalesce("specimen", pl.when(pl.col("view").max().over("id") > 0).then("id")),
        view=pl.lit(0, pl.Int32),
    )


def _drop_relabelled_background(items: pl.DataFrame) -> pl.DataFrame:
    """Labelled examples are often picked out of the very images that serve as background."""
    labelled = items.drop_nulls(["label", "pixels"])["pixels"].implode()
    copy = pl.col("label").is_null() & pl.col("pixels").is_in(labelled)
    return items.with_columns(
        error=pl.when(copy).then(pl.lit(label_checks.LABELLED_COPY)).otherwise("error")
    )


def _occasions(items: pl.DataFrame) -> pl.Series:
    """An image's sample, or else its day."""
    return items.select(pl.coalesce("sample", pl.col("time").dt.date().cast(pl.String))).to_series()


def grouping(items: pl.DataFrame) -> Grouping:
    """What must stay together in any split of the items. Unlabelled background is class 0."""
    together = [numbered(items.select(SPECIMEN)[:, 0]), numbered(items["pixels"])]
    occasions = numbered(_occasions(items))
    samples = link([*together, occasions]) if occasions.max() > 0 else None
    return Grouping(numbered(items["label"]) + 1, link(together), samples)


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
    groups = grouping(items)
    shares = config.split
    # What an expert picked out for review is no fair test, so it is only trained on.
    added = np.zeros(items.height, bool)
    if "added" in items and not items["added"].fill_null(False).all():
        added = items["added"].fill_null(False).to_numpy()
    if items["split"].null_count() == items.height:
        ordinary = grouping(items.filter(~added)) if added.any() else groups
        subsets = np.full(items.height, UNUSED, np.int8)
        subsets[~added], whole = ordinary.split(shares.test, shares.val, config.seed)
        _train_on(added, subsets, groups)
        return Subsets(subsets, _describe(items, ordinary, whole), [])
    given = items["split"].replace_strict(SPLITS, (TRAIN, VAL, TEST), default=UNUSED)
    subsets = given.fill_null(UNUSED).to_numpy().astype(np.int8)
    blank = subsets == UNUSED
    background = blank & (groups.labels == 0)
    if background.any():
        subsets[background] = grouping(items.filter(background)).split(
            shares.test, shares.val, config.seed
        )[0]
    _train_on(blank & ~background, subsets, groups)
    kind = (
        "The test images are those of the previous run."
        if earlier
        else "The split came with the data."
    )
    if not (subsets[groups.labels > 0] == VAL).any():
        groups.hold_out(subsets, VAL, shares.val / (1 - shares.test), config.seed)
        kind += " It has no validation images, so some training images were set aside for that."
    return Subsets(subsets, kind, _faults(items, groups, subsets))


def _train_on(new: np.ndarray, subsets: np.ndarray, groups: Grouping) -> None:
    """A new image of a held-out specimen can neither be trained on nor change the test set."""
    held_out = np.isin(groups.specimens, groups.specimens[(subsets == VAL) | (subsets == TEST)])
    subsets[new & ~held_out] = TRAIN


def _describe(items: pl.DataFrame, groups: Grouping, whole_samples: bool) -> str:
    if whole_samples:
        occasions = "samples" if items["sample"].null_count() < items.height else "days"
        return f"Whole {occasions} were held out for testing, from among the training {occasions}."
    unit = "specimens" if items["specimen"].null_count() < items.height else "images"
    reason = "No samples or dates are known"
    if groups.samples is not None:
        reason = "Whole samples could not be held out while every class was still trained on"
    return (
        f"Test {unit} were drawn at random within each class. {reason}, so test and training "
        f"{unit} may be neighbours from one sample, and the scores may be lower on new samples."
    )


def _faults(items: pl.DataFrame, groups: Grouping, subsets: np.ndarray) -> list[str]:
    if not (subsets == TRAIN).any():
        raise TaxasieveError("The split has no training rows. Mark some as `train`, or remove it.")
    shared = {
        "specimen(s)": straddling(numbered(items.select(SPECIMEN)[:, 0]), subsets),
        "set(s) of identical images": straddling(numbered(items["pixels"]), subsets),
        "sample(s) or day(s)": straddling(numbered(_occasions(items)), subsets),
    }
    warnings = [
        f"The given split has {count:,} {what} on more than one side, which flatters the scores. "
        "It is kept as given."
        for what, count in shared.items()
        if count
    ]
    untrained = items.filter(~np.isin(groups.labels, groups.labels[subsets == TRAIN]))["label"]
    if len(untrained := untrained.drop_nulls().unique().sort()):
        warnings.append(
            f"The split has no training images of {listing(untrained)}: never predicted."
        )
    return warnings
