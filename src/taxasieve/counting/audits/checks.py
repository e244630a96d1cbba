"""All the random checks of a results folder, as any one sample can use them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.counting.audits.estimates import MIN_CHECKS
from taxasieve.counting.audits.progress import AuditProgress
from taxasieve.counting.audits.survey import RandomSample


@dataclass(frozen=True)
class RandomChecks:
    """`chances` has `audit`, `id` and `chance`: 1 if it was decided before that audit's draw.

    `shares` has `audit`, `sample` and the `share` that the audit has in the sample's estimate.
    """

    chances: pl.DataFrame
    shares: pl.DataFrame
    # The individuals that were drawn and have an answer.
    ids: pl.Series

    @classmethod
    def of(cls, audits: Sequence[AuditProgress]) -> "RandomChecks | None":
        """None if there are too few checks in all. An aimed audit says little of most taxa."""
        begun = [audit for audit in audits if audit.precision and not audit.aim]
        if sum(audit.checks["label"].count() for audit in begun) < MIN_CHECKS:
            return None
        chances, shares = [], []
        for number, audit in enumerate(begun):
            own = audit.inclusion_probabilities().rename({"inclusion_probability": "chance"})
            drawn = pl.int_range(pl.len()) < audit.checks.height
            chances.append(own.with_columns(audit=number, drawn=drawn))
            rate = 1 / (float(audit.design.unchecked_per_check(audit.time)) + 1e-9)
            pool = pl.DataFrame({"sample": list(audit.samples)})
            shares.append(pool.with_columns(audit=number, share=rate))
        every, share = pl.concat(chances), pl.col("share")
        relative = pl.concat(shares).with_columns(share / share.sum().over("sample"))
        return cls(every, relative, every.filter("drawn")["id"].unique())

    def cover(self, sample: pl.Expr) -> pl.Expr:
        return sample.is_in(self.shares["sample"].implode())

    def among(self, individuals: pl.DataFrame) -> pl.DataFrame:
        """The rows of `chances` about these individuals, with their `row` number and `share`."""
        rows = individuals.select("id", "sample").with_row_index("row")
        return (
            rows.join(self.chances, "id")
            .join(self.shares, ["audit", "sample"])
            .sort("row", "audit")
        )


def own_sample(
    found: pl.DataFrame, probabilities: np.ndarray, answers: np.ndarray, unsure: np.ndarray
) -> RandomSample | None:
    """Some individuals' own checks, from `RandomChecks.among`; None if they have too few.

    `probabilities` and `answers` are (individuals, labels). An `unsure` answer is the model's.
    """
    if found.filter("drawn")["row"].n_unique() < MIN_CHECKS:
        return None
    rows, drawn, share, chance = (found[n].to_numpy() for n in ("row", "drawn", "share", "chance"))
    weights = share / chance
    drawable = 1 - np.bincount(rows[~drawn], share[~drawn], len(probabilities))
    stands_for = float(weights[drawn] @ (weights - share)[drawn] / weights[drawn].sum())
    return RandomSample(
        weights,
        weights - share,
        probabilities[rows] * drawn[:, None],
        answers[rows],
        unsure[rows],
        drawable @ probabilities,
        stands_for,
        np.full(answers.shape[1], stands_for),
    )
