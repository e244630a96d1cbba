"""What each plot of the station page shows: a taxon or the instrument, over one period."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.counting.outputs.tables import MILLILITRES, UNITS, common_unit, fitting_unit
from taxasieve.counting.quantities.levels import STATES, TOO_FEW, UNKNOWN
from taxasieve.station import record
from taxasieve.station.clock import usual_gap
from taxasieve.station.series import EMPTY, UNREADABLE, Series, amounts_of, place_of

_DAY, _PLOTS = 86_400, 8
# Up to this many samples at either end may be strays, if there are this many others and the pause
# between them is this many usual gaps.
_STRAYS, _OTHERS, _GAPS = 2, 5, 10
_FIGURES = ("value", "lower", "upper")


@dataclass(frozen=True)
class Reading:
    """`rows` are a period's samples with `value`, `lower`, `upper` and `alert`, each maybe null."""

    title: str
    unit: str
    rows: pl.DataFrame
    taxon: str | None = None
    level: float | None = None
    # Whether it is the low values that ask for a look.
    dips: bool = False


def last_days(series: Series, days: float) -> pl.DataFrame:
    """The samples of so many days up to the newest, each with its `row` in the series.

    A sample or two far from all others would empty the period or squash it into a corner, whether
    or not their date is right. Their `moment` is put beside the others', and they are `moved`.
    """
    moments = series.samples["moment"].to_numpy().copy()
    if len(moments) >= _OTHERS + _STRAYS:
        gap = usual_gap(moments) or 1
        inner = moments[-_STRAYS - 1] - moments[_STRAYS]
        longest = max(min(inner, days * _DAY), _GAPS * gap)
        pauses = np.diff(moments)
        for row in np.flatnonzero(pauses > longest):
            if row < _STRAYS and pauses[row] > inner:
                moments[: row + 1] += pauses[row] - gap
            elif row >= len(pauses) - _STRAYS:
                moments[row + 1 :] -= pauses[row] - gap
    placed = pl.lit(pl.Series(moments))
    samples = series.samples.with_row_index("row").with_columns(
        moment=placed, moved=pl.col("misdated") | (pl.col("moment") != placed)
    )
    return samples.filter(pl.col("moment") >= moments[-1] - days * _DAY)


def packed_amounts(db: record.Database, samples: pl.DataFrame) -> list[bytes]:
    query = f"SELECT sample, amounts FROM counts WHERE sample {record.ANY}"
    names = samples["sample"].to_list()
    found = dict(db.execute(query, record.many(names)))
    return [found[name] for name in names]


class Period:
    """`samples` are from `last_days`, and `packed` from `packed_amounts`."""

    def __init__(self, series: Series, samples: pl.DataFrame, packed: Sequence[bytes]) -> None:
        self._series, self._samples, self._packed = series, samples, packed
        self._layouts = samples["layout"].to_numpy()
        self._newest = series.layouts[self._layouts[-1]]
        self.taxa = {label: (measure, level) for label, measure, level in self._newest["taxa"]}
        self._usual_ml = samples.select(pl.col("volume_ml").median()).item()
        with_level = (measure for measure, level in self.taxa.values() if level is not None)
        self._common = common_unit(with_level, self._usual_ml)

    @cached_property
    def _amounts(self) -> dict[int, np.ndarray]:
        """For each layout, the (samples, taxa, 2, 3) amounts of the samples that have it."""
        found = {}
        for layout in np.unique(self._layouts).tolist():
            rows = np.flatnonzero(self._layouts == layout).tolist()
            joined = amounts_of(b"".join(self._packed[row] for row in rows))
            found[layout] = joined.reshape(len(rows), -1, 2, 3)
        return found

    def chosen(self, first: Sequence[str | None]) -> list[str]:
        """All of `first`. While there is room, the watched taxa follow, and then the others.

        They go by their gravest state in the period, and then the commonest first.
        """
        totals = np.nansum(self._amounts[self._layouts[-1]][:, :, 1, 0], 0)
        commonest = [list(self.taxa)[place] for place in np.argsort(-totals, kind="stable")]
        gravest = {
            name: min(map((*STATES, None).index, self._states(name).unique()))
            for name in self._series.watched
        }
        rest = sorted(commonest, key=lambda name: gravest.get(name, len(STATES)))
        needed = list(dict.fromkeys(name for name in first if name and name in self.taxa))
        return list(dict.fromkeys(needed + rest))[: max(_PLOTS, len(needed))]

    def _states(self, taxon: str) -> pl.Series:
        return self._series.states(taxon).gather(self._samples["row"])

    def of_taxon(self, taxon: str) -> Reading:
        """In the unit of its level, if it has one. Without any volume, the counts are shown."""
        measure, level = self.taxa[taxon]
        measure = self._common.column if level is None else measure
        former = self._newest.get("former", {}).get(taxon, ())
        figures = np.full((self._samples.height, 2, 3), np.nan)
        for number, amounts in self._amounts.items():
            layout = self._series.layouts[number]
            if (place := place_of(taxon, former, layout)) is not None:
                scale = _scale(layout["taxa"][place][1], measure)
                figures[self._layouts == number] = amounts[:, place] * [[scale], [1]]
        figures[self._samples["trouble"].is_in([EMPTY, UNREADABLE]).fill_null(False)] = np.nan
        counted = bool(np.isnan(figures[:, 0, 0]).all() and not np.isnan(figures[:, 1, 0]).all())
        own = pl.from_numpy(figures[:, int(counted)], _FIGURES, orient="row").fill_nan(None)
        blind = pl.when(pl.col("value").is_null() | pl.col("scant")).then(pl.lit(UNKNOWN))
        rows = self._samples.hstack(own).with_columns(estimate=figures[:, 1, 0])
        rows = rows.with_columns(scant=TOO_FEW).with_columns(
            alert=pl.coalesce(self._states(taxon), blind)
        )
        unit = UNITS["estimate" if counted else measure]
        return Reading(taxon, unit, rows, taxon, None if counted else level)

    def of_instrument(self) -> list[Reading]:
        water, nothing = fitting_unit(self._usual_ml), pl.lit(None, pl.Float64)
        volume, images = pl.col("volume_ml"), pl.col("size") + pl.col("unreadable")
        rate = pl.when(volume > 0).then(images / volume * self._common.millilitres)
        per = UNITS[self._common.column].replace("individuals", "images")
        unknown = pl.when(pl.col("trouble").is_not_null() | pl.col("scant")).then(pl.lit(UNKNOWN))
        samples = self._samples.with_columns(lower=nothing, upper=nothing, alert=unknown)
        cases = (
            ("Volume", f"{water.name} analysed", volume / water.millilitres, True),
            ("Trigger rate", per, rate, False),
            ("Familiarity", "% like the training images", 100 * pl.col("familiar"), True),
        )
        return [
            Reading(title, unit, samples.with_columns(value=value), dips=dips)
            for title, unit, value, dips in cases
        ]


def _scale(stored: str, shown: str) -> float:
    """What turns one column of the counts into another. NaN if no factor does."""
    if stored == shown:
        return 1
    return MILLILITRES.get(shown, np.nan) / MILLILITRES.get(stored, np.nan)
