"""How well `count` corrects for a changed mix of classes, on planktonset.

Samples are drawn, with replacement, from a model's answers for its test images, after multiplying
each class's share by exp(sigma x a standard normal). They are saved as results, without their
labels, and counted by `count`. The error is half the summed absolute error in shares. Constants are
chosen with `--split val`, which calibrates on half of the validation images and draws the rest.

    python -m benchmarks.counting.count_correction [--split test] [--samples 200] [--size 2000]
                                                   [--seed 0] [--only-bloom]
"""

import argparse
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import taxasieve
from benchmarks.harness import publish, quick_run
from taxasieve.store.items import Dataset, make_samples
from taxasieve.store.record import write_part
from taxasieve.store.results import VALIDATION, open_results

SIGMAS = (0, 1, 2)
BANDS = {"0": (0, 0), "1-9": (1, 9), "10-99": (10, 99), "100+": (100, np.inf)}


def simulate(results, known, pool, factors, size, rng):
    """A row for each class in each sample. `factors` (samples, classes) multiply the shares."""
    classes, truths = results.manifest.classes, []
    truth = pool["label"].cast(pl.Enum(classes)).to_physical().to_numpy()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(results.folder, Path(scratch, "out"))
        known.write_parquet(folder / VALIDATION)
        for number, factor in enumerate(factors):
            name, chance = f"s{number}", factor[truth] / factor[truth].sum()
            drawn = pool[rows := rng.choice(len(truth), size, p=chance)].with_columns(
                pl.lit(None, pl.String).alias(each) for each in ("label", "split")
            )
            ids = pl.format(name + "/{}", pl.int_range(size))
            drawn = drawn.with_columns(sample=pl.lit(name), id=ids)
            facts = make_samples({"sample": [name], "volume_ml": [1.0]})
            write_part(folder / "parts" / f"{name}.parquet", drawn, Dataset(drawn, facts))
            columns = {
                "true": np.bincount(truth[rows], minlength=len(classes)),
                "rate": size * np.bincount(truth, chance, len(classes)),
            }
            truths.append(
                pl.DataFrame({"sample": name, "label": classes, "factor": factor} | columns)
            )
        parts = [f"s{number}.parquet" for number in range(len(factors))]
        results.manifest.model_copy(update={"parts": parts}).save(folder)
        taxasieve.count(folder, Path(scratch, "counts.csv"))
        counts = pl.read_csv(Path(scratch, "counts.csv"), infer_schema_length=None)
    return pl.concat(truths).join(counts, ["sample", "label"], "left", validate="1:1")


def errors(table):
    wrong = {n: (table[n] - table["true"]).abs().sum() for n in ("count", "estimate")}
    figures = {name: round(total / 2 / table["true"].sum(), 4) for name, total in wrong.items()}
    return figures | {"ratio_to_raw": round(wrong["estimate"] / wrong["count"], 3)}


def coverage(table):
    def holds(truth, low, high):
        return pl.col(truth).is_between(low, high).fill_null(False).mean().round(3)

    figures = table.select(
        counts=pl.len(),
        without_estimate=pl.col("estimate").null_count(),
        covered=holds("true", "low", "high"),
        median_true=pl.col("true").median(),
        median_width=(pl.col("high") - pl.col("low")).median().round(1),
        concentration_covered=holds("rate", "per_ml_low", "per_ml_high"),
    )
    return figures.row(0, named=True)


def summarise(tables):
    def bands(table):
        return {n: coverage(table.filter(pl.col("true").is_between(*b))) for n, b in BANDS.items()}

    figures = {f"sigma {sigma}": errors(t) | bands(t) for sigma, t in tables.items()}
    return figures | {"all sigmas": bands(pl.concat(tables.values()))}


def lone_bloom(results, known, pool, samples, size, rng):
    """One taxon at a time rises tenfold. The figures are for that taxon alone."""
    classes = len(results.manifest.classes)
    factors = 1 + 9 * np.eye(classes)[np.resize(rng.permutation(classes), samples)]
    table = simulate(results, known, pool, factors, size, rng).filter(pl.col("factor") > 1)
    return coverage(table) | {"ratio_to_raw": errors(table)["ratio_to_raw"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only-bloom", action="store_true")
    options = parser.parse_args()
    results = open_results(quick_run("resnet") / "results")
    known = results.validation()
    pool = results.scan().filter(split=options.split).drop_nulls("prediction").collect()
    if options.split == "val":
        pool = pool.sample(fraction=1, shuffle=True, seed=options.seed)
        known, pool = pool[::2].with_columns(weight=1.0).select(known.columns), pool[1::2]
    given, rng = (results, known, pool), np.random.default_rng(options.seed)
    figures = {
        "accuracy": round((pool["prediction"] == pool["label"]).mean(), 4),
        "lone bloom": lone_bloom(*given, options.samples, options.size, rng),
    }
    if not options.only_bloom:
        shape = options.samples, len(results.manifest.classes)
        factors = {sigma: np.exp(sigma * rng.normal(size=shape)) for sigma in SIGMAS}
        figures |= summarise(
            {n: simulate(*given, f, options.size, rng) for n, f in factors.items()}
        )
    publish(f"count_correction-{options.split}", vars(options) | figures)


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    main()
