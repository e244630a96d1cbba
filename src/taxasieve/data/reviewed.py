"""What counting, training and export take from an expert's review."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from taxasieve.data.decisions import Decisions, Identity
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath
from taxasieve.data.group_labels import Kind, marks
from taxasieve.data.individuals import answered
from taxasieve.data.items import ITEM_SCHEMA
from taxasieve.data.record import IDENTITY_SCHEMA
from taxasieve.data.results import MANIFEST, ResultsFolder, ResultsManifest, open_results


def open_reviewed(folder: Path) -> ResultsFolder:
    """Open a results folder, or the one inside a training run."""
    folder = folder.resolve()
    inside = folder / "results"
    is_run = not (folder / MANIFEST).exists() and (inside / MANIFEST).exists()
    return open_results(inside if is_run else folder)


def all_decisions(results: ResultsFolder) -> pl.DataFrame:
    """As `current_decisions`, with those about images that the results no longer have."""
    states = Decisions(results.folder).states().filter("decided")
    return states.select(
        "id",
        "label",
        unsure=pl.col("label").is_null(),
        who="who",
        time=pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", time_zone="UTC"),
    )


def current_decisions(results: ResultsFolder) -> pl.DataFrame:
    """One row a decided id: `id`, `label` (null if unsure), `unsure`, `who` and `time`."""
    decisions = all_decisions(results)
    report_set_aside(results)
    if decisions.is_empty() or results.partial:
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


def decided_rows(results: ResultsFolder) -> pl.DataFrame:
    """The result rows of all views of decided ids, with `decision`, `who` and `decided` (when)."""
    decisions = current_decisions(results).rename({"label": "decision", "time": "decided"})
    rows = (
        results.scan().drop("probabilities").filter(pl.col("id").is_in(decisions["id"].implode()))
    )
    return rows.collect(engine="streaming").join(decisions, "id", maintain_order="left")


def reviewed_items(results_folder: StrPath) -> pl.DataFrame:
    """The items that an expert labelled, for training: `ITEM_SCHEMA`, `pixel_hash` and
    `rejected_detection`.

    A detection is rejected where a detector named a target and the expert named no target.
    """
    results = open_reviewed(Path(results_folder))
    targets = results.manifest.classes[:-1] if results.manifest.kind == "detector" else []
    rows = decided_rows(results).filter(~pl.col("unsure"), pl.col("error").is_null())
    return rows.with_columns(label="decision").select(
        *ITEM_SCHEMA,
        "pixel_hash",
        rejected_detection=pl.col("prediction").is_in(targets) & ~pl.col("label").is_in(targets),
    )


def marked_items(results: ResultsFolder, kind: Kind) -> pl.DataFrame:
    """The items with such a mark and no decision, with its `label`: `ITEM_SCHEMA`, `pixel_hash`."""
    found = marks(Decisions(results.folder), kind)
    found = found.join(all_decisions(results), "id", "anti", maintain_order="left")
    rows = (
        results.scan()
        .select(*ITEM_SCHEMA, "pixel_hash")
        .filter(pl.col("error").is_null(), pl.col("id").is_in(found["id"].implode()))
    )
    joined = rows.collect(engine="streaming").join(
        found, "id", suffix="_marked", maintain_order="left"
    )
    same = (pl.col("pixel_hash") == pl.col("pixel_hash_marked")).fill_null(True)
    kept = joined.filter((same & (pl.col("view") == 0)).any().over("id", "label_marked"))
    return kept.with_columns(label="label_marked").select(*ITEM_SCHEMA, "pixel_hash")


def is_results(path: Path) -> bool:
    try:
        ResultsManifest.load(path)
    except TaxasieveError:
        return False
    return True


def identities(results: ResultsFolder, ids: Iterable[str]) -> dict[str, Identity]:
    """What the results hold of the images that these ids name."""
    if (wanted := pl.Series(list(ids), dtype=pl.String)).is_empty():
        return {}
    rows = answered(results).filter(pl.col("id").is_in(wanted.implode()))
    found = rows.select("id", *IDENTITY_SCHEMA).collect(engine="streaming")
    return {name: Identity(*rest) for name, *rest in found.iter_rows()}


def match_decisions(results: ResultsFolder) -> None:
    """Apply only the decisions that were made on the images that their ids name in `results`.

    Call it on the earlier results before they are replaced, which settles what the decisions of
    format version 1 were about, and then on the new ones.
    """
    store = Decisions(results.folder)
    if found := identities(results, store.decided_ids()):
        store.match(found)


def report_set_aside(results: ResultsFolder) -> None:
    if changed := Decisions(results.folder).set_aside():
        log.warning(
            f"{len(changed):,} decision(s) were made on other images than those that now have "
            f"their ids ({listing(changed, 3)}). They are kept but not applied, and apply again if "
            "those images come back. Review the new images afresh."
        )
