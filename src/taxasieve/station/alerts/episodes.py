"""From a series of readings to the stretches of it that deserve one alert each."""

from typing import NamedTuple

import numpy as np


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
