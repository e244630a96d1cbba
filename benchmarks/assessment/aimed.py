"""How many checks an audit that is aimed at a rare taxon needs, beside a plain one.

    python -m benchmarks.assessment.aimed [--dev]

The pool is all that a community met, with one taxon thinned to 2% or less. Its true labels answer
300 random checks, and in a fresh copy 100 aimed ones. Only the model's own classes can be aimed at.
"""

import logging
import shutil
import sys

import polars as pl

import taxasieve
from benchmarks import harness
from benchmarks.assessment.communities import DEV, REPORTED

RANDOM, AIMED, SEEDS, TAXA, _RARE, _FEWEST = 300, 100, 16, 6, 0.02, 5


def audited(out, labels, checks, seed, aim=()):
    shutil.rmtree(out / "review", ignore_errors=True)
    table = out.parent / "checks.csv"
    drawn = taxasieve.audit(out, table, draw=checks, seed=seed, aim=aim, overwrite=True)
    found = taxasieve.audit(
        out, answers=drawn.select("id", label=pl.col("id").replace_strict(labels))
    )
    return found["label", "estimate", "low", "high"]


def measured(community):
    pool = community.pool()
    each = pool.unique("specimen", keep="first", maintain_order=True)
    known = each["label"].value_counts().sort("label")
    known = known.filter(
        pl.col("count") >= _FEWEST,
        pl.col("label").is_in(taxasieve.Model.load(community.run).classes),
    )
    rare = known.sample(fraction=1, shuffle=True, seed=0)["label"].head(TAXA).to_list()
    kept = ~pl.col("label").is_in(rare) | (pl.int_range(pl.len()).over("label") < _RARE * len(each))
    each = each.filter(kept)
    out, truth = community.predicted(
        "pool", pool.join(each, "specimen", "semi").with_columns(sample=pl.lit("all"))
    )
    labels, tables = dict(truth["id", "label"].rows()), []
    for seed in range(SEEDS):
        tables.append(audited(out, labels, RANDOM, seed).with_columns(audit=pl.lit("random")))
        aimed = (audited(out, labels, AIMED, seed, name) for name in rare)
        tables.append(pl.concat(aimed).with_columns(audit=pl.lit("aimed")))
    rows = (
        pl.concat(tables)
        .join(each.group_by("label").len("true"), "label")
        .filter(pl.col("label").is_in(rare))
    )
    width = pl.col("high") - pl.col("low")
    figures = rows.group_by("audit", maintain_order=True).agg(
        covered=pl.col("true").is_between("low", "high").mean(),
        width=(width / pl.col("true")).median(),
        bias=(pl.col("estimate") / pl.col("true") - 1).mean(),
    )
    return {"pool": len(each)} | figures.with_columns(pl.exclude("audit").round(3)).rows_by_key(
        "audit", named=True, unique=True
    )


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    every = DEV[1:6] if "--dev" in sys.argv else REPORTED
    harness.publish("assessment-aimed", {each.name: measured(each) for each in every})
