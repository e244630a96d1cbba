"""The labels of a folder that was labelled in the review page, as training data."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.store.individuals import individuals
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import numbered
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.image_labels import ANSWERED, BY_A_PERSON, DECIDED
from taxasieve.store.review.reviewed import (
    archived_ids,
    items_with,
    marked_items,
    random_order,
    reported_labels,
    unbroken_run,
)
from taxasieve.training.data.sampling import capped

# More labels of one class that nobody has seen add time, and next to nothing else.
_MOST_ASSUMED = 3000
_FEWEST_TO_TEST = 100


def page_labels(
    results: ResultsFolder, labels: pl.DataFrame, targets: Sequence[str]
) -> pl.DataFrame:
    """The items whose `labels` were given in the page, with `pixel_hash`, `hard` and `assumed`.

    `hard` marks false alarms, including what a search rejected for every one of a detector's
    `targets`. `assumed` marks the labels of images that nobody has seen.
    """
    seen = items_with(results, labels.filter(DECIDED).drop_nulls("label"))
    seen = seen.rename({"rejected_detection": "hard"})
    refused = marked_items(results, "rejected", labels).filter(pl.col("label").is_in(targets))
    refused = refused.filter(pl.col("label").n_unique().over("id") == len(set(targets)))
    refused = refused.unique(["id", "view"], keep="first", maintain_order=True)
    assumed = marked_items(results, "assumed", labels)
    assumed = assumed.join(refused, "id", "anti", maintain_order="left")
    if assumed.height:
        kept = capped(numbered(assumed["label"]), _MOST_ASSUMED, np.random.default_rng(0))
        if len(kept) < assumed.height:
            log.info(f"Of each class's group labels, {_MOST_ASSUMED:,} are used.")
        assumed = assumed[np.sort(kept)]
    pieces = (
        seen,
        refused.with_columns(label=pl.lit(OTHER), hard=True, assumed=True),
        assumed.with_columns(hard=False, assumed=True),
    )
    return pl.concat(pieces, how="diagonal")


def page_dataset(results: ResultsFolder, targets: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The `page_labels` and those that the images came with. Random checks may become the test."""
    labels = reported_labels(results, apart=True)
    came = items_with(results, labels.filter(BY_A_PERSON, ~DECIDED).drop_nulls("label"))
    pieces = page_labels(results, labels, targets), came.drop("rejected_detection")
    items = pl.concat(pieces, how="diagonal")
    if items.is_empty():
        raise TaxasieveError(
            f"Nothing has been labelled in {results.folder}. Run `taxasieve review` on it first."
        )
    every = pl.concat(table["id", "ids"] for table in individuals(results))
    answered = every["id"].is_in(labels.filter(ANSWERED)["id"].implode()).to_numpy()
    shown = ~every["id"].is_in(archived_ids(results).implode()).to_numpy()
    order = random_order(every["id"])
    checks = every["ids"].gather(unbroken_run(order[shown[order]], answered))
    items = items.with_columns(split=pl.lit(None, pl.String))
    # If most labels are random checks, any split of them is fair, and training needs them.
    if len(checks) >= 0.5 * answered.sum() > 0 and not items["assumed"].any():
        return items, []
    picked = "validation images were picked by a person in the review page, not at random"
    if not _FEWEST_TO_TEST <= len(checks) < answered.sum():
        return items, [
            f"The test and {picked}, so the scores may be too high for the rest. Label "
            f"{_FEWEST_TO_TEST} or more Random checks there, and they become the test."
        ]
    tested = pl.col("id").is_in(checks.explode().implode()) & pl.col("assumed").is_null()
    return items.with_columns(split=pl.when(tested).then(pl.lit("test"))), [
        f"The {picked}, so the confidence may be too high for the rest. The test images are the "
        "random checks."
    ]
