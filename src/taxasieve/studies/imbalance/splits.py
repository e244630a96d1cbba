"""The several splits of one data set that a study trains on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.sources import read_dataset
from taxasieve.studies.runner import seeded
from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import choose_subsets, grouping

Scheme = Literal["repeated", "folds", "given"]


@dataclass(frozen=True)
class Splits:
    """`subsets` has one array a split, with an entry for each of `items`."""

    items: pl.DataFrame
    subsets: list[np.ndarray]
    description: str
    left_out: int
    warnings: list[str]

    def overlap(self, subset: int) -> float:
        """The size of `subset` over that of the training subset."""
        sizes = np.bincount(np.concatenate(self.subsets), minlength=subset + 1)
        return float(sizes[subset] / sizes[TRAIN])


def make_splits(items: pl.DataFrame, config: Config, scheme: Scheme, count: int) -> Splits:
    splits = (
        _given(items, config, count) if scheme == "given" else _drawn(items, config, scheme, count)
    )
    for subsets in splits.subsets:
        classes = splits.items["label"].filter(subsets == TRAIN).n_unique()
        if classes < 2 or not ((subsets == VAL).any() and (subsets == TEST).any()):
            raise TaxasieveError(
                "A study needs two classes to train on, and validation and test images, in every "
                "split. Label more specimens, ask for fewer folds, or raise split.test."
            )
    return splits


def _drawn(items: pl.DataFrame, config: Config, scheme: Scheme, count: int) -> Splits:
    """New splits. Images marked `test` are left out, so that they can judge the chosen method."""
    specimens = grouping(items).specimens
    reserved = np.isin(specimens, specimens[items["split"].eq_missing("test").to_numpy()])
    if reserved.all():
        raise TaxasieveError(
            "Every specimen has test images, and a study leaves those out. Remove the split column."
        )
    kept = items.filter(~reserved).with_columns(split=pl.lit(None, pl.String))
    if scheme == "folds":
        subsets = grouping(kept).folds(count, config.split.val, config.seed)
        description = f"{count} folds, each specimen whole and tested once."
    else:
        drawn = [choose_subsets(kept, seeded(config, index)) for index in range(count)]
        subsets = [each.subsets for each in drawn]
        description = f"{count} random splits. {drawn[0].kind}"
    return Splits(kept, subsets, description, int(reserved.sum()), [])


def _given(items: pl.DataFrame, config: Config, count: int) -> Splits:
    too_few_columns = TaxasieveError(
        f"--scheme given needs the different columns split1 to split{count} in {config.data}, "
        "each with train, val or test. Ask for fewer --splits, or leave out --scheme."
    )
    subsets: list[np.ndarray] = []
    warnings = []
    for fold in range(1, count + 1):
        try:
            read = read_dataset(Path(str(config.data)), replace(config.read_options, fold=fold))
        except TaxasieveError as error:
            raise too_few_columns from error
        columns = read.items.select("id", "split").unique("id")
        marked = items.drop("split").join(columns, "id", "left", maintain_order="left")
        if marked["split"].is_null().all():
            raise too_few_columns
        found = choose_subsets(marked, seeded(config, fold - 1))
        if any((found.subsets == earlier).all() for earlier in subsets):
            raise too_few_columns
        subsets.append(found.subsets)
        warnings += [f"Split {fold}: {warning}" for warning in found.warnings]
    return Splits(items, subsets, f"The first {count} splits that came with the data.", 0, warnings)
