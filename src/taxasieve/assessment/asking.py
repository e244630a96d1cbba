"""Finds the individuals that an expert should see next, to settle one question in every sample."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from taxasieve.assessment.assessing import Assessor, generator_of, limits_of
from taxasieve.assessment.indices import INDICES
from taxasieve.assessment.settling import Doubts, Presences, Question, Value, in_order
from taxasieve.assessment.standards import SURE, Standards, require_index
from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.communities.beliefs import Beliefs
from taxasieve.counting.communities.collecting import Community, Roster
from taxasieve.counting.pieces import Piece

TAXA, STATUS = "taxa", "status"
# A list or a taxon is settled with this chance of a mistake. The beliefs overstate it, so it leaves
# 95% of lists right in `benchmarks.assessment.indices --dev`.
_RISK = 0.06
# A round aims to leave between these shares of an index's variance. Its answers will change the
# aim.
_LEFT = 0.15, 0.7
MOST_INDIVIDUALS = 200_000
_ASKED = {"id": pl.String, "sample": pl.String, "turn": pl.Int64, "worth": pl.Float64}


class Asker(Assessor):
    """`about` is `TAXA`, `STATUS`, an index or a taxon. The `passed` ids were found too hard."""

    def __init__(
        self, standards: Standards, about: str, within: float, most: int, passed: Collection[str]
    ) -> None:
        super().__init__(standards)
        self._about = about.lower() if about.lower() in (TAXA, STATUS, *INDICES) else about
        self._within, self._most, self._passed = within, most, passed
        if self._about == STATUS and standards.limits is None:
            raise TaxasieveError("To settle the status, give the class limits with --limits.")
        # Presence is judged from the beliefs alone.
        self.draws = self.draws if self._about in (STATUS, *INDICES) else 1
        self._pieces: dict[str, list[tuple[pl.Series, Doubts]]] = defaultdict(list)
        self._asked: list[tuple[str, str, int, float]] = []
        self.settled: dict[str, bool] = {}

    def begin(self, roster: Roster) -> None:
        super().begin(roster)
        # No check can tell the family of a name.
        self.indices = replace(self.indices, extremes=False)
        taxa = self.indices.taxa
        # From the labels of `Beliefs` to the taxa, the unnamed kinds, and what is no organism.
        count = len(taxa.taxa)
        codes = np.r_[np.where(taxa.codes < 0, count + 1, taxa.codes), count]
        self._members = roster.members @ np.eye(count + 2, dtype=np.float32)[codes]
        self._members[:, -1] += self._members.sum(1) == 0
        self._wanted = np.r_[np.ones(count + 1), 0]
        limits = self.standards.limits
        self._indices = (
            [self._about]
            if limits is None or self._about != STATUS
            else limits["index"].unique().sort().to_list()
        )
        if self._about in INDICES:
            require_index(self.indices, self._about)
        elif self._about not in (TAXA, STATUS):
            own = np.isin(taxa.labels, taxa.labels_named(self._about, INDICES))
            inside = (roster.members[:, :-1] @ own)[:, None]
            self._members, self._wanted = np.c_[inside, 1 - inside], np.array([1.0, 0])

    def see(self, piece: Piece, beliefs: Beliefs) -> None:
        held = self._pieces[piece.unit]
        if len(beliefs.rows) + sum(len(ids) for ids, _ in held) > MOST_INDIVIDUALS:
            raise TaxasieveError(
                f"'{piece.unit}' has over {MOST_INDIVIDUALS:,} individuals, too many to settle "
                "one by one. Ask by sample, or draw checks with `taxasieve audit --aim`."
            )
        products = (
            np.where(self._members > 0, each[:, None], 1).prod(0)
            for each in (beliefs.all_wrong, beliefs.no_strays)
        )
        doubts = Doubts(beliefs.chances @ self._members, *products)
        held.append((piece.rows["id"].gather(beliefs.rows), doubts))

    def take(self, community: Community) -> None:
        ids, doubts = zip(*self._pieces.pop(community.unit), strict=True)
        names, joined = pl.concat(ids), Doubts.joined(doubts)
        question = self._question(community, joined)
        self.settled[community.unit] = question is None
        if question:
            able = ~names.is_in(self._passed).to_numpy()
            for turn, (row, worth) in enumerate(in_order(joined, question, able, self._most)):
                self._asked.append((names[row], community.unit, turn, worth))

    def _question(self, community: Community, doubts: Doubts) -> Question | None:
        """None if it is settled. Where the model's mistakes are unknown, all must be seen."""
        if not len(doubts.chances):
            return None
        if self._about not in (STATUS, *INDICES):
            question = Presences(self._wanted, _RISK * community.supported)
            return None if question.is_settled(doubts.chances, doubts.absent) else question
        counts, totals = map(self.indices.by_taxon, (community.counts, community.totals))
        drawn = self.indices.of(counts, totals, generator_of(community.unit))
        drawn = {name: drawn[name][~np.isnan(drawn[name])] for name in self._indices}
        left = {name: self._left(name, values) for name, values in drawn.items()}
        if not community.supported:
            left = dict.fromkeys(left, 0.0)
        if left[index := min(left, key=left.__getitem__)] >= 1:
            return None
        value = Value(*self._effects(index, community), 0)
        wanted = np.clip(left[index], *_LEFT) * value.left(doubts.chances, doubts.absent)
        return Value(value.first, value.further, wanted)

    def _left(self, index: str, values: np.ndarray) -> float:
        """The share of an index's variance that may stay. From 1, it is settled."""
        if not len(values):
            return np.inf
        middle, low, high = limits_of(values)
        if index == self._about:
            return float(((2 * self._within * abs(middle) + 1e-9) / (high - low + 1e-9)) ** 2)
        edges = self.standards.classes(index)[1]
        if np.bincount(np.searchsorted(edges, values)).max() >= SURE * len(values):
            return np.inf
        return min(float((np.abs(edges - middle).min() / (2 * values.std())) ** 2), _LEFT[1])

    def _effects(self, index: str, community: Community) -> tuple[np.ndarray, np.ndarray]:
        """What each taxon's first individual does to the index, and what a further one does."""
        usual = self.indices.by_taxon(np.median(community.counts, axis=0)[None])[0]
        named = len(self.indices.placed)
        # All unnamed kinds share one column, which stands for one that is not there yet.
        usual = np.r_[usual[:named], 0, usual[named:]]
        some, places = usual[: named + 1].clip(1), np.arange(named + 1)

        def at(own: np.ndarray | float) -> np.ndarray:
            counts = np.tile(usual, (len(places), 1))
            counts[places, places] = own
            return np.nan_to_num(self.indices.of(counts, counts, np.random.default_rng(0))[index])

        first, further = at(1) - at(0), at(some + 1) - at(some)
        if index in ("ept_taxa", "bmwp", "aspt"):
            # An unnamed kind may be of any family.
            first[-1] = np.sqrt((first[:-1] ** 2).mean())
        return np.r_[first, 0], np.r_[further, 0]

    def asked(self) -> pl.DataFrame:
        """`id` and `sample`. The samples take turns, so that a part of the list helps them all."""
        table = pl.DataFrame(self._asked, _ASKED, orient="row")
        return table.sort("turn", "worth", "id", descending=[False, True, False])["id", "sample"]
