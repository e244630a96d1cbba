"""The shares of biovolume in counts.html against the true labels, on two later seasons.

A model learns from the early images, and each later day is a sample. The shares are those of the
whole later period and of each of its months: as predicted, once the largest individuals have been
given their true labels, and after an audit. `plain` is a taxon's estimate over the sum of the
estimates.

    python -m benchmarks.counting.biomass_shares
"""

import shutil

import polars as pl

import taxasieve
from benchmarks.harness import WORK, labels, publish
from taxasieve.counting.counts import CountOptions, count_results, open_all
from taxasieve.counting.quantities.shares import biovolume_shares
from taxasieve.store.review.decisions import Decisions

CUTS = {"pws-season": "2016-06-12", "zoolake": "2019-01-01"}
# How many of the largest are labelled, and how many random checks are made.
EFFORTS = ((0, 0), (50, 0), (0, 300), (0, 1000), (50, 300))
VOLUME = pl.col("biovolume_um3")


def measured(name):
    source, folder = labels(name), WORK / "biomass-shares" / name
    if not (folder / "out" / "predictions.csv").exists():
        table = pl.read_csv(source)
        early, later = map(source.with_name, ("early-days.csv", "later-days.csv"))
        table.filter(pl.col("time") < CUTS[name]).write_csv(early)
        days = table.with_columns(sample=pl.col("time").str.slice(0, 10))
        days.filter(pl.col("time") >= CUTS[name]).write_csv(later)
        taxasieve.train(early, folder / "run", overwrite=True)
        taxasieve.predict(folder / "run", later, folder / "out", measure=True, pixel_size=1)
    return folder / "out"


def beside_truth(rows, images):
    true = images.group_by("label").agg(true=VOLUME.sum() / images["biovolume_um3"].sum())
    plain = rows.group_by("label").agg(plain=VOLUME.sum() / rows["biovolume_um3"].sum())
    shares = biovolume_shares(rows).join(plain, "label").join(true, "label", "left")
    return shares.with_columns(pl.col("true").fill_null(0))


def judged(shares):
    true, width = pl.col("true"), pl.col("high") - pl.col("low")
    holds = true.is_between(pl.col("low") - 1e-6, pl.col("high") + 1e-6)
    return shares.select(
        taxa=pl.len(),
        limits_hold=holds.mean(),
        over_1_percent=(true > 0.01).sum(),
        their_limits_hold=holds.filter(true > 0.01).mean(),
        their_median_width=width.filter(true > 0.01).median(),
        with_a_figure=pl.col("share").count(),
        their_true_share=true.filter(pl.col("share").is_not_null()).sum(),
        worst_figure=(pl.col("share") - true).abs().max(),
        worst_plain=(pl.col("plain") - true).abs().max(),
    ).row(0, named=True)


def give_true_labels(out, images):
    for (label,), own in images.group_by("label"):
        Decisions(out).decide_all({label: dict.fromkeys(own["id"], 2**40)}, who="benchmark")


def main():
    figures = {}
    for name in CUTS:
        out = measured(name)
        images = pl.read_csv(out / "predictions.csv", infer_schema_length=None)
        for labelled, checks in EFFORTS:
            shutil.rmtree(copy := out.with_name("reviewed"), ignore_errors=True)
            shutil.copytree(out, copy)
            give_true_labels(copy, images.top_k(labelled, by=VOLUME))
            if checks:
                table = copy / "checks.csv"
                taxasieve.audit(copy, draw=checks, output=table, seed=0)
                give_true_labels(copy, images.join(pl.read_csv(table), "id", "semi"))
            rows = count_results(open_all([copy]), CountOptions()).rows.drop_nulls("biovolume_um3")
            months = [
                beside_truth(own, images.filter(pl.col("sample").str.starts_with(month)))
                for (month,), own in rows.group_by(pl.col("unit").str.slice(0, 7))
            ]
            by_month = judged(pl.concat(months))
            by_month["their_true_share"] /= len(months)
            whole = judged(beside_truth(rows, images))
            effort = f"{name}, {labelled} labelled, {checks} checks"
            figures[effort] = {"whole": whole, "months": by_month}
    publish("biomass_shares", figures)


if __name__ == "__main__":
    main()
