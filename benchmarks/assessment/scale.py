"""How the time and the memory of `assess`, `ask` and `contrast` grow with the number of samples.

python -m benchmarks.assessment.scale
"""

import shutil

import polars as pl

from benchmarks import harness
from benchmarks.assessment.communities import REPORTED
from taxasieve.store.items import Dataset
from taxasieve.store.record import write_part
from taxasieve.store.results import open_results

community = REPORTED[0]
results, figures = open_results(community.predicted("mixes", community.drawn())[0]), {}
rows = results.scan().collect()
for copies in (2, 20):
    shutil.rmtree(out := community.folder / "many", ignore_errors=True)
    shutil.copytree(results.folder, out, ignore=shutil.ignore_patterns("parts", "*.csv", ".*"))
    names = []
    for number in map(str, range(copies)):
        own = rows.with_columns(pl.col("id", "sample") + f"-{number}")
        stated = results.samples.with_columns(pl.col("sample") + f"-{number}")
        write_part(out / "parts" / number, own, Dataset(own, samples=stated))
        names += stated["sample"].to_list()
    results.manifest.model_copy(update={"parts": [*map(str, range(copies))]}).save(out)
    sides = pl.DataFrame({"sample": names}).with_columns(side=pl.int_range(pl.len()) % 2)
    sides.write_csv(samples := out / "sides.csv")
    community.taxonomy().write_csv(taxonomy := out / "taxonomy.csv")
    figures[f"{len(names)} samples"] = {
        name: vars(harness.measure(name, out, "-o", out / f"{name}.csv", *more))
        for name, more in (
            ("assess", ["--taxonomy", taxonomy]),
            ("ask", ["--taxonomy", taxonomy]),
            ("contrast", ["--samples", samples, "--by", "side"]),
            ("count", ["--draws", 1000]),
        )
    }
harness.publish("assessment-scale", figures)
