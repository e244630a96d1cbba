"""What counting, training and export take from an expert's review."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.items import ITEM_SCHEMA
from taxasieve.stores.decisions import Decisions
from taxasieve.stores.results import MANIFEST, Results, open_results
from taxasieve.workflows.audits import MIN_CHECKS, AuditProgress, AuditResult
from taxasieve.workflows.individuals import INDIVIDUAL, answered


def open_reviewed(folder: Path) -> Results:
    """Open a results folder, or the one inside a training run."""
    inside = folder / "results"
    is_run = not (folder / MANIFEST).exists() and (inside / MANIFEST).exists()
    return open_results(inside if is_run else folder)


def audits_of(results: Results) -> list[AuditProgress]:
    store = Decisions(results.folder)
    return [AuditProgress(store, audit) for audit in store.audits()]


def _decisions(results: Results) -> pl.DataFrame:
    states = Decisions(results.folder).states().filter("decided")
    return states.select(
        "id",
        "label",
        unsure=pl.col("label").is_null(),
        who="who",
        time=pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", time_zone="UTC"),
    )


def current_decisions(results: Results) -> pl.DataFrame:
    """One row a decided id: `id`, `label` (null if unsure), `unsure`, `who`, `time`, `audited`."""
    decisions = _decisions(results)
    if decisions.is_empty():
        return decisions.with_columns(audited=pl.col("unsure"))
    drawn = [name for audit in audits_of(results) for name in audit.checks["id"]]
    present = (
        answered(results)
        .filter(pl.col("id").is_in(decisions["id"].implode()))
        .select("id", audited=pl.col("id").is_in(drawn).any().over(INDIVIDUAL))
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


def audit_estimates(results: Results, groups: Mapping[str, str] | None = None) -> list[AuditResult]:
    """The counts of every audit that can give any, by label or by `groups[label]`."""
    audits = audits_of(results)
    if not audits:
        return []
    sizes = _sample_sizes(results)
    labelled = _decisions(results).drop_nulls("label").select("id", decision="label")
    confirmed = (
        answered(results)
        .join(labelled.lazy(), "id")
        .group_by(individual=INDIVIDUAL)
        .agg(pl.col("sample", "decision").first())
        .sort("decision")
        .collect(engine="streaming")
    )
    estimates = []
    for audit in audits:
        name = audit.audit.name
        if problem := audit.problem(sizes):
            log.warning(problem)
        elif not audit.usable:
            log.warning(
                f"The audit '{name}' is not used yet: it has {audit.checks.height} checks "
                f"in a row, and needs {min(MIN_CHECKS, audit.draws.height)}."
            )
        else:
            inside = confirmed.filter(pl.col("sample").is_in(list(audit.samples)))
            estimates.append(audit.result(inside["decision"], groups))
    return estimates


def _sample_sizes(results: Results) -> dict[str, int]:
    specimen = pl.col("specimen")
    groups = answered(results).group_by("sample", "specimen").len()
    sizes = groups.group_by("sample").agg(
        pl.when(specimen.is_null()).then("len").otherwise(1).sum()
    )
    return dict(sizes.collect(engine="streaming").iter_rows())
