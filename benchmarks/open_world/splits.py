"""The real series, each split into what a model learns from and what it meets afterwards."""

from dataclasses import dataclass
from datetime import date

import polars as pl

import taxasieve
from benchmarks import harness
from taxasieve.training.config import SIEVENET

_DAY = pl.col("time").dt.date()


@dataclass(frozen=True)
class Split:
    name: str
    source: str
    learnt: pl.Expr
    met: pl.Expr
    # The trial of networks is left out where only constants are chosen.
    backbone: str | None = SIEVENET

    @property
    def by(self) -> str:
        return "month" if self.source == "zoolake" else "week"

    @property
    def folder(self):
        return harness.WORK / "open-world" / self.name

    def rows(self, which: pl.Expr) -> pl.DataFrame:
        rows = harness.rows(self.source)
        return rows.with_columns(pl.col("time").str.to_datetime(time_zone="UTC")).filter(which)

    def predicted(self) -> pl.DataFrame:
        """Train, and predict into `folder`/out with each day as a sample. Returns the truth."""
        folder, later = self.folder, self.rows(self.met)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "run" / "metrics.json").exists():
            self.rows(self.learnt).write_csv(folder / "early.csv")
            taxasieve.train(folder / "early.csv", folder / "run", backbone=self.backbone)
        if not (folder / "out" / "predictions.csv").exists():
            later.select("image", "time", sample=_DAY).write_csv(folder / "later.csv")
            taxasieve.predict(folder / "run", folder / "later.csv", folder / "out")
        return later.rename({"image": "id"})


def _between(first: tuple[int, int, int], end: tuple[int, int, int]) -> pl.Expr:
    return _DAY.is_between(date(*first), date(*end), "left")


_FIRST_YEAR, _LAST_YEAR = _DAY.dt.year() == 2018, _DAY.dt.year() == 2020
_ODD, _SPRING = _DAY.dt.month() % 2 == 1, date(2016, 6, 12) > _DAY
REPORTED = [
    Split("zoolake", "zoolake", _FIRST_YEAR, ~_FIRST_YEAR, None),
    Split("pws-season", "pws-season", _SPRING, ~_SPRING, None),
]
# Constants are chosen on these.
DEV = [
    Split("zoolake-backwards", "zoolake", _LAST_YEAR, ~_LAST_YEAR),
    Split(
        "zoolake-summer", "zoolake", date(2018, 8, 1) > _DAY, _between((2018, 8, 1), (2019, 12, 1))
    ),
    Split("zoolake-odd-months", "zoolake", _ODD, ~_ODD),
    Split("pws-backwards", "pws-season", ~_SPRING, _SPRING),
    Split(
        "pws-summer",
        "pws-season",
        _between((2016, 6, 12), (2016, 8, 15)),
        date(2016, 8, 15) <= _DAY,
    ),
    Split("pws-april", "pws-season", date(2016, 5, 1) > _DAY, _between((2016, 5, 1), (2016, 7, 1))),
]
