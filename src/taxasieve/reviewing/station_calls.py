"""The station page's calls. They read what `watch` has recorded."""

import time
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.counting.outputs.tables import volume_text
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.server.arguments import Text
from taxasieve.reviewing.station_page.headline import headline, is_stale
from taxasieve.reviewing.station_page.readings import Period, last_days, packed_amounts
from taxasieve.station import record
from taxasieve.station.series import Series, every_series
from taxasieve.station.status import status

_LATEST = 12


class StationCalls:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def station(self, series: Text | None = None) -> Json:
        """The `status` of all series, and the latest samples of one.

        Unless it is named, that is the one of the likeliest alert, or else the newest.
        """
        with record.opened(self._folder, write=False) as db:
            every = every_series(db)
            found = status(db, every)
        now, alerted = time.time(), (alert["site"] or "" for alert in found["standing"])
        newest = sorted(every, key=lambda name: -every[name].samples["moment"][-1])
        shown = next((name for name in (series, *alerted, *newest) if name in every), None)
        tone, text = headline(found, every, now)
        return found | {
            "headline": {"tone": tone, "text": text},
            "stale": is_stale(found["looked"], now),
            "series": shown,
            "latest": [] if shown is None else self._latest(every[shown]),
        }

    def _latest(self, series: Series) -> list[Json]:
        samples = self._with_models(series, series.samples.tail(_LATEST)).reverse()
        shown = "sample", "here", "time", "misdated", "size", "volume_ml", "familiar", "note"
        return [
            each | {"volume": None if each["volume_ml"] is None else volume_text(each["volume_ml"])}
            for each in samples[shown].to_dicts()
        ]

    def station_plots(
        self,
        series: Text,
        days: Annotated[float, Field(gt=0, le=36_500)],
        width: Annotated[int, Field(ge=200, le=4000)],
        first: list[Text],
    ) -> Json:
        """The plots of so many days up to a series' newest sample. Those of `first` lead."""
        # Matplotlib is slow to import.
        from taxasieve.counting.outputs.plots import MARKS
        from taxasieve.reviewing.station_page.plots import drawn, utc

        with record.opened(self._folder, write=False) as db:
            if (own := every_series(db).get(series)) is None:
                raise TaxasieveError(f"`taxasieve watch` has no samples of '{series}' here.")
            samples = self._with_models(own, last_days(own, days))
            period = Period(own, samples, packed_amounts(db, samples))
        changes = samples.filter("new_model")["model", "moment"].tail(3).rows()
        notes = [f"A dotted line marks the model {name}, from {utc(at)}." for name, at in changes]
        if len(moved := samples.filter("moved")["sample"]):
            notes.append(f"Dated far from the others, and drawn beside them: {listing(moved)}.")
        return {
            "taxa": sorted(period.taxa),
            "span": f"{utc(samples['moment'][0])} to {utc(samples['moment'][-1])} UTC",
            "notes": notes,
            "marks": [
                {"state": state, "glyph": mark.glyph, "colour": mark.colour}
                for state, mark in MARKS.items()
            ],
            "plots": [drawn(period.of_taxon(taxon), width) for taxon in period.chosen(first)],
            "health": [drawn(reading, width) for reading in period.of_instrument()],
        }

    def _with_models(self, series: Series, samples: pl.DataFrame) -> pl.DataFrame:
        """Add each sample's `model`, whether that is new, and whether its images are `here`."""

        def fact(name: str) -> pl.Expr:
            return pl.col("layout").replace_strict({n: a[name] for n, a in series.layouts.items()})

        return samples.with_columns(
            model=fact("model"),
            new_model=(fact("model") != fact("model").shift()).fill_null(False),
            here=fact("folder") == str(self._folder),
        )
