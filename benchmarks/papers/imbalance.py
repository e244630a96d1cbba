"""The imbalance study of Impiö 2020, on benthic thinned to the class sizes of that thesis.

    python -m benchmarks.papers.imbalance [BACKBONE...]

The nth largest class keeps the share of specimens that the thesis's nth largest has of images, with
the largest left whole. A rerun resumes.
"""

import json
import sys

import numpy as np
import polars as pl
import tomli_w

from benchmarks import harness
from benchmarks.training.imbalance_study import print_table
from taxasieve.training.config import DINOV2, SIEVENET

FOLDER = harness.WORK / "thesis-imbalance"


def thinned():
    rows = harness.rows("benthic").drop("split")
    sizes = rows.group_by("label").agg(n=pl.col("specimen").n_unique()).sort("n", "label")
    thesis = pl.read_csv(harness.DATA / "fin-benthic2-tables" / "taxonomy.csv")["images"]
    shares = np.quantile(thesis / thesis.max(), np.linspace(0, 1, sizes.height))
    wanted = dict(zip(sizes["label"], np.ceil(shares * sizes["n"].max()), strict=True))
    specimens = rows.unique("specimen", maintain_order=True).sample(
        fraction=1, shuffle=True, seed=0
    )
    place = pl.int_range(pl.len()).over("label")
    kept = specimens.filter(place < pl.col("label").replace_strict(wanted))
    return rows.join(kept, "specimen", "semi", maintain_order="left")


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    (rows := thinned()).write_csv(table := FOLDER / "labels.csv")
    figures = {"images": sorted(rows["label"].value_counts()["count"])}
    for backbone in sys.argv[1:] or (SIEVENET, DINOV2):
        # The discriminant is a remedy for rare classes too, and would hide the others' effects.
        settings = {"network": {"backbone": backbone}, "head": {"discriminant": False}}
        (config := FOLDER / f"{backbone}.toml").write_text(tomli_w.dumps(settings))
        harness.measure("study", "imbalance", table, "-o", FOLDER / backbone, "--config", config)
        study = json.loads((FOLDER / backbone / "study.json").read_bytes())
        print_table(study)
        figures[backbone] = {key: study[key] for key in ("sentence", "as_good")}
    harness.publish(FOLDER.name, figures)


if __name__ == "__main__":
    main()
