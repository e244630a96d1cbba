"""How often the 95% intervals of biovolume hold the truth, on a later season of a real camera.

A model learns from pws-season up to 11 June, and the later images are measured. Each month of
those is taken for the water, and samples are drawn from it at random, with replacement. Limits for
the water are judged against the month, and those for the sample against the sample's own labels.
The plain alternative scales the interval of the count by the taxon's mean size in the sample.

    python -m benchmarks.counting.biomass_coverage
"""

import shutil

import numpy as np
import polars as pl

import taxasieve
from benchmarks.harness import WORK, labels, publish
from taxasieve.store.items import Dataset, make_samples
from taxasieve.store.record import write_part
from taxasieve.store.results import open_results

FOLDER, DRAWS, SIZES = WORK / "biomass", 25, (100, 400)


def measured():
    source = labels("pws-season")
    table, spring, later = pl.read_csv(source), *map(source.with_name, ("spring.csv", "later.csv"))
    table.filter(pl.col("time") < "2016-06-12").write_csv(spring)
    table.filter(pl.col("time") >= "2016-06-12").write_csv(later)
    if not (FOLDER / "run" / "metrics.json").exists():
        taxasieve.train(spring, FOLDER / "run")
    taxasieve.predict(FOLDER / "run", later, FOLDER / "out", measure=True, pixel_size=1)
    return open_results(FOLDER / "out")


def draw_samples(results):
    """Write them as results, and return each taxon's true biovolume in the water and the sample."""
    rows, rng, truths = results.scan().collect(), np.random.default_rng(0), []
    folder = shutil.copytree(results.folder, FOLDER / "drawn", dirs_exist_ok=True)
    for _, month in rows.group_by(pl.col("time").dt.month(), maintain_order=True):
        water = month.group_by("label").agg(water=pl.col("biovolume_px").sum() / month.height)
        for size in np.repeat(SIZES, DRAWS) if month.height >= 100 else ():
            name = f"s{len(truths)}"
            drawn = month[rng.integers(month.height, size=rng.poisson(size))].with_columns(
                sample=pl.lit(name), id=pl.format(name + "/{}", pl.int_range(pl.len()))
            )
            facts = make_samples({"sample": [name], "volume_ml": [float(size)]})
            write_part(folder / "parts" / f"{name}.parquet", drawn, Dataset(drawn, facts))
            own = drawn.group_by("label").agg(imaged=pl.col("biovolume_px").sum())
            truths.append(water.join(own, "label", "left").with_columns(sample=pl.lit(name)))
    parts = [f"s{number}.parquet" for number in range(len(truths))]
    results.manifest.model_copy(update={"parts": parts}).save(folder)
    return pl.concat(truths).fill_null(0)


def main():
    truths = draw_samples(measured())
    counts = taxasieve.Results.open(FOLDER / "drawn").counts()
    table = truths.join(counts, ["sample", "label"]).drop_nulls("biovolume_um3_per_ml_high")
    mean = (pl.col("biovolume_um3") / pl.col("estimate")).fill_nan(0)

    def holds(truth, column, scale=1):
        return pl.col(truth).is_between(
            pl.col(f"{column}_low") * scale, pl.col(f"{column}_high") * scale
        )

    common = pl.col("water") > 0.01 * pl.col("water").sum().over("sample")
    figures = {
        name: rows.select(
            cases=pl.len(),
            water=holds("water", "biovolume_um3_per_ml").mean(),
            sample=holds("imaged", "biovolume_um3").mean(),
            water_by_mean_size=holds("water", "per_ml", mean).mean(),
            median_high_over_truth=(pl.col("biovolume_um3_per_ml_high") / pl.col("water")).median(),
            the_same_by_mean_size=(pl.col("per_ml_high") * mean / pl.col("water")).median(),
        ).row(0, named=True)
        for name, rows in (("all_taxa", table), ("over_1_percent", table.filter(common)))
    }
    publish("biomass_coverage", {"without_interval": 1 - table.height / truths.height, **figures})


if __name__ == "__main__":
    main()
