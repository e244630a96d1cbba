"""Adds background images, an expert's decisions and a previous run's split to labelled items.

Decisions bring two columns, which are null for items without one. `hard` marks the false alarms
that the expert rejected, and `added` the images that only the review brought in.
"""

from dataclasses import replace
from pathlib import Path

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import unguard_formulas
from taxasieve.data.items import SPLITS, make_items
from taxasieve.data.reviewed import reviewed_items
from taxasieve.formats.sources import list_units
from taxasieve.training.config import Config
from taxasieve.training.run_folder import file_of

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


def add_reviews(items: pl.DataFrame, results: Path) -> pl.DataFrame:
    """Correct the labels of reviewed items, and append the reviewed images that are new."""
    reviewed = reviewed_items(results).rename({"rejected_detection": "hard"})
    if reviewed.is_empty():
        raise TaxasieveError(
            f"Nothing has been labelled in {results}. Run `taxasieve review` on it first."
        )
    corrected = _decided(items, reviewed)
    new = reviewed.join(items, _PLACE, "anti", nulls_equal=True, maintain_order="left")
    new = new.with_columns(
        id=pl.lit(f"{results.name}/") + pl.col("id"), split=pl.lit(None, pl.String), added=True
    )
    changed = corrected["label"].ne_missing(items["label"]).sum()
    log.info(f"From {results}: {new.height:,} further images and {changed:,} corrected labels.")
    return pl.concat([corrected, new], how="diagonal")


def with_previous_split(items: pl.DataFrame, run: Path) -> pl.DataFrame:
    """Give the items the subsets that they had in an earlier run; new ones get none."""
    if not (table := file_of(run, "split.csv")).is_file():
        raise TaxasieveError(f"{run} is not a training run: it has no split.csv.")
    earlier = unguard_formulas(pl.read_csv(table, infer_schema=False, glob=False))
    earlier = earlier.filter(pl.col("split").is_in(SPLITS)).select("id", "split", was="label")
    lost = earlier.filter(split="test").join(items, "id", "anti")["id"]
    if len(lost):
        raise TaxasieveError(
            f"{len(lost):,} test image(s) of {run} are no longer in the data: {listing(lost, 3)}. "
            "Train on the same data, or leave out --previous."
        )
    items = items.drop("split").join(earlier, "id", "left", maintain_order="left")
    if "hard" in items:
        # Experts look where a model disagrees, so correcting test labels would favour that model.
        frozen = (pl.col("split") == "test") & pl.col("hard").is_not_null()
        if ignored := items.filter(frozen, pl.col("label").ne_missing(pl.col("was"))).height:
            log.warning(
                f"{ignored:,} decision(s) about test images are left out, so that this run and "
                f"{run} are scored against the same labels."
            )
        items = items.with_columns(label=pl.when(frozen).then("was").otherwise("label"))
    return items.drop("was")
