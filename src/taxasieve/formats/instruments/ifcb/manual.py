"""Manual annotations: one MATLAB file a bin, named after it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.formats.instruments.ifcb.bins import roi_number
from taxasieve.store.items import Dataset


def with_labels(found: Dataset, path: Path, unvalidated: bool) -> Dataset:
    """A bin with the labels of its annotation file, or with a problem if that cannot be read.

    Images that nobody touched sit in the file's default class, so that class is no label, nor is
    the automatic class. With `unvalidated`, both are.
    """
    from scipy.io import loadmat  # Slow to import, and prediction never needs it.

    try:
        stored = loadmat(path)
        rows = np.asarray(stored["classlist"], float)
        manual = _names(stored["class2use_manual"])
        labels = _look_up(rows[:, 1], manual)
        if not unvalidated:
            default = (_names(stored.get("default_class_original", [])) or manual)[0]
            labels = [None if label == default else label for label in labels]
        elif rows.shape[1] > 2:
            automatic = _look_up(rows[:, 2], _names(stored.get("class2use_auto", [])) or manual)
            labels = [first or second for first, second in zip(labels, automatic, strict=True)]
        numbers = pl.Series(rows[:, 0]).cast(pl.UInt32)
    except Exception as error:  # A damaged file can fail anywhere in SciPy, with any type.
        problem = (
            f"{path} is not a readable annotation file ({error}). Its bin has no labels. "
            "It must be saved in MATLAB format 7 or older, with classlist and class2use_manual."
        )
        return replace(found, problems=(*found.problems, problem))
    table = pl.DataFrame({"roi": numbers, "label": pl.Series(labels, dtype=pl.String)})
    rois, names = table.drop_nulls().unique("roi", keep="last")
    label = roi_number(pl.col("id")).replace_strict(
        rois, names, default=None, return_dtype=pl.String
    )
    return replace(found, items=found.items.with_columns(label=label))


def _names(cells: object) -> list[str]:
    return ["".join(np.ravel(cell)).strip() for cell in np.ravel(np.asarray(cells))]


def _look_up(numbers: np.ndarray, names: list[str]) -> list[str | None]:
    """Class numbers count from 1, and NaN is no class."""
    if (numbers > len(names)).any():
        raise ValueError(f"it uses class {np.nanmax(numbers):.0f} but names only {len(names)}")
    return [names[int(number) - 1] or None if number >= 1 else None for number in numbers]
