"""What people have decided: labels for single items, and audits of pools of samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.counting.audits.checks import RandomChecks
from taxasieve.counting.audits.estimates import confirmed_labels, pool_result, usable_pools
from taxasieve.counting.audits.progress import AuditProgress
from taxasieve.counting.estimators.checked import AUDIT
from taxasieve.counting.samples import add_up
from taxasieve.counting.taxa import REUSED_MARK, Taxa
from taxasieve.store.categories import respellings
from taxasieve.store.items import OTHER
from taxasieve.store.results import ResultsFolder, ResultsManifest
from taxasieve.store.review.class_changes import Changes, class_changes
from taxasieve.store.review.decisions import ASKED, DROPPED_MARK, TALLIED, Decisions
from taxasieve.store.review.image_labels import DECIDED, DECISION, SOURCE, UNSURE, VALIDATED
from taxasieve.store.review.reviewed import reported_labels

# Pages say how many more checks bring an interval within this share of its estimate.
WANTED = 0.25
_KEY = ("unit", "label", "grouped")
_LIMITS = ("estimate", "low", "high")


@dataclass(frozen=True)
class ExpertLabels:
    """`table` has `id`, `label` and `who`, and `changes` are the changes of class that stand.

    `renamed` maps a renamed class back to the model's name, and a detector's non-targets to
    `other`. It marks a name that one of the model's classes had before it was changed.
    """

    table: pl.DataFrame
    renamed: dict[str, str]
    changes: Changes


@dataclass(frozen=True)
class Audits:
    """The pools as `add_up` describes them, and their tallies.

    Those have `checks`, and how many `more` would narrow an interval to `WANTED` of its estimate.
    """

    pools: pl.DataFrame
    tallies: pl.DataFrame


def expert_labels(stores: Sequence[ResultsFolder]) -> ExpertLabels:
    """The labels that were validated in EcoTaxa or given in `review`, as they now stand."""
    manifest, own = stores[0].manifest, [reported_labels(each, marks=False) for each in stores]
    # A training run's labels may have been taken unvalidated. Each folder has a review of its own.
    found = pl.concat([own[0].filter(source=VALIDATED), *(each.filter(DECIDED) for each in own)])
    if stores[0].partial:
        # A taxon that was named in any sample has a row in all of them.
        rest = Decisions(stores[0].folder).states().drop_nulls("label").join(found, "id", "anti")
        rest = rest.select("id", "label", source=pl.lit(DECISION, SOURCE))
        found = pl.concat([found, rest], how="diagonal")
    found = found.sort("source", "time", maintain_order=True)
    found = found.unique("id", keep="last", maintain_order=True).filter(~UNSURE)
    # EcoTaxa has two spellings for some categories. Stored labels and models may have either.
    spelt = respellings(found["label"].drop_nulls().unique(), manifest.classes, manifest.taxonomy)
    every = class_changes(Decisions(stores[0].folder))
    # A class that was dropped is back once a person gives its name to an image again.
    revived = set(found.filter(DECIDED)["label"].replace(spelt).unique())
    revived -= {every.get(name) for name in manifest.classes}
    changes = {old: new for old, new in every.items() if new or old not in revived}
    spelt = {old: changes.get(new) or new for old, new in spelt.items()}
    found = found.with_columns(pl.col("label").replace(spelt))
    renamed = _models_names(set(found["label"].drop_nulls().unique()), manifest, changes)
    # The estimator learns most from an image of a dropped class if it is told the model's name.
    gone = [name for name in manifest.classes if changes.get(name, name) is None]
    table = found.with_columns(pl.col("label").replace(renamed)).select(
        "id",
        label=pl.when(pl.col("dropped").is_in(gone)).then("dropped").otherwise(TALLIED),
        who=pl.when(DECIDED).then("who"),
    )
    marked = (name for name in table["label"].unique() if name.endswith(DROPPED_MARK))
    return ExpertLabels(table, renamed, changes | dict.fromkeys(marked))


def fair_ids(stores: Sequence[ResultsFolder], checks: RandomChecks | None) -> pl.Series:
    """The ids whose answers were asked for, and have not gone into a recalibration already.

    What a person picked by eye, say only the mistakes, shows nothing about the other images.
    """
    ids = pl.concat(Decisions(each.folder).decided_in(ASKED) for each in stores)
    return ids.filter(~ids.is_in(checks.ids.implode())) if checks else ids


def _models_names(labels: set[str], manifest: ResultsManifest, changes: Changes) -> dict[str, str]:
    """A merged class stays a label of its own, since nobody said which part an image is."""
    parts, detector = defaultdict(list), manifest.kind == "detector"
    for name in manifest.classes:
        parts[changes.get(name, name)].append(name)
    names = {}
    for label in labels:
        own = parts.get(label, [])
        if own and label not in own and (len(own) == 1 or detector or label in manifest.classes):
            names[label] = own[0]
        elif detector and not own:
            names[label] = OTHER
        elif not own and label in manifest.classes:
            names[label] = label + REUSED_MARK
    return names


def audited_pools(
    stores: Sequence[ResultsFolder],
    audits: Sequence[AuditProgress],
    samples: pl.DataFrame,
    taxa: Taxa,
    labels: ExpertLabels,
) -> Audits | None:
    """Every pool that has enough checks, in the columns of `tally`; None if there is none."""
    # Where an aimed and a plain audit count the same, the more precise comes last and so stands.
    if not (
        usable := sorted(
            usable_pools(audits), key=lambda pool: sum(x.precision for x in pool.audits)
        )
    ):
        return None
    confirmed = pl.concat(map(confirmed_labels, stores)).unique("individual", maintain_order=True)
    members, tables = {}, []
    for grouped in (False, True) if taxa.groups else (False,):
        groups = (taxa.groups or {}) if grouped else {}
        names = groups | {old: groups.get(new, new) for old, new in labels.renamed.items()}
        for pool in usable:
            audit, unit = pool_result(pool, confirmed, names), f"audit: {pool.name}"
            more = pool.checks_needed(audit, 2 * WANTED * audit.table["estimate"].to_numpy())
            members[unit] = samples.filter(pl.col("sample").is_in(audit.samples))
            how: Literal["inner", "left"] = "inner" if audit.unseen_high is None else "left"
            rows = taxa.rows.filter(grouped=grouped).join(
                audit.table.with_columns(more), "label", how, maintain_order="left"
            )
            tables.append(
                rows.with_columns(
                    pl.col("count", "estimate", "low").fill_null(0),
                    pl.col("high").fill_null(audit.unseen_high or 0),
                    unit=pl.lit(unit),
                    checks=audit.checks,
                    remark=pl.lit(f"{audit.checks} random checks of {audit.size}"),
                )
            )
    pools = add_up(pl.concat(rows.with_columns(unit=pl.lit(n)) for n, rows in members.items()))
    # An audit counts items alike, so with unequal subsample fractions it gives no concentration.
    weights = pools.select("unit", weight=1 / pl.col("fraction"))
    tallies = pl.concat(tables).unique(_KEY, keep="last", maintain_order=True)
    tallies = tallies.join(weights, "unit", maintain_order="left").with_columns(
        (pl.col(_LIMITS) * pl.col("weight")).name.prefix("total_"),
        method=pl.lit(AUDIT),
        vouched=True,
        total_aside=0.0,
        explanation=pl.lit(None, pl.String),
    )
    return Audits(pools.with_columns(familiar=None), tallies)


def apply_audits(tallies: pl.DataFrame, units: pl.DataFrame, audits: Audits) -> pl.DataFrame:
    """An audit of just one unit replaces its estimates. A wider one flags what it contradicts."""
    for pool in audits.pools.iter_rows(named=True):
        own = audits.tallies.filter(unit=pool["unit"]).drop("unit", "count", "checks", "more")
        outside = pl.col("samples").list.set_difference(pl.lit(pool["samples"])).list.len()
        inside = units.filter(outside == 0)
        if inside["size"].sum() < pool["size"]:
            continue
        rows = tallies.filter(pl.col("unit").is_in(inside["unit"].implode()))
        if inside.height == 1 and pool["fraction"] is not None:
            changes = rows.filter(pl.col("method") != "reviewed").select(_KEY).join(own, _KEY[1:])
        else:
            changes = _contradicted(rows, own, pool["unit"])
        tallies = tallies.update(changes, on=_KEY, include_nulls=True)
    return tallies


def _contradicted(rows: pl.DataFrame, audit: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rows of taxa whose summed interval does not even touch the audit's."""
    most = pl.when(pl.col("high").null_count() == 0).then(pl.col("high").sum())
    summed = rows.group_by(_KEY[1:]).agg(least=pl.col("low").sum(), most=most)
    apart = (pl.col("least") > pl.col("high")) | (pl.col("most") < pl.col("low"))
    wrong = audit.join(summed, _KEY[1:], maintain_order="left").filter(apart)
    if wrong.height:
        log.warning(
            f"The {name.replace(': ', ' ', 1)!r} contradicts its samples' counts of "
            f"{listing(wrong['label'].unique(maintain_order=True))}. Use the audit's figures."
        )
    remark = pl.lit(f"contradicted by the {name}")
    return rows.join(wrong, _KEY[1:], "semi").select(*_KEY, remark=remark)
