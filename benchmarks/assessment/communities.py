"""Samples of real individuals in uneven mixes, classified by a model that saw none of them.

The invertebrates' classes have numbers and no names, and ZooLake holds no stream animals. So each
class is given a family of the BMWP list, in turn. The indices are then those of made-up streams.
"""

import os
import shutil
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness
from taxasieve.training.config import SIEVENET

SIZE, SAMPLES, _UNEVEN = 120, 40, 2.5
_FAMILIES = {
    "Ephemeroptera": "Baetidae Heptageniidae Ephemerellidae Caenidae Leptophlebiidae",
    "Diptera": "Chironomidae Simuliidae Tipulidae Ceratopogonidae Psychodidae",
    "Trichoptera": "Hydropsychidae Rhyacophilidae Limnephilidae Polycentropodidae Hydroptilidae",
    "Coleoptera": "Elmidae Dytiscidae Hydraenidae Gyrinidae Haliplidae",
    "Plecoptera": "Leuctridae Nemouridae Perlodidae Taeniopterygidae Capniidae",
    "": "Asellidae Gammaridae Sphaeriidae Erpobdellidae Sialidae",
}
_DAY = pl.col("time").str.head(10)
_FOLD, _YEAR = _DAY.rank("dense") % 5, _DAY.str.head(4)
_THIRD = pl.col("specimen").rank("dense") % 3 == 0
_TEST, _ODD = pl.col("split") == "test", _DAY.str.slice(5, 2).cast(pl.Int8) % 2 == 1
_LEFT_OUT = pl.col("label").rank("dense") % 8 == 0


@dataclass(frozen=True)
class Community:
    """A model learns from some rows of a data set, and samples are drawn from those it `met`."""

    name: str
    source: str
    learnt: pl.Expr
    met: pl.Expr
    backbone: str | None = None

    @property
    def folder(self):
        return harness.WORK / "assessment" / self.name

    @property
    def run(self):
        if not (self.folder / "run" / "metrics.json").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            rows = harness.rows(self.source).filter(self.learnt).drop("split", strict=False)
            rows.write_csv(table := self.folder / "learnt.csv")
            taxasieve.train(table, self.folder / "run", backbone=self.backbone)
        return self.folder / "run"

    def pool(self):
        """`image`, `label` and `specimen`."""
        rows = harness.rows(self.source).filter(self.met)
        return rows if "specimen" in rows else rows.with_columns(specimen="image")

    def taxonomy(self):
        families = zip(*(each.split() for each in _FAMILIES.values()), strict=True)
        pairs = cycle(pair for row in families for pair in zip(_FAMILIES, row, strict=True))
        labels = harness.rows(self.source)["label"].cast(pl.String).unique().sort()
        rows = [(x, o or None, f, f"Genus{n}") for n, (x, (o, f)) in enumerate(zip(labels, pairs))]  # noqa: B905
        return pl.DataFrame(rows, ["label", "order", "family", "genus"], orient="row")

    def drawn(self, samples=SAMPLES, seed=0):
        """The rows of samples of `SIZE`, in each of which the taxa have log-normal chances."""
        rng, pool = np.random.default_rng(seed), self.pool()
        each = pool.unique("specimen", keep="first", maintain_order=True)
        codes = each["label"].rank("dense").to_numpy() - 1
        tables = []
        for number in range(samples):
            chance = (np.exp(_UNEVEN * rng.normal(size=codes.max() + 1)) / np.bincount(codes))[
                codes
            ]
            taken = each["specimen"][rng.choice(len(each), SIZE, False, chance / chance.sum())]
            own = pool.filter(pl.col("specimen").is_in(taken.implode()))
            tables.append(own.with_columns(sample=pl.lit(f"s{number:03}")))
        return pl.concat(tables)

    def predicted(self, name, rows):
        """Classify rows with a `sample`. Returns a fresh copy of the results, and the truth.

        An image may be in several samples, so each gets a link of its own.
        """
        folder, copy = self.folder / name, self.folder / f"{name}-in-use"
        link = pl.format("{}/{}", "sample", pl.col("image").str.extract(r"([^/]+)$"))
        rows = rows.filter(link.is_first_distinct())
        rows = rows.with_columns(pl.col("label").cast(pl.String), id=link)
        if not (folder / "out" / "predictions.csv").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for image, place in rows["image", "id"].rows():
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                os.link(image, folder / place)
            grouped = ["specimen"] * (rows["specimen"] != rows["image"]).any()
            rows.select("sample", *grouped, image="id").write_csv(folder / "images.csv")
            taxasieve.predict(self.run, folder / "images.csv", folder / "out")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder / "out", copy)
        return copy, rows.select("id", "sample", "specimen", "label")


# In the last, half of the images are of classes that the model lacks, and the others have drifted.
REPORTED = [
    Community("benthic", "benthic", ~_TEST, _TEST),
    Community("zoolake", "zoolake", _FOLD > 1, _FOLD == 0),
    Community("zoolake-later", "zoolake", _YEAR == "2018", _YEAR != "2018"),
]
# Constants are chosen on these.
DEV = [
    Community("benthic-dev", "benthic", ~_TEST & ~_THIRD, ~_TEST & _THIRD),
    Community("benthic-weak", "benthic", ~_TEST & ~_THIRD, ~_TEST & _THIRD, SIEVENET),
    Community("zoolake-dev", "zoolake", _FOLD > 1, _FOLD == 1, SIEVENET),
    Community("zoolake-months", "zoolake", _ODD & (_FOLD > 0), ~_ODD & (_FOLD > 0), SIEVENET),
    Community("zoolake-backwards", "zoolake", _YEAR == "2020", _YEAR == "2018", SIEVENET),
    Community("pws", "pws-season", _FOLD > 1, _FOLD == 1, SIEVENET),
    Community("benthic-new", "benthic", ~_TEST & ~_THIRD & ~_LEFT_OUT, ~_TEST & _THIRD, SIEVENET),
]
