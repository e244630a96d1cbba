"""The station page's call. It reads what `watch` has recorded."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from taxasieve.counting.tables import UNITS
from taxasieve.data.errors import TaxasieveError
from taxasieve.reviewing.arguments import Text
from taxasieve.reviewing.ledger import Json
from taxasieve.station import record
from taxasieve.station.series import amounts_of

_PLOTS, _LATEST, _POINTS, _ALERTS = 8, 12, 500, 20


class StationCalls:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def station(
        self,
        days: Annotated[float, Field(gt=0, le=36_500)] = 7,
        series: Text | None = None,
        taxon: Text | None = None,
    ) -> Json:
        """One series up to its latest sample: the watched taxa, `taxon`, and the commonest."""
        with record.opened(self._folder, write=False) as db:
            ends = dict(db.execute("SELECT series, max(moment) FROM samples GROUP BY 1").fetchall())
            if not ends:
                raise TaxasieveError("`taxasieve watch` has not counted any sample here yet.")
            series = series if series in ends else max(ends, key=ends.__getitem__)
            query = """SELECT samples.*, amounts FROM samples JOIN counts USING (sample)
                WHERE series = ? AND moment >= ? ORDER BY moment"""
            samples = record.rows(db, query, (series, ends[series] - 86_400 * days))
            layouts, looked = record.layouts(db), record.fact(db, "looked")
            query = "SELECT value FROM alerts ORDER BY alert DESC LIMIT ?"
            alerts = list(map(json.loads, record.column(db, query, [_ALERTS])))
            ongoing = record.rows(db, "SELECT * FROM episodes WHERE finish IS NULL ORDER BY start")
        for each in samples:
            layout = layouts[each["layout"]]
            each |= {"model": layout["model"], "here": layout["folder"] == str(self._folder)}
        names, plots = _taxa(samples, layouts, taxon)
        shown = (
            "sample",
            "moment",
            "size",
            "unreadable",
            "volume_ml",
            "familiar",
            "advice",
            "note",
            "here",
        )
        return {
            "series": series,
            "every_series": sorted(ends),
            "looked": looked,
            "alerts": alerts,
            "ongoing": ongoing,
            "latest": [
                {name: each[name] for name in shown} for each in samples[: -_LATEST - 1 : -1]
            ],
            "models": [
                {"moment": each["moment"], "model": each["model"]}
                for before, each in zip([{}, *samples], samples, strict=False)
                if before.get("model") != each["model"]
            ],
            "taxa": names,
            "plots": plots,
            "health": _health(samples),
        }


def _points(samples: list[Json], values: np.ndarray, extreme: int = 1) -> list[list[Any]]:
    """Of a long series, each stretch's highest sample, or with `extreme` -1 its lowest."""
    rows = np.flatnonzero(~np.isnan(values[:, 0]))
    stretches = np.array_split(rows, min(_POINTS, len(rows))) if len(rows) else []
    chosen = (some[np.argmax(extreme * values[some, 0])] for some in stretches)
    return [
        [samples[at][name] for name in ("moment", "sample", "here")]
        + [None if np.isnan(each) else each for each in values[at].tolist()]
        for at in chosen
    ]


def _taxa(
    samples: list[Json], layouts: dict[int, Json], wanted: str | None
) -> tuple[list[str], list[Json]]:
    numbers = np.array([each["layout"] for each in samples])
    stacks = {
        number: np.stack(
            [amounts_of(each["amounts"]) for each in samples if each["layout"] == number]
        )
        for number in np.unique(numbers).tolist()
    }
    taxa, totals = layouts[numbers[-1]]["taxa"], stacks[numbers[-1]][:, :, 1, 0].sum(0)
    order = sorted(
        range(len(taxa)), key=lambda n: (taxa[n][0] != wanted, taxa[n][2] is None, -totals[n])
    )
    plots = []
    for label, measure, level in (taxa[n] for n in order[:_PLOTS]):
        values = np.full((len(samples), 2, 3), np.nan)
        for number, stack in stacks.items():
            for place, (name, unit, _) in enumerate(layouts[number]["taxa"]):
                if (name, unit) == (label, measure):
                    values[numbers == number] = stack[:, place]
        # Without readable images there is no reading. Without any volume, counts are shown.
        values[[not each["size"] for each in samples]] = np.nan
        counted = int(np.isnan(values[:, 0, 0]).all())
        facts = {
            "unit": UNITS["estimate" if counted else measure],
            "level": None if counted else level,
        }
        plots.append(
            {
                "title": label,
                "taxon": label,
                **facts,
                "points": _points(samples, values[:, counted]),
            }
        )
    return sorted(label for label, *_ in taxa), plots


def _health(samples: list[Json]) -> list[Json]:
    def column(name: str) -> np.ndarray:
        return np.array([[each[name]] for each in samples], float)

    images = column("size") + column("unreadable")
    plots = (
        ("Volume", "mL analysed", column("volume_ml"), -1),
        (
            "Trigger rate",
            "images per mL",
            images / np.where(column("volume_ml") > 0, column("volume_ml"), np.nan),
            1,
        ),
        ("Familiarity", "% like the training images", 100 * column("familiar"), -1),
    )
    return [
        {"title": title, "unit": unit, "points": _points(samples, values, extreme)}
        for title, unit, values, extreme in plots
    ]
