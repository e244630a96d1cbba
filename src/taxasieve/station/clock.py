"""Puts a series in order although the instrument's clock may have been wrong."""

import numpy as np
import polars as pl

_HOUR, _DAY = 3600, 86_400
# A clock has leapt where two samples are this far apart, and this many usual gaps. That is longer
# than a winter's pause.
_LEAP, _GAPS = 300 * _DAY, 10
# It takes this many samples for a later date to be believed over an earlier one.
_ENOUGH = 3
# Samples that span more than this and come within an hour are from an archive, not an instrument.
_ARCHIVE = 3 * _DAY


def in_order(samples: pl.DataFrame) -> pl.DataFrame:
    """Sort a series by `time`, and add `misdated` and a `moment` at which to draw each sample.

    One that is misdated or has no time follows the latest sample that came before it. `turn` is
    the order in which they came, and `arrived` is when, by this computer's clock.
    """
    time, arrived, turn = (samples[name].to_numpy() for name in ("time", "arrived", "turn"))
    samples = samples.with_columns(misdated=_misdated(time, arrived, turn))
    believed = pl.when(~pl.col("misdated")).then("time")
    samples = samples.sort("turn").sort(
        believed.fill_null(believed.cum_max().forward_fill()),
        believed.is_null(),
        pl.when(believed.is_not_null()).then("sample"),
        maintain_order=True,
    )
    moments = samples.select(believed).to_series().to_numpy()
    known, rows = np.flatnonzero(~np.isnan(moments)), np.arange(len(moments))
    if not len(known):
        return samples.with_columns(moment="arrived")
    beyond = (rows - np.clip(rows, known[0], known[-1])) * (usual_gap(moments[known]) or 1)
    return samples.with_columns(moment=np.interp(rows, known, moments[known]) + beyond)


def usual_gap(times: np.ndarray) -> float | None:
    """The median of the seconds between these sorted times."""
    return float(np.quantile(np.diff(times), 0.5, method="lower")) if len(times) > 1 else None


def _misdated(time: np.ndarray, arrived: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Dated after they came, or beyond a leap that goes against the order in which they came."""
    wrong = time > arrived + _DAY
    dated = np.flatnonzero(~np.isnan(time) & ~wrong)
    dated = dated[np.lexsort((turn[dated], time[dated]))]
    leap = max(_LEAP, _GAPS * (usual_gap(time[dated]) or 0))
    eras = np.split(dated, np.flatnonzero(np.diff(time[dated]) > leap) + 1)
    if len(eras) == 1:
        return wrong
    long = [era for era in eras if len(era) >= _ENOUGH]
    main = long[-1] if long else min(eras, key=lambda era: turn[era].min())
    for era in eras:
        if time[era[0]] > time[main[-1]]:
            wrong[era] = turn[era] < turn[main[-1]]
        elif era is not main and turn[era[-1]] > turn[main].min():
            together = era[arrived[era] > arrived[era[-1]] - _HOUR]
            if time[era[-1]] - time[together[0]] <= _ARCHIVE:
                wrong[era] = turn[era] > turn[main].min()
    return wrong
