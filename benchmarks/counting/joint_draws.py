"""Whether the joint draws keep to the limits of `count`, and hold the truth, in later seasons.

Each set's early images train a model, and its later ones are counted by month, without checks and
after 300. Taxa are judged where the true count is 10 or more and there is an interval. Sums are of
random halves of a month's taxa, for which no limits exist. The data's labels answer the checks.

    python -m benchmarks.counting.joint_draws
"""

import logging
from datetime import UTC, datetime

import numpy as np
import polars as pl

import taxasieve
from benchmarks.counting.season_counts import audited, predicted
from benchmarks.harness import WORK, labels, publish

SEASONS = {
    "pws-season": ("pws-timed", datetime(2016, 6, 12, tzinfo=UTC)),
    "zoolake": ("zoolake-timed", datetime(2019, 1, 1, tzinfo=UTC)),
}
CHECKS, AUDITS, SUMS = 300, 3, 40
LIMITS = (0.025, 0.975)


def judged(out, truth):
    """A row for each month's taxa, and for its sums."""
    results = taxasieve.Results.open(out)
    counts, draws = results.counts(by="month").rename({"sample": "unit"}), results.draws(by="month")
    true = truth.group_by("label", unit=pl.col("time").dt.to_string("%Y-%m")).len("true")
    rows = counts.join(true, ["label", "unit"], "left", maintain_order="left")
    taxa, sums, rng = [], [], np.random.default_rng(0)
    for (unit,), own in rows.partition_by("unit", as_dict=True).items():
        own = own.drop_nulls("high").filter(pl.col("label").is_in(draws.columns))
        if not (drawn := draws.filter(sample=unit)[own["label"].to_list()].to_numpy()).size:
            continue
        own = own.select("low", "high", pl.col("true").fill_null(0))
        low, high = np.quantile(drawn, LIMITS, axis=0)
        taxa.append(own.with_columns(drawn_low=low, drawn_high=high))
        halves = rng.random((own.height, SUMS)) < 0.5
        low, high = np.quantile(drawn @ halves, LIMITS, axis=0)
        sums.append(
            pl.DataFrame({"true": own["true"].to_numpy() @ halves, "low": low, "high": high})
        )
    return pl.concat(taxa), pl.concat(sums)


def summary(runs):
    taxa, sums = map(pl.concat, zip(*runs, strict=True))
    true, width = pl.col("true"), pl.col("high") - pl.col("low")
    figures = taxa.filter(true >= 10).select(
        counts=pl.len(),
        limits_hold=true.is_between("low", "high").mean(),
        draws_hold=true.is_between("drawn_low", "drawn_high").mean(),
        width_of_draws=((pl.col("drawn_high") - pl.col("drawn_low")) / width).median(),
        sums_hold=sums.filter(true >= 10).select(true.is_between("low", "high").mean()).item(),
    )
    return figures.select(pl.all().round(3)).row(0, named=True)


def main():
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    figures = {}
    for name, (folder, cut) in SEASONS.items():
        truth, out = predicted(labels(name), cut, WORK / folder, True, None), WORK / folder / "out"
        figures[name] = {
            "no checks": summary([judged(out, truth)]),
            f"{CHECKS} checks": summary(
                [audited(judged, out, truth, CHECKS, seed) for seed in range(AUDITS)]
            ),
        }
    publish("joint_draws", figures)


if __name__ == "__main__":
    main()
