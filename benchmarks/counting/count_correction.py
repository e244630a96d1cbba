"""How well `count` corrects for a changed mix of classes, on planktonset.

The quick model is calibrated on its validation images. Samples are then drawn, with replacement,
from its test images, after multiplying each class's share by exp(sigma x a standard normal).
The error is half the summed absolute error in shares. Constants are chosen with `--split val`,
which calibrates on half of the validation images and draws from the other half.

    python -m benchmarks.counting.count_correction [--split test] [--samples 200] [--size 2000]
                                                   [--seed 0]
"""

import argparse

import numpy as np
import polars as pl

from benchmarks.harness import publish, quick_run
from taxasieve.counting.estimators.interval import with_counting_error
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.estimators.quantifiers import CORRECTED, DriftGuard
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.counting.estimators.sample import ModelSample
from taxasieve.counting.estimators.unfamiliar import sort_out
from taxasieve.store.results import CountingPlan, open_results
from taxasieve.store.validation import Validation

SIGMAS = (0, 1, 2)
BANDS = {"0": (0, 0), "1-9": (1, 9), "10-99": (10, 99), "100+": (100, np.inf)}


def em(scores, shares, steps=100):
    """Plain expectation maximisation, for comparison."""
    ratio = np.ones(len(shares), np.float32)
    for _ in range(steps):
        counts = ratio * ((1 / (scores @ ratio)) @ scores)
        ratio = (counts / len(scores) / shares + 1e-12).astype(np.float32)
    return counts


def simulate(model, pool, factors, size, rng):
    """A row for each class in each sample. `factors` (samples, classes) multiply the shares."""
    scores, truth = pool.scores, pool.truth
    classes, tables = scores.shape[1], []
    for factor in factors:
        chance = factor[truth]
        chance /= chance.sum()
        rows = rng.choice(len(truth), size, p=chance)
        seen = scores[rows]
        undecided = np.full(size, UNDECIDED)
        answers = seen, seen.argmax(1), undecided, pool.looks[rows]
        sample = ModelSample(*answers, np.eye(classes), model, CountingPlan(open_world=True))
        found = DriftGuard(CORRECTED).estimate(sort_out(sample).rest).interval
        water = with_counting_error(found, np.ones(classes), np.ones(classes))
        columns = {
            "true": np.bincount(truth[rows], minlength=classes),
            "rate": size * np.bincount(truth, chance, classes),
            "raw": np.bincount(seen.argmax(1), minlength=classes),
            "em": em(seen, model.reference.shares),
            **vars(found),
            "rate_low": water.low,
            "rate_high": water.high,
        }
        tables.append(pl.DataFrame(columns).with_columns(factor=factor))
    return pl.concat(tables)


def errors(table):
    wrong = {n: (table[n] - table["true"]).abs().sum() for n in ("raw", "em", "estimate")}
    figures = {name: round(total / 2 / table["true"].sum(), 4) for name, total in wrong.items()}
    return figures | {"ratio_to_raw": round(wrong["estimate"] / wrong["raw"], 3)}


def coverage(table):
    figures = table.select(
        counts=pl.len(),
        covered=pl.col("true").is_between("low", "high").mean().round(3),
        median_true=pl.col("true").median(),
        median_width=(pl.col("high") - pl.col("low")).median().round(1),
        concentration_covered=pl.col("rate").is_between("rate_low", "rate_high").mean().round(3),
    )
    return figures.row(0, named=True)


def summarise(tables):
    def bands(table):
        return {n: coverage(table.filter(pl.col("true").is_between(*b))) for n, b in BANDS.items()}

    figures = {f"sigma {sigma}": errors(t) | bands(t) for sigma, t in tables.items()}
    return figures | {"all sigmas": bands(pl.concat(tables.values()))}


def lone_bloom(model, pool, samples, size, rng):
    """One taxon at a time rises tenfold. The figures are for that taxon alone."""
    classes = pool.scores.shape[1]
    factors = 1 + 9 * np.eye(classes)[np.resize(rng.permutation(classes), samples)]
    table = simulate(model, pool, factors, size, rng).filter(pl.col("factor") > 1)
    return coverage(table) | {"ratio_to_raw": errors(table)["ratio_to_raw"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results = open_results(quick_run("resnet") / "results")
    known = results.validation()
    drawn = results.scan().filter(split="test").drop_nulls("prediction").collect()
    if options.split == "val":
        known = known.sample(fraction=1, shuffle=True, seed=options.seed)
        known, drawn = known[::2], known[1::2]
    known, pool = (
        Validation.of(rows, results.manifest.classes, detector=False, pooling=None)
        for rows in (known, drawn.with_columns(weight=1.0))
    )
    model, scores, truth = ModelErrors.of(known, detector=False), pool.scores, pool.truth
    rng = np.random.default_rng(options.seed)
    tables = {}
    for sigma in SIGMAS:
        factors = np.exp(sigma * rng.normal(size=(options.samples, scores.shape[1])))
        tables[sigma] = simulate(model, pool, factors, options.size, rng)
    bloom = lone_bloom(model, pool, options.samples, options.size, rng)
    accuracy = round(float((scores.argmax(1) == truth).mean()), 4)
    figures = {"accuracy": accuracy, **summarise(tables), "lone bloom": bloom}
    publish(f"count_correction-{options.split}", vars(options) | figures)


if __name__ == "__main__":
    main()
