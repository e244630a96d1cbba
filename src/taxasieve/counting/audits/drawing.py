"""Draws an audit from a pool of samples, and saves it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, nearest
from taxasieve.counting.audits import design as stats
from taxasieve.store.individuals import individuals
from taxasieve.store.pooling import class_codes
from taxasieve.store.results import ResultsFolder, probabilities_of
from taxasieve.store.review.decisions import TALLIED, Decisions

MAX_CHECKS = 10_000


def start_audit(
    results: ResultsFolder,
    name: str,
    samples: Collection[str],
    *,
    who: str,
    blind: bool,
    seed: int | None = None,
    aim: Collection[str] = (),
) -> int:
    """Fix the order of checks for the pool of `samples`, save it, and return the audit's number.

    An audit that has some of the model's classes as its `aim` counts only those.
    """
    results.require_model("an audit")
    store, classes = Decisions(results.folder), results.manifest.classes
    labelled = store.states().filter("decided", TALLIED.is_not_null())["id"].implode()
    is_settled = pl.col("id").is_in(labelled)
    sizes: Counter[str] = Counter(dict.fromkeys(samples, 0))
    settled, pieces = [], [np.empty(0, np.int32)]
    totals, doubt = np.zeros(len(classes)), np.zeros((len(classes) * stats.BANDS, len(classes)))
    aimed, sums = np.isin(classes, list(aim)), np.zeros((2, len(doubt)))
    for table in individuals(results, samples):
        sizes.update(table["sample"])
        settled += table.filter(is_settled).select("id", "prediction").rows()
        if (rest := table.filter(~is_settled)).height:
            codes = class_codes(rest["prediction"], classes)
            scores = probabilities_of(rest)
            # Rounded as the draws are stored, so that the two cancel exactly in a full census.
            totals += scores.astype(np.float16).sum(0, dtype=np.float64)
            if aim:
                pieces.append(stats.aimed_strata(codes, chance := scores @ aimed))
                sums += stats.aimed_sums(pieces[-1], chance, len(doubt))
            else:
                pieces.append(stats.strata_of(codes, rest["confidence"].to_numpy()))
                doubt += stats.doubt_by_stratum(pieces[-1], scores)
    strata = np.concatenate(pieces)
    if not len(strata):
        raise TaxasieveError("This pool has nothing left to check. Choose other samples.")
    pool = np.bincount(strata, minlength=len(doubt)), totals
    design = (
        stats.SamplingDesign.aim(*pool, aimed, sums)
        if aim
        else stats.SamplingDesign.plan(*pool, doubt)
    )
    # Audits combine as independent draws, so one seed must not give the same draw twice.
    rng = np.random.default_rng(seed if seed is None else [seed, len(store.audits())])
    order, arrival = design.draw(strata, rng)
    drawn = order[:MAX_CHECKS]
    draws = _fetch(results, samples, is_settled, drawn).with_columns(
        stratum=strata[drawn], rate=design.rates[strata[drawn]], arrival=arrival[:MAX_CHECKS]
    )
    stored = {
        "samples": sizes,
        "classes": classes,
        **{name: values.tolist() for name, values in vars(design).items() if values is not None},
        # When every draw is answered: the next arrival, or a time by which all are in for certain.
        "end": float(arrival[MAX_CHECKS] if len(order) > MAX_CHECKS else 2 / design.rates.min()),
    }
    return store.add_audit(name, stored, draws, settled, who=who, blind=blind)


def abandon_audit(results: ResultsFolder, name: str, who: str) -> None:
    store = Decisions(results.folder)
    numbers = {audit.name: audit.number for audit in store.audits()}
    if name not in numbers:
        has = f"They have {listing(numbers, 10)}." if numbers else "They have none."
        raise TaxasieveError(f"These results have no audit '{name}'. {has}")
    store.abandon(numbers[name], who=who)


def _fetch(
    results: ResultsFolder, samples: Collection[str], is_settled: pl.Expr, drawn: np.ndarray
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
class PoolChoice:
    """Which samples an audit is drawn from. Dates are UTC days, both included."""

    only: Sequence[str] = ()
    site: str | None = None
    first: date | None = None
    last: date | None = None

    def samples(self, described: pl.DataFrame) -> list[str]:
        """`described` is from `describe_samples`."""
        for column, wanted in (("sample", self.only), ("site", filter(None, [self.site]))):
            known = described[column].drop_nulls().unique().to_list()
            if absent := [name for name in wanted if name not in known]:
                hint = f"Nearest are {nearest(absent[0], known)}." if known else "Add --samples."
                raise TaxasieveError(f"These results have no {column} '{absent[0]}'. {hint}")
        day = pl.col("time").dt.date()
        conditions = (
            (self.only, pl.col("sample").is_in(list(self.only))),
            (self.site, pl.col("site") == pl.lit(self.site)),
            (self.first, day >= pl.lit(self.first)),
            (self.last, day <= pl.lit(self.last)),
        )
        return described.filter(True, *(c for on, c in conditions if on))["sample"].to_list()

    def name(self, taken: Collection[str], aim: Sequence[str] = ()) -> str:
        """A name that says what the pool is, and that no audit has yet."""
        dates = " to ".join(str(day) for day in (self.first, self.last) if day)
        stem = (
            " ".join(filter(None, [", ".join(self.only), self.site, dates]))[:150] or "All samples"
        )
        stem += f", aimed at {', '.join(aim)}"[:40] if aim else ""
        names = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
        return next(name for name in names if name not in taken)
