"""Gathers the pieces of a count into whole communities, and hands each on once it is complete."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from taxasieve.core.files import digest
from taxasieve.counting.communities.beliefs import Answers, Beliefs, Lessons
from taxasieve.counting.communities.drawing import KINDS, draw_community
from taxasieve.counting.communities.odds import Evidence, Odds
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.evidence import PieceCounter, PieceCounts
from taxasieve.counting.pieces import Piece
from taxasieve.counting.taxa import DROPPED, Taxa
from taxasieve.store.individuals import answered
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.results import ResultsFolder

DRAWS = 1000
KIND_NAMES = [f"{UNFAMILIAR} {number}" for number in range(1, KINDS + 1)]


@dataclass(frozen=True)
class Roster:
    """The `names` in the rows of a count. Draws have a column for each, and then `KIND_NAMES`.

    `members` (labels + 1, names + 1) adds up the labels of `Beliefs`. The last of each is for all
    kinds that nobody has named. `living` has the names of which the taxon table says so or not.
    """

    taxa: Taxa
    names: list[str]
    members: np.ndarray
    living: dict[str, bool]

    @classmethod
    def of(cls, taxa: Taxa, facts: pl.DataFrame) -> "Roster":
        own = facts.filter(~pl.col("grouped"))
        names = [x for x in dict.fromkeys(own["group"]) if x not in (DROPPED, UNFAMILIAR)]
        members = np.array([*own["group"], UNFAMILIAR])[:, None] == np.array([*names, UNFAMILIAR])
        said = own.drop_nulls("said_to_live").group_by("group").agg(pl.col("said_to_live").any())
        return cls(taxa, names, members.astype(np.float32), dict(said.rows()))

    def added_up(self, drawn: np.ndarray) -> np.ndarray:
        """From the columns of `draw_community`."""
        named = np.rint(drawn[:, :-KINDS] @ self.members[:-1].astype(float)).astype(np.int64)
        kinds = drawn[:, -KINDS:].copy()
        kinds[:, 0] += named[:, -1]
        return np.c_[named[:, :-1], kinds]


@dataclass
class Community:
    """One unit's (draws, columns) imaged `counts`, and `totals`: those over their fractions.

    It is not `supported` where nothing is known of the model's mistakes on such images.
    """

    unit: str
    counts: np.ndarray
    totals: np.ndarray
    supported: bool = True
    size: int = 0


class Taker(Protocol):
    draws: int

    def begin(self, roster: Roster) -> None: ...

    def see(self, piece: Piece, beliefs: Beliefs) -> None:
        """Each piece, before its community is taken."""

    def take(self, community: Community) -> None:
        """Each unit that has any individuals."""


class Communities:
    """`units` have their `size`, and `fair` are the ids of `fair_ids`."""

    def __init__(
        self, taker: Taker, taxa: Taxa, facts: pl.DataFrame, units: pl.DataFrame, fair: pl.Series
    ) -> None:
        self._taker, self._roster, self._fair = taker, Roster.of(taxa, facts), set(fair)
        self._sizes, self._lessons = dict(units["unit", "size"].rows()), Lessons(len(taxa.labels))
        self._open: dict[str, Community] = {}
        taker.begin(self._roster)

    def _fair_in(self, piece: Piece) -> np.ndarray:
        fair = piece.decided != UNDECIDED
        fair[fair] = [name in self._fair for name in piece.rows["id"].filter(fair)]
        return np.asarray(fair)

    def _decided(self, piece: Piece, evidence: Evidence) -> np.ndarray:
        """The label of a merged class is no new taxon. It stands for the likeliest of its parts."""
        decided, today = piece.decided.copy(), np.array([*self._roster.taxa.today.values()])
        known = evidence.shares > 0
        for label in np.unique(decided[(decided != UNDECIDED) & ~known[decided]]):
            if len(parts := np.flatnonzero(known & (today == today[label]))):
                own = decided == label
                decided[own] = parts[evidence.chances[own][:, parts].argmax(1)]
        return np.asarray(decided)

    def answered_in(self, results: ResultsFolder, samples: pl.DataFrame) -> pl.DataFrame:
        """Those of the `samples` whose `unit` has any fair answer."""
        own = answered(results).filter(pl.col("id").is_in(self._fair)).select("sample").unique()
        return samples.filter(
            pl.col("sample").is_in(own.collect()["sample"].implode()).any().over("unit")
        )

    def learn(self, counter: PieceCounter, pieces: Iterable[Piece]) -> None:
        """From the answers in all samples, before any is drawn."""
        for piece in pieces:
            if (fair := self._fair_in(piece)).any():
                evidence = counter.evidence(piece)
                odds = Odds.of(evidence, decided := self._decided(piece, evidence))
                self._lessons.add(Answers.of(odds, evidence.shares > 0, decided, fair))

    def add(self, piece: Piece, evidence: Evidence, counts: PieceCounts) -> None:
        decided = self._decided(piece, evidence)
        beliefs = Beliefs.of(evidence, decided, self._fair_in(piece), self._lessons)
        self._taker.see(piece, beliefs)
        if not self._taker.draws:
            return
        estimated = ~np.isnan(counts.limits[2, : len(evidence.shares)]) & (evidence.shares > 0)
        # The pieces of a unit share one model's errors, so they share their random numbers.
        rng = np.random.default_rng(int(digest(piece.unit), 16))
        given = np.bincount(piece.decided[decided != UNDECIDED], minlength=len(estimated))
        drawn = draw_community(
            beliefs, lambda *how: counts.draw(*how) - given, estimated, self._taker.draws, rng
        )
        drawn = self._roster.added_up(drawn)
        found = self._open.setdefault(piece.unit, Community(piece.unit, 0 * drawn, 0.0 * drawn))
        found.counts += drawn
        found.totals += piece.weight * drawn
        found.supported &= bool(estimated.any())
        found.size += piece.rows.height
        if found.size >= self._sizes[piece.unit]:
            self._taker.take(self._open.pop(piece.unit))
