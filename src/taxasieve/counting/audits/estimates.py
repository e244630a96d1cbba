"""The counts that the audits of a results folder give."""

from collections.abc import Mapping

import polars as pl

from taxasieve.counting.audits.progress import MIN_CHECKS, AuditProgress, AuditResult
from taxasieve.data.decisions import Decisions
from taxasieve.data.errors import log
from taxasieve.data.individuals import INDIVIDUAL, answered
from taxasieve.data.results import Results
from taxasieve.data.reviewed import all_decisions


def audits_of(results: Results) -> list[AuditProgress]:
    store = Decisions(results.folder)
    return [AuditProgress(store, audit) for audit in store.audits()]


def audit_estimates(results: Results, groups: Mapping[str, str] | None = None) -> list[AuditResult]:
    """The counts of every audit that can give any, by label or by `groups[label]`."""
    audits = audits_of(results)
    if not audits:
        return []
    sizes = _sample_sizes(results)
    labelled = all_decisions(results).drop_nulls("label").select("id", decision="label")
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
