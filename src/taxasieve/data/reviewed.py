"""What counting, training and export take from an expert's review."""

from pathlib import Path

import polars as pl

from taxasieve.data.decisions import Decisions
from taxasieve.data.errors import listing, log
from taxasieve.data.files import StrPath
from taxasieve.data.individuals import answered
from taxasieve.data.items import ITEM_SCHEMA
from taxasieve.data.results import MANIFEST, Results, open_results


def open_reviewed(folder: Path) -> Results:
    """Open a results folder, or the one inside a training run."""
    inside = folder / "results"
    is_run = not (folder / MANIFEST).exists() and (inside / MANIFEST).exists()
    return open_results(inside if is_run else folder)


def all_decisions(results: Results) -> pl.DataFrame:
    """As `current_decisions`, with those about images that the results no longer have."""
    states = Decisions(results.folder).states().filter("decided")
    return states.select(
        "id",
        "label",
        unsure=pl.col("label").is_null(),
        who="who",
        time=pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", time_zone="UTC"),
    )


def current_decisions(results: Results) -> pl.DataFrame:
    """One row a decided id: `id`, `label` (null if unsure), `unsure`, `who` and `time`."""
    decisions = all_decisions(results)
    if decisions.is_empty():
        return decisions
    present = (
        answered(results)
        .filter(pl.col("id").is_in(decisions["id"].implode()))
        .select("id")
        .collect(engine="streaming")
        .unique("id")
    )
    if present.height < decisions.height:
        lost = decisions.join(present, "id", "anti")["id"]
        log.warning(
            f"{len(lost):,} decisions are about images that are no longer in {results.folder} "
            f"({listing(lost, 2)}). They are kept, and apply again once `predict` covers those ids."
        )
    return decisions.join(present, "id", maintain_order="left")


def decided_rows(results: Results) -> pl.DataFrame:
    """The result rows of all views of decided ids, with `decision`, `who` and `decided` (when)."""
    decisions = current_decisions(results).rename({"label": "decision", "time": "decided"})
    rows = (
        results.scan().drop("probabilities").filter(pl.col("id").is_in(decisions["id"].implode()))
    )
    return rows.collect(engine="streaming").join(decisions, "id", maintain_order="left")


def reviewed_items(results_folder: StrPath) -> pl.DataFrame:
    """The items that an expert labelled, for training: `ITEM_SCHEMA` and `rejected_detection`.

    A detection is rejected where a detector named a target and the expert named no target.
    """
    results = open_reviewed(Path(results_folder))
    targets = results.manifest.classes[:-1] if results.manifest.kind == "detector" else []
    rows = decided_rows(results).filter(~pl.col("unsure"), pl.col("error").is_null())
    return rows.with_columns(label="decision").select(
        *ITEM_SCHEMA,
        rejected_detection=pl.col("prediction").is_in(targets) & ~pl.col("label").is_in(targets),
    )
