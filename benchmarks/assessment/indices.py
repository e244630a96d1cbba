"""Whether the intervals of indices hold, and how few checks settle a taxon list.

    python -m benchmarks.assessment.indices [--dev] [COMMUNITY...]

Each community's samples are assessed without checks, and again after each round of `ask`, which the
true labels answer until nothing is left to ask. An error is relative to that of the raw counts, in
which the checked individuals have their true labels too. "Least confident" is the number of checks
a sample, in that order, after which 95% of the raw lists are right, found with hindsight.
"""

import logging
import sys

import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness
from benchmarks.assessment.communities import DEV, REPORTED, SIZE
from taxasieve.assessment.lineages import TaxonList

INDICES = ("richness", "shannon", "ept_taxa", "ept_share", "aspt")


def individuals(out, truth):
    """One row each, with its true `label`, and the model's `prediction` and `confidence`."""
    if (specimens := out / "specimens.csv").exists():
        answers, key = pl.read_csv(specimens), ["sample", "specimen"]
    else:
        answers, key = pl.read_csv(out / "predictions.csv"), ["id"]
    rows = truth.unique(["sample", "specimen"], keep="first", maintain_order=True)
    return rows.join(answers[*key, "prediction", "confidence"], key, maintain_order="left")


def exact(rows, label, folder, taxonomy):
    counts = rows.group_by("sample", label=label).len("count")
    table = taxasieve.assess(counts, folder / "exact.csv", taxonomy=taxonomy, overwrite=True)
    return table["sample", "index", "estimate"]


def judged(out, rows, checked, taxonomy):
    found = taxasieve.assess(out, out.parent / "indices.csv", taxonomy=taxonomy, overwrite=True)
    as_named = pl.when(pl.col("id").is_in(checked)).then("label").otherwise("prediction")
    for name, label in (("true", pl.col("label")), ("raw", as_named)):
        own = exact(rows, label, out.parent, taxonomy).rename({"estimate": name})
        found = found.join(own, ["sample", "index"])
    true, taxa = pl.col("true"), pl.read_csv(out.parent / "indices-taxa.csv")
    figures = found.filter(pl.col("index").is_in(INDICES)).group_by("index", maintain_order=True)
    figures = figures.agg(
        covered=true.is_between(pl.col("low") - 1e-6, pl.col("high") + 1e-6)
        .fill_null(False)
        .mean(),
        width=((pl.col("high") - pl.col("low")) / true).median(),
        error=(pl.col("estimate") - true).abs().mean(),
        raw_error=(pl.col("raw") - true).abs().mean(),
    )
    listed = lists_right(rows, taxa.filter(pl.col("present") >= 0.5))
    rounded = figures.with_columns(pl.exclude("index").round(3)).rows_by_key("index", unique=True)
    return {"checks_a_sample": len(checked) / rows["sample"].n_unique(), "lists_right": listed} | {
        name: " ".join(map(str, values)) for name, values in rounded.items()
    }


def lists_right(rows, listed):
    """Debris is on no list."""
    debris = TaxonList.of(sorted({*rows["label"], *listed["label"]}), None, {}).left_out
    true, said = (
        each.filter(~pl.col("label").is_in(debris))
        .group_by("sample")
        .agg(pl.col("label").unique().sort())
        for each in (rows, listed)
    )
    return (
        true.join(said, "sample", "left")
        .select(pl.col("label").eq_missing(pl.col("label_right")).mean())
        .item()
    )


def least_confident(rows):
    place = pl.col("confidence").rank("ordinal").over("sample")
    for checks in range(SIZE + 1):
        label = pl.when(place <= checks).then("label").otherwise("prediction")
        if lists_right(rows, rows.with_columns(label=label)) >= 0.95:
            return checks
    return SIZE


def measured(community):
    out, truth = community.predicted("mixes", community.drawn())
    rows, taxonomy, checked = individuals(out, truth), community.taxonomy(), []
    labels, rounds = dict(truth["id", "label"].rows()), []
    while True:
        rounds.append(judged(out, rows, checked, taxonomy))
        asked = taxasieve.ask(out, out.parent / "checks.csv", taxonomy=taxonomy, overwrite=True)
        if asked.is_empty():
            break
        taxasieve.audit(out, answers=asked.select("id", label=pl.col("id").replace_strict(labels)))
        checked += asked["id"].to_list()
    worst = {x: min(float(each[x].split()[0]) for each in rounds[1:]) for x in INDICES}
    return {
        "accuracy": np.mean((rows["label"] == rows["prediction"]).to_numpy()),
        "columns": "covered, width, error, raw error",
        "no_checks": rounds[0],
        "one_round": rounds[1],
        "settled": rounds[-1],
        "rounds": len(rounds) - 1,
        "least_covered_after_any_round": worst,
        "least_confident": least_confident(rows),
    }


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    every = DEV if "--dev" in sys.argv else REPORTED
    chosen = [each for each in every if each.name in sys.argv] or every
    harness.publish("assessment-indices", {each.name: measured(each) for each in chosen})
