"""The alerts that are on. They depend on the series and the time, not on earlier messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.counting.quantities.levels import ABOVE, BELOW, UNKNOWN
from taxasieve.prediction.drift import FINE
from taxasieve.station.clock import usual_gap
from taxasieve.station.series import BLIND, Series


class Episode(NamedTuple):
    """The rows of the sample that began it and of the one that ended it, if any has."""

    first: int
    end: int | None


class Hysteresis(NamedTuple):
    """An episode begins with `starting` readings in a row that are alarming.

    It ends with `ending` in a row that are not, or with one that is clear. So a value that hovers
    around its level raises one alert and not dozens.
    """

    starting: int
    ending: int

    def episodes(self, rows: np.ndarray, alarming: np.ndarray, clear: np.ndarray) -> list[Episode]:
        """`rows` are those of the samples that can tell. The two masks cover all samples."""
        alarming, clear, places = alarming[rows], clear[rows], np.arange(len(rows))
        changes = np.diff(alarming, prepend=False)
        run = places - np.maximum.accumulate(np.where(changes, places, 0)) + 1
        decisive = np.flatnonzero(
            np.where(alarming, run >= self.starting, clear | (run >= self.ending))
        )
        turns = decisive[np.diff(alarming[decisive], prepend=False)]
        firsts, ends = rows[turns[::2] - self.starting + 1].tolist(), rows[turns[1::2]].tolist()
        return list(map(Episode, firsts, [*ends, None]))


LEVEL, INSTRUMENT, CLOCK, DRIFT, SILENCE = "level", "instrument", "clock", "drift", "silence"
# The states that are alarming under each choice of --alert-when.
TRIGGERS = {"possible": ABOVE, "likely": ABOVE[:2], "certain": ABOVE[:1]}
_AT_ONCE, _DRIFTING = Hysteresis(starting=1, ending=3), Hysteresis(starting=3, ending=6)
# Unless it is given, silence is this many usual gaps between the latest samples, or an hour.
_GAPS, _LATEST, _HOUR = 6, 50, 3600


@dataclass(frozen=True)
class Policy:
    trigger: str = "likely"
    silence_hours: float | None = None
    # The address of the review page.
    link: str = "http://127.0.0.1:8765/"


@dataclass(frozen=True, eq=False)
class Subject:
    """What an alert can be about, in one series: a taxon's level, or the instrument's health.

    `alarming` marks the samples that speak for an alert. `names` are all that its taxon has had.
    """

    kind: str
    series: Series
    alarming: np.ndarray
    episodes: list[Episode]
    taxon: str = ""
    names: frozenset[str] = frozenset([""])

    @property
    def standing(self) -> Episode | None:
        return self.episodes[-1] if self.episodes and self.episodes[-1].end is None else None

    @property
    def latest(self) -> int:
        """The row of the newest sample that is alarming."""
        return int(np.flatnonzero(self.alarming)[-1])


def subjects_of(series: Series, policy: Policy, now: float) -> Iterator[Subject]:
    samples = series.samples
    every, never = np.arange(samples.height), np.zeros(samples.height, bool)
    misdated, backdated = samples["misdated"].to_numpy(), samples["backdated"].to_numpy()
    blind = samples["trouble"].eq_missing(BLIND).to_numpy()
    for taxon, names in series.watched.items():
        states = series.states(taxon).fill_null(UNKNOWN)
        above = states.is_in(TRIGGERS[policy.trigger]).to_numpy() & ~blind
        # A misdated sample is only probably in its place, so it ends no alert by itself.
        clear = (states == BELOW).to_numpy() & ~misdated
        tells = (states != UNKNOWN).to_numpy() & ~blind
        # One that is backdated may really be old, so it ends none that the others hold.
        for first, end in _AT_ONCE.episodes(every[tells & ~backdated], above, clear):
            tells[first:end] &= above[first:end] | ~backdated[first:end]
        found = _AT_ONCE.episodes(every[tells], above, clear)
        yield Subject(LEVEL, series, above, found, taxon, names)
    troubled = samples["trouble"].is_not_null().to_numpy()
    for kind, marked in ((INSTRUMENT, troubled), (CLOCK, misdated)):
        yield Subject(kind, series, marked, _AT_ONCE.episodes(every, marked, never))
    judged = samples.select(pl.col("drift").is_not_null() & ~pl.col("scant")).to_series().to_numpy()
    drifted = judged & (samples["advice"] != FINE).fill_null(False).to_numpy()
    yield Subject(DRIFT, series, drifted, _DRIFTING.episodes(every[judged], drifted, never))
    silent = now - samples["arrived"].to_numpy().max() > _silence(series, policy)
    last = (every == every[-1]) & silent
    yield Subject(SILENCE, series, last, _AT_ONCE.episodes(every, last, never))


def _silence(series: Series, policy: Policy) -> float:
    if policy.silence_hours:
        return policy.silence_hours * _HOUR
    moments = series.samples["moment"].tail(_LATEST).to_numpy()
    return max(_HOUR, _GAPS * (usual_gap(moments) or 0)) if len(moments) > 2 else inf
