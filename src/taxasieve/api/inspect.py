"""Describes a data set, and what is wrong with it, before any training."""

from typing import Any

import numpy as np
import polars as pl

from taxasieve.core.threads import allowed_cores
from taxasieve.evaluation.scores.assessment import ENOUGH_SPECIMENS
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.origins import Table
from taxasieve.store.items import ReadOptions
from taxasieve.store.pooling import SPECIMEN
from taxasieve.training.data import label_checks
from taxasieve.training.data.image_checks import check_images
from taxasieve.training.data.repeated_views.finding import find_repeated_views
from taxasieve.training.data.splits import FEWEST_TO_JUDGE

# The usual split tests on a fifth of the specimens.
_SURE_OF_A_VERDICT = 5 * ENOUGH_SPECIMENS


def inspect(
    data: Table,
    *,
    specimen: str | None = None,
    sample: str | None = None,
    unvalidated: bool = False,
    nested: bool = False,
    threads: int | None = None,
) -> dict[str, Any]:
    """Read every image, and report class sizes, unreadable files, copies and doubtful labels.

    Args:
        data: A folder per taxon, a table, IFCB bins or an EcoTaxa archive.
        specimen: The column, or a regular expression on the path, that names the specimen.
        sample: The column, or a regular expression on the path, that names the sample.
        unvalidated: EcoTaxa: take predicted categories as labels too.
        nested: The innermost folders are the taxa, and those around them their taxonomy.
        threads: Cores to use. Default: all that this process is allowed.

    Returns:
        What the command prints as JSON. `too_small` names the classes that cannot be tested at all,
        and `small` those that may get no verdict. `imbalance` is the size of the largest class over
        that of the smallest. `specimens` includes the repeated views that `train` would find, and
        `specimen_rule` is their pattern.
    """
    options = ReadOptions(specimen, sample, unvalidated=unvalidated, nested=nested)
    dataset = read_dataset(data, options)
    items = check_images(dataset.items, threads := threads or allowed_cores())
    views = find_repeated_views(items.filter(pl.col("error").is_null()), threads)
    readable = views.items
    sizes = label_checks.class_sizes(readable)
    images = sizes["images"].to_list()
    sides = readable.select(pl.max_horizontal("width", "height")).to_series().to_numpy()
    return {
        "images": items.height,
        "unlabelled": readable["label"].null_count(),
        "specimens": readable.select(SPECIMEN)[:, 0].drop_nulls().n_unique(),
        "specimen_rule": views.rule,
        "samples": dataset.samples.with_columns(
            pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
        ).to_dicts(),
        "classes": sizes.to_dicts(),
        "imbalance": images[0] / images[-1] if images else None,
        "median_side": float(np.median(sides)) if len(sides) else None,
        "colour": int(readable["colour"].sum()),
        "too_small": sizes.filter(pl.col("specimens") < FEWEST_TO_JUDGE)["label"].to_list(),
        "small": sizes.filter(
            pl.col("specimens").is_between(FEWEST_TO_JUDGE, _SURE_OF_A_VERDICT - 1)
        )["label"].to_list(),
        "unreadable": items.drop_nulls("error").select("id", "error").to_dicts(),
        "identical": label_checks.identical_images(items).to_dicts(),
        "similar_labels": label_checks.similar_labels(items),
        "warnings": [*dataset.problems, *label_checks.specimen_warnings(items), *views.warnings],
    }
