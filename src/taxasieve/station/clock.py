"""Puts a series in order although the instrument's clock may have been wrong. Times are seconds."""

import numpy as np
import polars as pl

_HOUR, _DAY = 3600, 86_400
# A clock may be this much fast, or this much if it keeps local time.
_FAST, _ZONES = _HOUR / 2, 15 * _HOUR
# No sample is this late, and this many usual gaps. The clock has leapt.
_LEAP, _GAPS = 20 * _DAY, 100
# It takes this many samples in a row to show how a clock runs.
_ENOUGH = 3
# Old samples that span more than this and come within an hour are from an archive.
_ARCHIVE = 3 * _DAY


def in_order(samples: pl.DataFrame) -> pl.DataFrame:
    """Sort a series by `time`, and add `misdated`, `backdated` and the `moment` of each sample.

    One that is misdated or has no time follows the latest sample that came before it. `turn` is
    the order in which they came or last changed, and `arrived` is when they first came, by this
    computer's clock. No sample is taken to be later than that.
    """
    samples = samples.sort("arrived", "turn")
    time, arrived = samples["time"].to_numpy(), samples["arrived"].to_numpy()
    ahead = _ahead(time - arrived)
    time = np.where(ahead, np.nan, np.minimum(time, arrived))
    leap = max(_LEAP, _GAPS * (usual_gap(np.sort(time[~np.isnan(time)])) or 0))
    ahead |= _strays(time, leap)
    time[ahead] = np.nan
    behind = _backdated(time, arrived, leap)
    time[behind] = np.nan
    believed = pl.col("moment")
    samples = samples.with_columns(
        misdated=ahead | behind, backdated=behind, moment=pl.Series(time).fill_nan(None)
    )
    samples = samples.sort("turn").sort(
        believed.fill_null(believed.cum_max().forward_fill()),
        believed.is_null(),
        pl.when(believed.is_not_null()).then(pl.struct("time", "sample")),
        maintain_order=True,
    )
    moments = samples["moment"].to_numpy()
    known, rows = np.flatnonzero(~np.isnan(moments)), np.arange(len(moments))
    if not len(known):
        return samples.with_columns(moment="arrived")
    beyond = (rows - np.clip(rows, known[0], known[-1])) * (usual_gap(moments[known]) or 1)
    return samples.with_columns(moment=np.interp(rows, known, moments[known]) + beyond)


def usual_gap(times: np.ndarray) -> float | None:
    """The median of the seconds between these sorted times."""
    return float(np.quantile(np.diff(times), 0.5, method="lower")) if len(times) > 1 else None


def _ahead(lead: np.ndarray) -> np.ndarray:
    """Marks the samples that are dated after they came, unless a run of them shows local time."""
    early = pl.col("lead") > _FAST
    brief = pl.len().over(early.rle_id()) < _ENOUGH
    rows = pl.DataFrame({"lead": np.nan_to_num(lead)})
    return rows.select((pl.col("lead") > _ZONES) | (early & brief))[:, 0].to_numpy(writable=True)


def _strays(time: np.ndarray, leap: float) -> np.ndarray:
    """Marks a sample or two that lie a leap after all others, which then went on without them.

    `time` is in the order of arrival, and NaN where it is not believed.
    """
    found, dated = np.zeros(len(time), bool), np.argsort(time)[: (~np.isnan(time)).sum()]
    leaps = np.flatnonzero(np.diff(time[dated]) > leap)
    if len(leaps := leaps[(leaps >= _ENOUGH - 1) & (leaps >= len(dated) - _ENOUGH)]):
        newest, later = dated[leaps[0]], dated[leaps[0] + 1 :]
        found[later] = (later < newest) & (later > dated[: leaps[0] + 1].min())
    return found


def _backdated(time: np.ndarray, arrived: np.ndarray, leap: float) -> np.ndarray:
    """Marks the samples of a clock that was set back, as against those that merely come late.

    They are a leap behind one that came earlier, or they keep coming at the pace of their times.
    """
    lag = np.fmax.accumulate(time) - time
    rows = pl.DataFrame({"time": time, "arrived": arrived, "lag": lag}).fill_nan(None)
    late, far = (pl.col("lag") > 0).fill_null(False), (pl.col("lag") > leap).fill_null(False)

    def span(name: str) -> pl.Expr:
        return pl.col(name).max() - pl.col(name).min()

    archive = (span("time") > _ARCHIVE).over(far, pl.col("arrived") // _HOUR)
    keeps_pace = (pl.len() >= _ENOUGH) & (span("arrived") / span("time")).is_between(0.5, 2)
    return rows.select((far & ~archive) | (late & keeps_pace.over(late.rle_id())))[:, 0].to_numpy()
