"""Draws an audit from a pool of samples, and turns its answers into counts."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.counting.audits import design as stats
from taxasieve.data.decisions import Audit, Decisions
from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.individuals import class_codes, individuals
from taxasieve.data.results import Results, probabilities_of

MAX_CHECKS = 10_000
# With fewer, the residuals say too little about their own spread.
MIN_CHECKS = 30


def start_audit(
    results: Results,
    name: str,
    samples: Collection[str],
    *,
    who: str,
    blind: bool,
    seed: int | None = None,
) -> int:
    """Fix the order of checks for the pool of `samples`, save it, and return the audit's number."""
    store, classes = Decisions(results.folder), results.manifest.classes
    labelled = store.states().drop_nulls("label")["id"].implode()
    is_settled = pl.col("id").is_in(labelled)
    sizes: Counter[str] = Counter(dict.fromkeys(samples, 0))
    settled, pieces = [], [np.empty(0, np.int32)]
    totals, doubt = np.zeros(len(classes)), np.zeros((len(classes) * stats.BANDS, len(classes)))
    for table in individuals(results, samples):
        sizes.update(table["sample"])
        settled += table.filter(is_settled).select("id", "prediction").rows()
        if (rest := table.filter(~is_settled)).height:
            codes = class_codes(rest["prediction"], classes)
            pieces.append(stats.strata_of(codes, rest["confidence"].to_numpy()))
            # Rounded as the draws are stored, so that the two cancel exactly in a full census.
            totals += probabilities_of(rest).astype(np.float16).sum(0, dtype=np.float64)
            doubt += stats.doubt_by_stratum(pieces[-1], probabilities_of(rest))
    strata = np.concatenate(pieces)
    if not len(strata):
        raise TaxasieveError("This pool has nothing left to check. Choose other samples.")
    design = stats.Design.plan(np.bincount(strata, minlength=len(doubt)), totals, doubt)
    order, arrival = design.draw(strata, np.random.default_rng(seed))
    drawn = order[:MAX_CHECKS]
    draws = _fetch(results, samples, is_settled, drawn).with_columns(
        stratum=strata[drawn], rate=design.rates[strata[drawn]], arrival=arrival[:MAX_CHECKS]
    )
    stored = {
        "samples": sizes,
        "classes": classes,
        "sizes": design.sizes.tolist(),
        "rates": design.rates.tolist(),
        "totals": design.totals.tolist(),
        # When every draw is answered: the next arrival, or a time by which all are in for certain.
        "end": float(arrival[MAX_CHECKS] if len(order) > MAX_CHECKS else 2 / design.rates.min()),
    }
    return store.add_audit(name, stored, draws, settled, who=who, blind=blind)


def _fetch(
    results: Results, samples: Collection[str], is_settled: pl.Expr, drawn: np.ndarray
) -> pl.DataFrame:
    """Read the drawn rows in a second pass, so that a pool's probabilities are never all held."""
    ascending = np.sort(drawn)
    found, start = [], 0
    for table in individuals(results, samples):
        rest = table.filter(~is_settled).select("id", "prediction", "probabilities")
        first, last = np.searchsorted(ascending, [start, start + rest.height])
        found.append(rest[ascending[first:last] - start])
        start += rest.height
    rows = pl.concat(found)[np.searchsorted(ascending, drawn)]
    packed = [row.tobytes() for row in probabilities_of(rows).astype("<f2")]
    return rows.with_columns(probabilities=pl.Series(packed))


@dataclass(frozen=True)
class AuditResult:
    """How many of a pool's `size` individuals are each label.

    `table` has `label`, `count` (the model's), `estimate`, `low` and `high`. `unseen_high` is the
    upper limit for a label that is not in it.
    """

    name: str
    samples: list[str]
    size: int
    checks: int
    unsure: int
    table: pl.DataFrame
    unseen_high: float


