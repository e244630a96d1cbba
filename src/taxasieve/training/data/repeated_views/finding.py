"""Gives a specimen to each image that has none and is one of several views of an animal."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from taxasieve.core import progress
from taxasieve.formats.naming import capture
from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.pooling import SPECIMEN, numbered
from taxasieve.training.data.repeated_views.by_name import find_namings
from taxasieve.training.data.repeated_views.by_order import Order, glance
from taxasieve.training.data.repeated_views.likeness import Likeness
from taxasieve.training.data.subsets import GUESSED, flagged, occasions

_FEWEST_IMAGES = 20
_OFF = "If they all show different animals, set `find_specimens = false` in a --config file."


@dataclass(frozen=True)
class RepeatedViews:
    """`items` have their `specimen` and `GUESSED`. `rule` is the --specimen that was found."""

    items: pl.DataFrame
    rule: str | None
    warnings: list[str]


def find_repeated_views(checked: pl.DataFrame, threads: int) -> RepeatedViews:
    """Find specimens by the names of the readable items and then, for the rest, by their order."""
    items = checked.with_columns(pl.lit(False).alias(GUESSED))
    table = items.with_row_index("row").with_columns(
        pl.col("row").cast(pl.Int64), occasion=occasions(items)
    )
    # Copies are kept together anyway, and say nothing about views.
    table = table.filter(pl.col("specimen").is_null(), pl.col("pixels").is_first_distinct())
    table = table.filter(pl.len().over("label") > 1)
    if table.height < _FEWEST_IMAGES:
        return RepeatedViews(items, None, [])
    table = table.select("row", "id", "label", "sample", "occasion", "reader")
    table = table.with_columns(pl.Series("class", numbered(table["label"].fill_null(""))))
    table = table.sort("class", "occasion", _natural(table["id"]), maintain_order=True)
    classes = np.zeros(items.height, int)
    classes[table["row"].to_numpy()] = table["class"].to_numpy()
    sample = table["row"].to_numpy()[glance(table["class"].to_numpy())]
    with progress.task("Looking for repeated views", 1) as advance, threadpool_limits(1, "blas"):
        likeness = Likeness(ImageSet.of(items), classes, sample, threads)
        found = _by_name(items, table, likeness)
        rest = table.filter(found.items["specimen"].gather(table["row"]).is_null())
        found = _by_order(found, rest, likeness) if rest.height >= _FEWEST_IMAGES else found
        advance(1)
    return found


def _natural(ids: pl.Series) -> pl.Series:
    """A key that puts 9.jpg before 10.jpg, whichever part of a split they were moved to."""
    unsplit = ids.str.replace(r"(?i)(^|/)(train|val|valid|validation|test)/", "${1}")
    padded = unsplit.str.replace_all(r"(\d+)", "0" * 20 + "${1}")
    return padded.str.replace_all(r"0*(\d{20,})", "${1}")


def _by_name(items: pl.DataFrame, table: pl.DataFrame, likeness: Likeness) -> RepeatedViews:
    files = table.filter(reader="file")
    # A detector's background may be named in any other way.
    files = files.drop_nulls("label") if files["label"].count() else files
    if files.height < _FEWEST_IMAGES or not (namings := find_namings(files, likeness)):
        return RepeatedViews(items, None, [])
    finest, naming = namings[0], namings[-1]
    # Images from a review have the specimens that the last model's rule gave them.
    own = items["specimen"].filter(~flagged(items, "added"))
    certain = not own.count() and naming.can_count(finest, likeness)
    names = capture(items["id"], naming.rule, "specimen")
    if not certain and not naming.is_unique:
        names = items["label"].fill_null("") + "/" + names
    new = items["specimen"].is_null() & names.is_not_null()
    items = items.with_columns(
        (new & (not certain)).alias(GUESSED), specimen=pl.coalesce("specimen", names)
    )
    first, second = naming.named.filter(pl.len().over("group") > 1)["id"][:2]
    specimens = items.filter(new).select(SPECIMEN).n_unique()
    found = (
        f"{new.sum():,} images seem to be views of {specimens:,} specimens, such as "
        f"'{first}' and '{second}'. Each specimen is kept on one side of the split"
    )
    advice = (
        f", and the model will count new files by the same rule: --specimen '{naming.rule}'. If "
        "that is not what tells your animals apart, give your own --specimen."
        if certain
        else ". They may also be different animals of one sample, so `count` will take every "
        "image for an animal. If each is indeed one animal, have it counted once: train with "
        f"--specimen '{naming.rule}'."
    )
    if naming.spans_folders:
        advice += " Give `predict` a --sample that covers the folders of all views."
    if finest is not naming:
        advice += f" The pattern '{finest.rule}' would give {len(finest.sizes):,} specimens."
    return RepeatedViews(items, naming.rule if certain else None, [f"{found}{advice} {_OFF}"])


def _by_order(found: RepeatedViews, table: pl.DataFrame, likeness: Likeness) -> RepeatedViews:
    """Tries the order of the names, and then that in which the data lists the images."""
    for ordered in (table, table.sort("class", "occasion", "row")):
        rows, classes = ordered["row", "class"].to_numpy().T
        sequences = ordered.select(pl.struct("class", "occasion").rle_id())[:, 0].to_numpy()
        runs = ordered.with_columns(run=Order(rows, classes, sequences, likeness).runs())
        runs = runs.filter(pl.col("run") >= 0)
        if (several := runs.filter(pl.len().over("run") > 1)).height:
            break
    else:
        return found
    names = runs.select("row", pl.lit(True).alias(GUESSED), specimen=pl.first("id").over("run"))
    items = found.items.with_row_index("row").cast({"row": pl.Int64}).update(names, "row")
    warning = (
        f"Neighbouring images seem to show the same animal, such as '{several['id'][0]}' and "
        f"'{several['id'][1]}', but nothing names the specimens. So {runs.height:,} images are "
        f"split as {runs['run'].n_unique():,} runs of look-alikes, each kept on one side, and "
        "`count` will take every image for an animal. For exact scores and counts, name the "
        f"specimens in a column or in the file names, and give --specimen. {_OFF}"
    )
    return RepeatedViews(items.drop("row"), found.rule, [*found.warnings, warning])
