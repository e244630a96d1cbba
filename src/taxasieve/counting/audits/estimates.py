"""The counts that the audits of a results folder give. Those of one pool are combined."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.core.errors import log
from taxasieve.counting.audits import design
from taxasieve.counting.audits.progress import AuditProgress, aim_of, grouped
from taxasieve.counting.audits.survey import RandomSample
from taxasieve.store.individuals import answered
from taxasieve.store.pooling import INDIVIDUAL, class_codes
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import Changes, class_changes
from taxasieve.store.review.decisions import DROPPED_MARK, TALLIED, Audit, Decisions
from taxasieve.store.review.image_labels import DECIDED, UNSURE
from taxasieve.store.review.reviewed import labels_of

# With fewer, the residuals say too little about their own spread.
MIN_CHECKS = 30
_TOGETHER = "(these together)"
_TABLE: dict[str, type] = {"audit": str, "size": int, "checks": int, "label": str, "count": int}
_TABLE |= {"estimate": float, "low": float, "high": float, "more": int}
_TABLE |= {"next_order": int, "next_id": str}


@dataclass(frozen=True)
class AuditResult:
    """How many of a pool's `size` individuals are each label.

    `table` has `label`, `count` (the model's), `estimate`, `low` and `high`. `unseen_high` is the
    upper limit for a label that is not in it. An aimed audit has none, and lists only its aim.
    """

    name: str
    samples: list[str]
    size: int
    checks: int
    unsure: int
    table: pl.DataFrame
    unseen_high: float | None
    groups: Mapping[str, str]


class Pool:
    """The audits of one set of samples. Each has a say in proportion to its precision."""

    def __init__(self, audits: Sequence[AuditProgress]) -> None:
        self.audits, self.samples = audits, audits[0].samples
        self.name = " + ".join(each.audit.name for each in audits)
        self.size = sum(self.samples.values())
        self.checks = pl.concat(each.checks for each in audits).unique("id")
        self.minimum = min(MIN_CHECKS, *(each.draws.height for each in audits))
        self.usable = self.checks.height >= self.minimum

    @property
    def next_check(self) -> tuple[int, str] | None:
        """The order and id of the latest audit's first draw that has no answer."""
        return next(self.audits[-1].to_do.iter_rows(), None)

    def _sample(self, labels: list[str], groups: Mapping[str, str]) -> RandomSample:
        total = sum(each.precision for each in self.audits)
        begun = (each for each in self.audits if each.precision)
        return RandomSample.joined([a.sample(labels, groups, a.precision / total) for a in begun])

    def result(self, confirmed: pl.Series, groups: Mapping[str, str] | None = None) -> AuditResult:
        """Estimate the pool, by label or by each label's group.

        `confirmed` holds the label of every labelled individual in the pool. Those picked by hand
        after the draw are no sample, but they do rule out some counts.
        """
        groups, latest = groups or {}, self.audits[-1]
        named = [pl.Series(each.classes) for each in self.audits]
        named += [rows["label"] for each in self.audits for rows in (each.checks, each.settled)]
        names = grouped(pl.concat([*named, confirmed]), groups)
        labels = names.drop_nulls().unique(maintain_order=True).to_list()

        def tally(names: pl.Series, weights: pl.Series | None = None) -> np.ndarray:
            codes = class_codes(grouped(names, groups), labels)
            return np.bincount(codes, weights, len(labels) + 1).astype(np.int64)

        found = self._sample(labels, groups).interval(tally(confirmed), self.size)
        columns = {"label": [*labels, None], "count": tally(*latest.predicted()), **vars(found)}
        table = pl.DataFrame(columns)
        unsure = self.checks["label"].null_count() + latest.settled["label"].null_count()
        checks, unseen = self.checks.height, table["high"][-1]
        if latest.aim:
            beside = {groups.get(x, x) for x in latest.classes if x not in latest.aim}
            own = {groups.get(x, x) for x in latest.aim} - beside
            table, unseen = table.filter(pl.col("label").is_in(own)), None
        rows = table.drop_nulls("label")
        return AuditResult(
            self.name, list(self.samples), self.size, checks, unsure, rows, unseen, groups
        )

    def checks_needed(self, result: AuditResult, widths: np.ndarray) -> pl.Series:
        """About how many more checks bring each of its intervals down to a width, in individuals.

        Null where that is out of reach.
        """
        table, best = result.table, max(self.audits, key=lambda each: each.precision)
        others = sum(each.precision for each in self.audits) - best.precision
        sample = self._sample(table["label"].to_list(), result.groups)
        more = design.checks_needed(best.design, best.time, sample, np.append(widths, 0), others)
        reached = (table["high"] - table["low"]).to_numpy() <= widths
        more = np.where(reached, 0, np.clip(more[:-1], 1, np.inf))
        possible = np.where(np.isinf(more), np.nan, np.minimum(more, self.size - result.checks))
        return pl.Series("more", possible, nan_to_null=True).cast(pl.Int64)

    def today(
        self, confirmed: pl.Series, changes: Changes, within: float, *, relative: bool
    ) -> tuple[AuditResult, pl.DataFrame]:
        """The `result` for the classes as a review has left them, and its rows, the largest first.

        Those have the `more` checks that bring each to +- `within`: a share of its estimate if
        `relative`, and else a number of individuals.
        """
        # The answers are under today's names already, so a name that is in use stays.
        given = set(confirmed.unique())
        names = {o: new or o + DROPPED_MARK for o, new in changes.items() if o not in given}
        result = self.result(confirmed, names)
        estimate = result.table["estimate"].to_numpy()
        widths = 2 * within * (estimate if relative else np.ones_like(estimate))
        rows = result.table.with_columns(self.checks_needed(result, widths))
        rows = rows.filter(~pl.col("label").str.ends_with(DROPPED_MARK))
        return result, rows.sort("estimate", descending=True, maintain_order=True)

    def together(self, confirmed: pl.Series, parts: AuditResult, within: float) -> pl.DataFrame:
        """The row of the sum of an aimed audit's classes, as in `today`."""
        own = (x for x in parts.table["label"] if not x.endswith(DROPPED_MARK))
        groups = dict.fromkeys(own, _TOGETHER)
        groups |= {old: groups.get(new, new) for old, new in parts.groups.items()}
        result = self.result(confirmed, groups)
        more = self.checks_needed(result, 2 * within * result.table["estimate"].to_numpy())
        return result.table.with_columns(more).filter(label=_TOGETHER)


def audits_of(results: ResultsFolder) -> list[AuditProgress]:
    """Those that were not abandoned."""
    store = Decisions(results.folder)
    return [AuditProgress(store, audit) for audit in store.audits() if not audit.abandoned]


def valid_audits(results: ResultsFolder, quiet: bool = False) -> list[AuditProgress]:
    """Those whose pools are as they were drawn. Unless `quiet`, a warning names the others."""
    audits, valid = audits_of(results), []
    sizes = _sample_sizes(results) if audits else {}
    for audit in audits:
        if results.partial and sizes.keys().isdisjoint(audit.samples):
            continue
        if not (problem := audit.problem(sizes)):
            valid.append(audit)
        elif not quiet:
            log.warning(problem)
    return valid


def pool_key(audit: Audit) -> frozenset[object]:
    """Equal for audits that were drawn from the same images, with the same aim."""
    sizes = audit.design["samples"].items()
    return frozenset(((name, size) for name, size in sizes if size)) | aim_of(audit)


def pools_of(audits: Iterable[AuditProgress]) -> list[Pool]:
    alike = defaultdict(list)
    for audit in audits:
        alike[pool_key(audit.audit)].append(audit)
    return [Pool(each) for each in alike.values()]


def usable_pools(audits: Iterable[AuditProgress]) -> list[Pool]:
    """Those with enough checks for counts of their own. A warning names each of the others."""
    pools = pools_of(audits)
    for pool in pools:
        if not pool.usable:
            due = pool.next_check
            log.warning(
                f"The audit '{pool.name}' gives no counts of its own yet: it has "
                f"{pool.checks.height} checks in a row, and needs {pool.minimum}."
                + (
                    f" Answers count in the order drawn. Next is {due[0]}, '{due[1]}'."
                    if due
                    else ""
                )
            )
    return [pool for pool in pools if pool.usable]


def confirmed_labels(results: ResultsFolder) -> pl.DataFrame:
    """The `sample` and `decision` of every labelled individual."""
    labels = labels_of(results, marks=False).filter(DECIDED, ~UNSURE)
    return (
        answered(results)
        .join(labels.lazy().select("id", decision=TALLIED), "id")
        .group_by(individual=INDIVIDUAL)
        .agg(pl.col("sample", "decision").first())
        .sort("decision")
        .collect(engine="streaming")
    )


def pool_result(
    pool: Pool, confirmed: pl.DataFrame, groups: Mapping[str, str] | None = None
) -> AuditResult:
    inside = confirmed.filter(pl.col("sample").is_in(list(pool.samples)))
    return pool.result(inside["decision"], groups)


def _sample_sizes(results: ResultsFolder) -> dict[str, int]:
    specimen = pl.col("specimen")
    groups = answered(results).group_by("sample", "specimen").len()
    sizes = groups.group_by("sample").agg(
        pl.when(specimen.is_null()).then("len").otherwise(1).sum()
    )
    return dict(sizes.collect(engine="streaming").iter_rows())


def audit_table(results: ResultsFolder, within: float) -> pl.DataFrame:
    """Each pool's taxa, and the `more` checks that bring each within this share of its estimate.

    A pool with too few checks has one row, without a label. `next_order` and `next_id` say which
    draw to label next. Classes are as a review has renamed, merged or dropped them.
    """
    pools, tables = pools_of(valid_audits(results)), [pl.DataFrame(schema=_TABLE)]
    if not pools:
        return tables[0]
    confirmed, changes = confirmed_labels(results), class_changes(Decisions(results.folder))
    for pool in pools:
        rows = pl.DataFrame({"more": [pool.minimum - pool.checks.height]})
        if pool.usable:
            inside = confirmed.filter(pl.col("sample").is_in(list(pool.samples)))
            result, rows = pool.today(inside["decision"], changes, within, relative=True)
            if pool.audits[-1].aim and rows.height > 1:
                rows = pl.concat([rows, pool.together(inside["decision"], result, within)])
        order, due = pool.next_check or (None, None)
        rows = rows.with_columns(next_order=pl.lit(order, pl.Int64), next_id=pl.lit(due, pl.String))
        name, checks = pl.lit(pool.name), pool.checks.height
        tables.append(rows.with_columns(audit=name, size=pool.size, checks=checks))
    return pl.concat(tables, how="diagonal_relaxed")