class AuditProgress:
    """An audit with the answers that it has now.

    Only the unbroken run of answered draws counts. The rest would be a sample of what the expert
    found easy, or had picked by hand.
    """

    def __init__(self, store: Decisions, audit: Audit) -> None:
        self.audit = audit
        self.classes: list[str] = audit.design["classes"]
        self.samples: dict[str, int] = audit.design["samples"]
        self.design = stats.Design(
            *(np.array(audit.design[k]) for k in ("sizes", "rates", "totals"))
        )
        self.draws = store.draws(audit.number)
        self.settled = store.settled(audit.number)
        waiting = self.draws["decided"].not_().arg_true()
        self.checks = self.draws.head(waiting[0] if len(waiting) else self.draws.height)
        self.time: float = (
            self.draws["arrival"][waiting[0]] if len(waiting) else audit.design["end"]
        )
        self.usable = self.checks.height >= min(MIN_CHECKS, self.draws.height)

    def problem(self, sizes: Mapping[str, int]) -> str | None:
        """Why the audit no longer describes its pool, given each sample's present size."""
        changed = [name for name, size in self.samples.items() if sizes.get(name, 0) != size]
        if not changed:
            return None
        return (
            f"The audit '{self.audit.name}' is not used: the images in {listing(changed)} have "
            "changed since it was drawn. Start a new audit; it counts the decisions already made."
        )

    def inclusion_probabilities(self) -> pl.DataFrame:
        """Each id that enters the estimate, with the chance that it had of doing so."""
        chance = self.design.inclusion(self.time)[self.checks["stratum"].to_numpy()]
        drawn = self.checks.select("id", inclusion_probability=pl.Series(chance, dtype=pl.Float64))
        return pl.concat([drawn, self.settled.select("id").with_columns(inclusion_probability=1.0)])

    @cached_property
    def _probabilities(self) -> np.ndarray:
        packed = np.frombuffer(b"".join(self.checks["probabilities"]), "<f2")
        return packed.reshape(-1, len(self.classes)).astype(np.float64)

    def _coded(self, labels: list[str], groups: Mapping[str, str]) -> stats.Checks:
        """The checks as arrays, with one more column for a label that nobody has used."""
        columns = np.arange(len(labels) + 1)
        answers = _grouped(self.checks["label"].fill_null(self.checks["prediction"]), groups)
        return stats.Checks(
            self.time,
            self.checks["stratum"].to_numpy(),
            self._probabilities,
            class_codes(answers, labels)[:, None] == columns,
            self.checks["label"].is_null().to_numpy(),
            1.0
            * (class_codes(_grouped(pl.Series(self.classes), groups), labels)[:, None] == columns),
        )

    def result(self, confirmed: pl.Series, groups: Mapping[str, str] | None = None) -> AuditResult:
        """Estimate the pool, by label or by each label's group.

        `confirmed` holds the label of every labelled individual in the pool. Those picked by hand
        after the draw are no sample, but they do rule out some counts.
        """
        groups = groups or {}
        named = [pl.Series(self.classes), self.checks["label"], self.settled["label"], confirmed]
        labels = (
            _grouped(pl.concat(named), groups).drop_nulls().unique(maintain_order=True).to_list()
        )

        def tally(names: pl.Series) -> np.ndarray:
            codes = class_codes(_grouped(names.drop_nulls(), groups), labels)
            return np.bincount(codes, minlength=len(labels) + 1)

        checks = self._coded(labels, groups)
        rest = stats.estimate_counts(self.design, checks)
        known, doubted = tally(self.settled["label"]), self.settled["label"].null_count()
        guessed = tally(self.settled["label"].fill_null(self.settled["prediction"]))
        size, floor = sum(self.samples.values()), tally(confirmed)
        limits = floor, size - (floor.sum() - floor)
        predicted = self.design.sizes.reshape(-1, stats.BANDS).sum(1) @ checks.members
        table = pl.DataFrame(
            {
                "label": [*labels, None],
                "count": predicted.astype(np.int64) + tally(self.settled["prediction"]),
                "estimate": np.clip(rest.estimate + guessed, *limits),
                "low": np.clip(rest.low + known, *limits),
                "high": np.clip(rest.high + known + doubted, *limits),
            }
        )
        return AuditResult(
            self.audit.name,
            list(self.samples),
            size,
            self.checks.height,
            int(checks.unsure.sum()) + doubted,
            table.head(-1),
            table["high"][-1],
        )

    def checks_needed(self, labels: list[str], widths: np.ndarray) -> np.ndarray:
        """About how many more checks bring each label's interval down to its width, in items."""
        checks = self._coded(labels, {})
        doubted = self.settled["label"].null_count()
        return stats.checks_needed(self.design, checks, np.append(widths, 0) - doubted)[:-1]


def _grouped(labels: pl.Series, groups: Mapping[str, str]) -> pl.Series:
    return labels.replace(dict(groups)) if groups else labels
