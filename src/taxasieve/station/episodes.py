"""From a series of readings to the stretches of it that deserve one alert each."""

from collections.abc import Iterable
from typing import NamedTuple

# A reading is surely below its level, between the two, above by its estimate, or surely above.
BELOW, UNCERTAIN, ABOVE, SURELY = range(4)


class Reading(NamedTuple):
    moment: float
    sample: str
    state: int


class Episode(NamedTuple):
    first: Reading
    # The reading that ended it.
    last: Reading | None


class Rule(NamedTuple):
    """It starts with `starting` readings in a row that reach `state`.

    It ends with `ending` in a row that do not, or with one that is surely below. So a value that
    hovers around its level raises one alert and not dozens.
    """

    state: int
    starting: int
    ending: int

    def episodes(self, readings: Iterable[Reading]) -> list[Episode]:
        found: list[Episode] = []
        run: list[Reading] = []
        for reading in readings:
            active = bool(found) and found[-1].last is None
            run = [*run, reading] if (reading.state >= self.state) != active else []
            if not active and len(run) >= self.starting:
                found.append(Episode(run[0], None))
                run = []
            elif active and (len(run) >= self.ending or reading.state == BELOW):
                found[-1], run = Episode(found[-1].first, reading), []
        return found
