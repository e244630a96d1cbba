"""Specimens that show as runs of look-alikes, in the order of the files.

A sequence is the images of one class from one sample or day. A joint lies between an image and the
next. Where the ends of specimens are in doubt, a run is too long rather than too short.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxasieve.training.data.repeated_views.likeness import Likeness, is_nearer, random_partners
from taxasieve.training.data.splits import FEWEST_TO_JUDGE

_GLANCE, _WINDOW = 3000, 40
# How much nearer than a random image the next must be: in a film, and in one class's film alone.
# A day's light and water bring it up to 0.09 nearer.
_FILM, _FILM_OF_A_CLASS = 0.2, 0.3
# How much nearer than the third and fifth it must be, for a few views. A day makes that 0.04.
_VIEWS = 0.06
# Frames count as alike until this share of their likeness is left.
_FADED, _LONGEST_REACH, _NEAR = 0.25, 10, 0.3
# A fixed number of views must divide the sequences that hold this share of the images.
_LONGEST_PERIOD, _REGULAR = 12, 0.8
_SHORTEST_BLOCK, _LONGEST_RUN = 6, 50


def glance(classes: np.ndarray) -> np.ndarray:
    """Positions in windows that are spread over each class. `classes` must be sorted."""
    windows = []
    _, firsts, sizes = np.unique(classes, return_index=True, return_counts=True)
    for first, size in zip(firsts, sizes, strict=True):
        count = int(np.ceil(size * min(1, _GLANCE / len(classes)) / _WINDOW))
        for start in np.linspace(0, max(0, size - _WINDOW), count).astype(int):
            windows.append(first + start + np.arange(min(size, _WINDOW)))
    return np.unique(np.concatenate(windows))


@dataclass(frozen=True)
class Order:
    """`rows` in one order, with the sorted numbers of their classes and sequences."""

    rows: np.ndarray
    classes: np.ndarray
    sequences: np.ndarray
    likeness: Likeness

    def runs(self) -> np.ndarray:
        """The number of each row's run, or -1 where there are no repeated views."""
        seen = glance(self.classes)
        period, reach = self._period(seen), self._reach(seen)
        chosen = np.full(len(self.rows), bool(period or reach or self._has_views(seen)))
        if not chosen.any():
            own = (seen[self.classes[seen] == each] for each in np.unique(self.classes))
            if filmed := [some for some in own if self._is_filmed(some)]:
                seen = np.concatenate(filmed)
                chosen, reach = np.isin(self.classes, self.classes[seen]), self._reach(seen)
        runs = np.full(len(self.rows), -1)
        if len(among := np.flatnonzero(chosen)):
            cuts = self._breaks(among, reach) if reach else _blocks(self._apart(1, among))
            if period:
                places, lengths = self._places
                cuts = np.where(lengths % period == 0, places % period == 0, cuts)
            runs[among] = np.cumsum(cuts) - cuts
        return runs

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place in its sequence, from 1, and that sequence's length."""
        first, end = (np.searchsorted(self.sequences, self.sequences, s) for s in ("left", "right"))
        return np.arange(1, len(self.rows) + 1) - first, end - first

    def _apart(self, lag: int, among: np.ndarray) -> np.ndarray:
        """Each image's distance from the one `lag` places on; NaN if there is none `among` them."""
        paired = np.isin(among + lag, among)
        paired[paired] = self.sequences[among[paired]] == self.sequences[among[paired] + lag]
        found, first = np.full(len(among), np.nan), among[paired]
        found[paired] = self.likeness.distances(self.rows[first], self.rows[first + lag])
        return found

    def _by_chance(self, among: np.ndarray) -> np.ndarray:
        partners = random_partners(self.sequences[among])
        rows, paired = self.rows[among], partners >= 0
        return self.likeness.distances(rows[paired], rows[partners[paired]])

    def _reach(self, among: np.ndarray, margin: float = _FILM, errors: float = 4) -> int:
        """Over how many images the frames of a film stay alike, or 0 if this is no film."""
        far = self._by_chance(among)
        near = [_known(self._apart(lag, among)) for lag in range(1, _LONGEST_REACH + 1)]
        # Two cameras may take turns.
        if not any(is_nearer(each, far, margin, errors) for each in near[:2]):
            return 0
        means = np.array([each.mean() if len(each) else 1 for each in near])
        alike = means <= far.mean() - _FADED * (far.mean() - means[:2].min())
        return int(np.flatnonzero(alike)[-1]) + 1

    def _is_filmed(self, seen: np.ndarray) -> bool:
        """Whether one class is a film by itself, and does not just change with the season."""
        if not (reach := self._reach(seen, _FILM_OF_A_CLASS, 5)):
            return False
        among = np.flatnonzero(self.classes == self.classes[seen[0]])
        runs = self._breaks(among, reach).sum()
        return bool(runs >= max(FEWEST_TO_JUDGE, len(among) / _LONGEST_RUN))

    def _has_views(self, among: np.ndarray) -> bool:
        """Whether the next image is nearer than later ones, at odd lags: cameras may take turns."""
        near, third, fifth = (self._apart(lag, among) for lag in (1, 3, 5))
        whole = ~np.isnan(near + third + fifth)
        return is_nearer(near[whole], np.r_[third[whole], fifth[whole]], _VIEWS, 3.5)

    def _period(self, among: np.ndarray) -> int:
        """The fixed number of images a specimen, if cuts at that step part no look-alikes, or 0."""
        (places, lengths), joints = self._places, self._apart(1, among)
        chance = self._by_chance(among)
        for period in range(2, _LONGEST_PERIOD + 1):
            whole, cuts = lengths % period == 0, places[among] % period == 0
            within, between = (_known(joints[whole[among] & each]) for each in (~cuts, cuts))
            regular = whole.mean() >= _REGULAR and is_nearer(within, between, 0.1, 3.5)
            if regular and not is_nearer(between, chance, 0.04, 1):
                return period
        return 0

    def _breaks(self, among: np.ndarray, reach: int) -> np.ndarray:
        """Marks the joints that no pair of look-alikes spans."""
        spanned = np.zeros(len(among), bool)
        for lag in range(1, reach + 1):
            # The more pairs span a joint, the likelier it is that one is near by chance.
            near = self._apart(lag, among) <= _NEAR / np.sqrt(reach)
            for step in range(lag):
                spanned |= np.roll(near, step)
        return ~spanned


def _known(distances: np.ndarray) -> np.ndarray:
    return distances[~np.isnan(distances)]


def _blocks(joints: np.ndarray) -> np.ndarray:
    """Cut into blocks at the locally widest joints, for views that no single joint separates."""
    cuts, start = np.isnan(joints), 0
    for own in np.split(joints, np.flatnonzero(cuts[:-1]) + 1):
        first = 0
        while len(own) - first >= 2 * _SHORTEST_BLOCK:
            first += _SHORTEST_BLOCK - 1
            first += int(np.nanargmax(own[first : first + _SHORTEST_BLOCK])) + 1
            cuts[start + first - 1] = True
        start += len(own)
    return cuts
