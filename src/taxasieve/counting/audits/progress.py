"""An audit with the answers that it has so far."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from taxasieve.core.errors import listing
from taxasieve.counting.audits import design as stats
from taxasieve.counting.audits.survey import RandomSample
from taxasieve.store.pooling import class_codes
from taxasieve.store.review.decisions import Audit, Decisions


def aim_of(audit: Audit) -> frozenset[str]:
    """The model's classes that an audit is aimed at. It has none if it is for all."""
    return frozenset(compress(audit.design["classes"], audit.design.get("aimed", ())))


class AuditProgress:
    """An audit with the answers that it has now.

    Only the unbroken run of answered draws counts. The rest would be a sample of what the expert
    found easy, or had picked by hand.
    """

    def __init__(self, store: Decisions, audit: Audit) -> None:
        self.audit = audit
        self.classes: list[str] = audit.design["classes"]
        self.samples: dict[str, int] = audit.design["samples"]
        kept = fields(stats.SamplingDesign)
        self.design = stats.SamplingDesign(
            **{x.name: np.array(audit.design[x.name]) for x in kept if x.name in audit.design}
        )
        self.aim = aim_of(audit)
        self.draws = store.draws(audit.number)
        self.settled = store.settled(audit.number)
        waiting = self.draws["decided"].not_().arg_true()
        self.checks = self.draws.head(waiting[0] if len(waiting) else self.draws.height)
        self.time: float = (
            self.draws["arrival"][waiting[0]] if len(waiting) else audit.design["end"]
        )
        self.precision = stats.precision(self.design, self.time) if self.checks.height else 0.0

    @property
    def stranded(self) -> pl.Series:
        """The ids of the answers that wait behind a skipped draw.

        Hand-picked images turn up all along the list, so only a stretch that is mostly answered
        counts.
        """
        later = self.draws.slice(self.checks.height)
        lead = np.cumsum(np.r_[0, np.where(later["decided"], 1.0, -0.75)])
        return later.head(int(lead.argmax())).filter("decided")["id"]

    @property
    def to_do(self) -> pl.DataFrame:
        """The `order` (from 1) and `id` of the draws without an answer, the next one first."""
        return (
            self.draws.with_row_index("order", 1).filter(~pl.col("decided")).select("order", "id")
        )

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

    def sample(self, labels: list[str], groups: Mapping[str, str], share: float) -> RandomSample:
        """The answers by label or group, with one more column for a label nobody has used."""

        def coded(names: pl.Series) -> np.ndarray:
            return class_codes(grouped(names, groups), labels)

        def answers(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            label = rows["label"]
            return coded(label.fill_null(rows["prediction"])), label.is_null().to_numpy()

        columns, (codes, unsure) = np.arange(len(labels) + 1), answers(self.checks)
        members = 1.0 * (coded(pl.Series(self.classes))[:, None] == columns)
        strata = self.checks["stratum"].to_numpy()
        checks = stats.Checks(
            self.time, strata, self._probabilities, codes[:, None] == columns, unsure, members
        )
        shares = np.full(self.settled.height, share)
        counted = RandomSample.counted(*answers(self.settled), shares, len(columns))
        return RandomSample.joined([stats.as_sample(self.design, checks, share), counted])

    def predicted(self) -> pl.DataFrame:
        """How many of the pool the model gave each `label`, as `count`."""
        drawn = self.design.sizes.reshape(-1, stats.BANDS).sum(1)
        settled = self.settled.select(label="prediction", count=pl.lit(1, pl.Int64))
        return pl.concat([pl.DataFrame({"label": self.classes, "count": drawn}), settled])


def grouped(labels: pl.Series, groups: Mapping[str, str]) -> pl.Series:
    return labels.replace(dict(groups)) if groups else labels
