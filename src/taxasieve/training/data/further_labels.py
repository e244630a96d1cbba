"""Adds background images, an expert's decisions and changes of class to labelled items.

A review brings three columns, which are null for the other items. `hard` marks the false alarms
that the expert rejected, `added` the images that only the review brought in, and `assumed` the
labels that nobody has validated.
"""

from dataclasses import replace
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.formats.sources import list_units
from taxasieve.store.items import make_items
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import Changes, changed, class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import DECIDED, GROUP
from taxasieve.store.review.reviewed import open_reviewed, reported_labels, rows_with
from taxasieve.training.config import Config
from taxasieve.training.data.label_checks import DROPPED, UNSURE
from taxasieve.training.data.page_labels import page_labels
from taxasieve.training.run.run_folder import split_of

_PLACE = ["path", "member"]


def add_background(
    items: pl.DataFrame, path: Path, config: Config, warnings: list[str]
) -> pl.DataFrame:
    """Append everything under `path`, without labels."""
    options = replace(config.read_options, specimen=None, sample=None, time=None)
    pieces = [unit.read() for unit in list_units([path], options)]
    warnings += [problem for piece in pieces for problem in piece.problems]
    background = pl.concat([make_items({}), *(piece.items for piece in pieces)])
    if background.is_empty():
        raise TaxasieveError(
            f"There are no images in the background {path}. Give ordinary images or bins from the "
            "same instrument."
        )
    background = background.with_columns(
        id="background/" + pl.col("id"),
        label=pl.lit(None, pl.String),
        split=pl.lit(None, pl.String),
        # A folder of loose images may be a heap or a class rather than a sample.
        sample=pl.when(pl.col("reader") != "file").then("sample"),
    )
    if "added" in items:
        # A reviewed background image keeps its id, and so its subset in a previous run's split.
        added = pl.col("added").fill_null(False)
        among = items.filter(added).join(background, _PLACE, "semi", nulls_equal=True)
        items = items.join(among, _PLACE, "anti", nulls_equal=True, maintain_order="left")
        background = _decided(background, among)
    return pl.concat([items, background], how="diagonal")


def _decided(items: pl.DataFrame, reviewed: pl.DataFrame) -> pl.DataFrame:
    """The items, with the `label` and `hard` of those that are among the reviewed."""
    decisions = reviewed.select(*_PLACE, decision="label", rejected="hard", seen="pixel_hash")
    decisions = decisions.unique(_PLACE)
    joined = items.join(decisions, _PLACE, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(
        label=pl.coalesce("decision", "label"),
        hard=pl.coalesce("rejected", "hard") if "hard" in items else pl.col("rejected"),
        # An image that is no longer the one that was decided on is then left out, with a warning.
        pixel_hash=pl.coalesce("seen", "pixel_hash") if "pixel_hash" in items else pl.col("seen"),
    ).drop("decision", "rejected", "seen")


def add_reviews(items: pl.DataFrame, folder: Path, config: Config) -> pl.DataFrame:
    """Correct the labels of reviewed items, and append the reviewed images that are new."""
    labels = reported_labels(results := open_reviewed(folder), apart=True)
    reviewed = page_labels(results, labels, config.detector.targets)
    named_since_a_drop = (pl.col("source") == GROUP) & pl.col("dropped").is_not_null()
    void = labels.filter((DECIDED & pl.col("label").is_null()) | named_since_a_drop)
    if reviewed.is_empty() and void.is_empty() and not class_changes(Decisions(results.folder)):
        raise TaxasieveError(
            f"Nothing has been labelled in {folder}. Run `taxasieve review` on it first."
        )
    items = _without_labels(items, results, void, config)
    # A label that nobody has seen corrects nothing.
    corrected = _decided(items, reviewed.filter(pl.col("assumed").is_null()))
    known = corrected.drop_nulls("label")
    new = reviewed.join(known, _PLACE, "anti", nulls_equal=True, maintain_order="left")
    differing = corrected["label"].ne_missing(items["label"]).sum()
    corrected = corrected.join(new, _PLACE, "anti", nulls_equal=True, maintain_order="left")
    new = new.with_columns(
        id=pl.lit(f"{folder.name}/") + pl.col("id"), split=pl.lit(None, pl.String), added=True
    )
    log.info(f"From {folder}: {new.height:,} further images and {differing:,} corrected labels.")
    return pl.concat([corrected, new], how="diagonal")


def _without_labels(
    items: pl.DataFrame, results: ResultsFolder, void: pl.DataFrame, config: Config
) -> pl.DataFrame:
    """Leave out the items that were marked unsure, or put in a class that is now dropped."""
    why = pl.when(pl.col("dropped").is_null()).then(pl.lit(UNSURE)).otherwise(pl.lit(DROPPED))
    places = rows_with(results, void.select("id", why=why)).select(*_PLACE, "why").unique(_PLACE)
    items = items.join(places, _PLACE, "left", nulls_equal=True, maintain_order="left")
    loses = pl.col("why").is_not_null() & pl.col("label").is_not_null()
    if config.previous:
        # Doubts fall on the hard images, so a test without them would flatter the new run.
        tested = split_of(Path(config.previous)).filter(split="test")["id"].implode()
        loses &= (pl.col("why") == DROPPED) | ~pl.col("id").is_in(tested)
    return items.with_columns(
        label=pl.when(~loses).then("label"), error=pl.coalesce("error", pl.when(loses).then("why"))
    ).drop("why")


def relabel(items: pl.DataFrame, changes: Changes, ids: Changes | None = None) -> pl.DataFrame:
    """Change classes, and then single `ids`. An image whose class is dropped gets an `error`."""
    new = changed(pl.col("label"), changes)
    if ids:
        new = pl.col("id").replace_strict(dict(ids), default=new, return_dtype=pl.String)
    dropped = pl.when(new.is_null(), pl.col("label").is_not_null()).then(pl.lit(DROPPED))
    return items.with_columns(label=new, error=pl.coalesce(dropped, "error"))
