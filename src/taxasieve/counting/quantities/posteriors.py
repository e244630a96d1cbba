"""Shares out a piece's estimated counts among its individuals, so that their sizes can be added.

An estimate says how many belong to a taxon, and not which. Those that the model finds most
probable are taken first: its odds are scaled until each taxon's add up to the count.
"""

from typing import NamedTuple

import numpy as np

from taxasieve.counting.estimators.interval import TAIL, Z
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.pieces import Piece

_FLOOR, _ROUNDS = 1e-7, 200
_SHIFTS = np.array([-24, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12, 24], np.float32)
# What `Posteriors.add_up` gives. `square` is the sum of squares, and `heaviest` the most that
# one more individual may be expected to add.
SUMS = ("validated", "estimate", "low", "high", "square", "heaviest")


class Posteriors(NamedTuple):
    """(individuals, rows): the chance of belonging to a row at its estimate and at its limits."""

    usual: np.ndarray
    fewest: np.ndarray
    most: np.ndarray
    # 1 where a person said so.
    decided: np.ndarray

    @classmethod
    def of(
        cls,
        piece: Piece,
        members: np.ndarray,
        limits: np.ndarray,
        strange: np.ndarray | None = None,
    ) -> "Posteriors":
        """`members` is (rows, labels) and begins with each label's own. `limits` is (3, rows).

        `strange` is each individual's chance of being unfamiliar, which is then the last label.
        """
        rest, labels, groups = piece.decided == UNDECIDED, members.shape[1], members.T.astype("f4")
        decided = np.where(rest[:, None], np.float32(0), groups[piece.decided])
        usual, fewest, most = decided.copy(), decided.copy(), decided.copy()
        if rest.any():
            estimate, low, high = np.maximum(limits - decided.sum(0), 0)
            scores = np.pad(piece.scores[rest], ((0, 0), (0, labels - piece.scores.shape[1])))
            if strange is not None:
                scores *= 1 - strange[rest, None]
                scores[:, -1] = strange[rest]
            soft = _scaled(scores + _FLOOR, estimate[:labels]) @ groups
            # The model's own count is that of the individuals that it named.
            named = np.allclose(
                np.bincount(piece.predicted[rest], minlength=labels), estimate[:labels]
            )
            usual[rest] = groups[piece.predicted[rest]] if named else soft
            fewest[rest], most[rest] = _shifted(soft + _FLOOR * scores @ groups, low, high)
        return cls(usual, fewest, most, decided)

    def of_some(self, individuals: np.ndarray | slice, rows: slice) -> "Posteriors":
        return Posteriors(*(each[individuals, rows] for each in self))

    def add_up(self, amounts: np.ndarray) -> np.ndarray:
        """The (`SUMS`, rows) of (individuals, 1 or rows) amounts.

        The limits allow for the count's own, for the chance that goes with each doubtful
        individual, and at least for the one individual that matters most.
        """
        usual, fewest, most, decided = self
        validated, estimate, least, greatest = (
            (each * amounts).sum(0) for each in (decided, usual, fewest, most)
        )
        chance = Z * np.sqrt((usual * (1 - usual).clip(0) * amounts**2).sum(0))
        lost = (usual * (fewest < 1 - TAIL) * amounts).max(0)
        gained = ((1 - usual) * (most > TAIL) * amounts).max(0)
        below = np.maximum(np.hypot(np.maximum(estimate - least, 0), chance), lost)
        above = np.maximum(np.hypot(np.maximum(greatest - estimate, 0), chance), gained)
        high = np.minimum(estimate + above, ((most > 0) * amounts).sum(0))
        # A taxon that was not seen is taken to be as large as what resembles it most.
        alike = most + _FLOOR**2
        typical = (alike * amounts**2).sum(0) / np.maximum((alike * amounts).sum(0), 1e-300)
        seen = ((usual > 0.25) * amounts).max(0)
        return np.array(
            [
                validated,
                estimate,
                np.maximum(estimate - below, validated),
                np.maximum(high, estimate),
                (usual * amounts**2).sum(0),
                np.where(seen > 0, seen, typical),
            ]
        )


def _scaled(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Scale each column and then each row, in turn, until the columns add up to the counts.

    Where those are fewer than the individuals, a further column takes the rest.
    """
    table = np.c_[scores, 1 + 1e-3 - scores.max(1)].astype(float)
    wanted = np.r_[counts, max(len(scores) - counts.sum(), 0)]
    wanted *= len(scores) / wanted.sum()
    rows = np.ones(len(scores))
    for _ in range(_ROUNDS):
        columns = wanted / (rows @ table)
        earlier, rows = rows, 1 / (table @ columns)
        if np.abs(rows / earlier - 1).max() < 1e-3:
            break
    return (table * columns * rows[:, None])[:, :-1].astype(np.float32)


def _shifted(shares: np.ndarray, *counts: np.ndarray) -> list[np.ndarray]:
    """For each of `counts`, the shares with each column's odds scaled to add up to it."""
    shares = np.clip(shares, 1e-12, 1 - 1e-6)
    against = (1 - shares) / shares
    reached = np.array([(1 / (1 + against * np.exp(-shift))).sum(0) for shift in _SHIFTS]).T
    found = []
    for wanted in map(np.nan_to_num, counts):
        logs = zip(np.log(wanted + 1e-9), np.log(reached + 1e-9), strict=True)
        shifts = np.array([np.interp(goal, steps, _SHIFTS) for goal, steps in logs], np.float32)
        found.append(1 / (1 + against * np.exp(-shifts)))
    return found
