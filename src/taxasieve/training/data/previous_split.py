"""Gives items the subsets that they had in an earlier run, across changes of class."""

from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.store.items import SPLITS
from taxasieve.store.review.class_changes import changed
from taxasieve.store.review.reviewed import is_results, open_reviewed
from taxasieve.training.data.label_checks import LOST_LABEL
from taxasieve.training.data.labelled import Labelled
from taxasieve.training.run.run_folder import RESULTS, split_of


def with_previous_split(labelled: Labelled, run: Path) -> pl.DataFrame:
    """The items with the `split` that they had in `run`. It is null for new items."""
    earlier = split_of(run).filter(pl.col("split").is_in(SPLITS)).select("id", "split", was="label")
    items = labelled.items
    earlier = _with_todays_ids(earlier, items, run)
    here = pl.col("id").is_in(items["id"].implode())
    unlabelled = labelled.left_out.filter(pl.col("error").is_in(LOST_LABEL))
    dropped = pl.col("id").is_in(unlabelled["id"].implode())
    class_is_gone = ~here.any().over("was") & here.any()
    if len(lost := earlier.filter(pl.col("split") == "test", ~(here | dropped | class_is_gone))):
        raise TaxasieveError(
            f"{len(lost):,} test image(s) of {run} are no longer in the data: "
            f"{listing(lost['id'], 3)}. Train on the same data, or leave out --previous."
        )
    if len(gone := earlier.filter(class_is_gone)["was"].unique().sort()):
        log.warning(f"The data no longer has any image of {listing(gone)}, which {run} had.")
    earlier = earlier.with_columns(changed(pl.col("was"), labelled.changes))
    items = items.drop("split").join(earlier, "id", "left", maintain_order="left")
    if "assumed" in items:
        # An image whose class was dropped may be back with a group's label, which tests nothing.
        items = items.with_columns(split=pl.when(pl.col("assumed").is_null()).then("split"))
    if "hard" in items:
        # Experts look where a model disagrees, so correcting test labels would favour that model.
        # A move into a class that is new, or out of one that has gone, is no such correction.
        frozen = (pl.col("split") == "test") & pl.col("hard").is_not_null()
        frozen &= pl.col("label").is_in(earlier["was"].implode()) | pl.col("was").is_null()
        frozen &= pl.col("was").is_in(items["label"].implode(), nulls_equal=True)
        if ignored := items.filter(frozen, pl.col("label").ne_missing(pl.col("was"))).height:
            log.warning(
                f"{ignored:,} decision(s) about test images are left out, so that this run and "
                f"{run} are scored against the same labels."
            )
        items = items.with_columns(label=pl.when(frozen).then("was").otherwise("label"))
    return items.drop("was")


def _with_todays_ids(earlier: pl.DataFrame, items: pl.DataFrame, run: Path) -> pl.DataFrame:
    """Update the ids of images that have moved to another class folder, matching their pixels."""
    if (missing := earlier.join(items, "id", "anti")).is_empty() or not is_results(run / RESULTS):
        return earlier
    before = open_reviewed(run).scan().select("id", "pixel_hash").collect()
    copy = pl.int_range(pl.len()).over("pixel_hash")
    old = before.join(missing, "id", "semi", maintain_order="left").with_columns(copy=copy)
    new = items.join(earlier, "id", "anti", maintain_order="left")
    pairs = old.join(new.select("pixel_hash", now="id", copy=copy), ["pixel_hash", "copy"])
    return earlier.with_columns(pl.col("id").replace(dict(pairs["id", "now"].rows())))
