"""Orders individuals by how much an expert's answer would settle a question, and says when to stop.

An answer is worth the variance, over the answers that may come, of what would then be expected. It
changes that most where it may be the only individual of its taxon. So one is asked for to confirm
each doubtful taxon, and then those that may be of a taxon which is not yet on the list.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

# Only so many of a sample's individuals are weighed against each other in one round.
_MOST_CANDIDATES = 2000


@dataclass(frozen=True)
class Doubts:
    """A sample's undecided individuals, with their (individuals, taxa) `chances`.

    `all_wrong` and `no_strays` are each taxon's, as in `Beliefs`.
    """

    chances: np.ndarray
    all_wrong: np.ndarray
    no_strays: np.ndarray

    @classmethod
    def joined(cls, pieces: Sequence["Doubts"]) -> "Doubts":
        return cls(
            np.concatenate([each.chances for each in pieces]),
            np.prod([each.all_wrong for each in pieces], axis=0),
            np.prod([each.no_strays for each in pieces], axis=0),
        )

    @property
    def absent(self) -> np.ndarray:
        return np.asarray(self.all_wrong * self.no_strays)

    def strays(self) -> np.ndarray:
        """Each individual's part in the log of `no_strays`."""
        parts = self.chances.copy()
        parts[np.arange(len(parts)), parts.argmax(1)] = 0
        return np.asarray(parts * np.log(self.no_strays + 1e-300) / (parts.sum(0) + 1e-30))


class Question(Protocol):
    def worth(self, chances: np.ndarray, alone: np.ndarray) -> np.ndarray:
        """Of each individual's answer. `alone` is the chance that no other is of each taxon."""

    def is_settled(self, chances: np.ndarray, absent: np.ndarray) -> bool: ...


@dataclass(frozen=True)
class Presences:
    """Which of the `wanted` taxa are present, with at most `risk` of any mistake."""

    wanted: np.ndarray
    risk: float

    def worth(self, chances: np.ndarray, alone: np.ndarray) -> np.ndarray:
        return np.asarray((chances * (1 - chances) * alone**2) @ self.wanted)

    def is_settled(self, chances: np.ndarray, absent: np.ndarray) -> bool:
        return bool(np.minimum(absent, 1 - absent) @ self.wanted <= self.risk)


@dataclass(frozen=True)
class Value:
    """An index, which changes by `first` with a taxon's first individual, and then by `further`.

    It is settled once no more than this `variance` is left.
    """

    first: np.ndarray
    further: np.ndarray
    variance: float

    def worth(self, chances: np.ndarray, alone: np.ndarray) -> np.ndarray:
        return _variances(chances, alone * self.first + (1 - alone) * self.further)

    def left(self, chances: np.ndarray, absent: np.ndarray) -> float:
        """The index's variance, if mistakes were independent."""
        of_presence = absent * (1 - absent) @ (self.first - self.further) ** 2
        return float(of_presence + _variances(chances, self.further).sum())

    def is_settled(self, chances: np.ndarray, absent: np.ndarray) -> bool:
        return self.left(chances, absent) <= self.variance


def _variances(chances: np.ndarray, values: np.ndarray) -> np.ndarray:
    means = (chances * values).sum(1, keepdims=True)
    return np.asarray((chances * (values - means) ** 2).sum(1))


def in_order(
    doubts: Doubts, question: Question, able: np.ndarray, most: int
) -> Iterator[tuple[int, float]]:
    """Up to `most` of those that an expert is `able` to name, each with its worth.

    It ends where the likeliest answers would settle the question.
    """
    chances, all_wrong, strays = doubts.chances.copy(), doubts.all_wrong.copy(), doubts.strays()
    logs, rows = strays.sum(0), np.flatnonzero(able)
    for turn in range(min(most, len(rows))):
        absent = all_wrong * np.exp(logs)
        if turn and question.is_settled(chances, absent):
            return
        some = chances[rows]
        worth = question.worth(some, np.minimum(absent / np.maximum(1 - some, 1e-6), 1))
        # Where nothing seems to matter and the question is still open, the most doubtful goes
        # first.
        worth = worth + 1e-12 * (1 - some.max(1))
        best = int(rows[place := worth.argmax()])
        yield best, float(worth[place])
        all_wrong[chances[best].argmax()] = 0
        logs, chances[best], worth[place] = logs - strays[best], 0, -np.inf
        rows = rows[np.argsort(-worth, kind="stable")[:-1][: max(most, _MOST_CANDIDATES)]]
