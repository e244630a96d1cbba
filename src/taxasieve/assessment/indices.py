"""The indices of communities, each of which is one row of counts. methods.md defines them.

Some taxa have no known place. In each draw, a kind that nobody has named is like one of the others,
picked at random. A name that no taxonomy explains is no random pick, so those take the extremes
together: none scores, all have the lowest score, or all have the highest and are EPT.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr, gammaln

from taxasieve.assessment.families import BMWP, EPT, RANKS, SCORED_AS
from taxasieve.assessment.lineages import Taxon, TaxonList, membership, plain

DIVERSITY = ("abundance", "richness", "shannon", "simpson", "evenness")
OF_EPT, SCORED, PMA, RAREFIED = (
    ("ept_taxa", "ept_share"),
    ("bmwp", "aspt"),
    "pma",
    "rarefied_richness",
)
INDICES = (*DIVERSITY, *OF_EPT, *SCORED, PMA, RAREFIED)
SHARES = ("simpson", "evenness", "ept_share", PMA)
# The chance that a taxon without a place is of a family which the sample has not scored yet.
_OTHER_FAMILY = 0.7
# What `plain` leaves of "Others", "Other taxa" and the like.
REST = ("other", "others", "taxa", "groups", "rest")


@dataclass(frozen=True)
class Indices:
    """`scores` replace BMWP's, `reference` has the shares for `PMA`, and `rarefy` is a count.

    Without `extremes`, a name that has no place is neither EPT nor scores.
    """

    taxa: TaxonList
    scores: Mapping[str, float] | None = None
    reference: Mapping[str, float] | None = None
    rarefy: int | None = None
    extremes: bool = True

    @cached_property
    def is_ept(self) -> np.ndarray:
        return np.array([not EPT.isdisjoint(each.lineage) for each in self.taxa.taxa], bool)

    @cached_property
    def has_order(self) -> np.ndarray:
        return np.array([each.has_order for each in self.taxa.taxa], bool)

    @cached_property
    def placed(self) -> np.ndarray:
        """Marks the taxa of which it is known whether they score."""
        rows, taxa = rows_of(self.scores or BMWP).keys() - REST, self.taxa.taxa
        known = np.array([each.has_family for each in taxa], bool) | (self._families >= 0)
        if rows <= RANKS.keys():
            # A water flea of any family is in a group that holds nothing which scores.
            barren = RANKS.keys() - {x for row in rows for x in Taxon.of(row, None).lineage}
            known |= np.array([not barren.isdisjoint(each.lineage) for each in taxa], bool)
        return known

    def _numbered(self, names: Mapping[str, float]) -> np.ndarray:
        """Each taxon's place among these names, or -1."""
        places = rows_of(names)
        if names is BMWP:
            places |= {name: places[family] for name, family in SCORED_AS.items()}
        rest = next((places[name] for name in REST if name in places), -1)
        return np.array([each.nearest(places, rest) for each in self.taxa.taxa], int)

    @cached_property
    def _families(self) -> np.ndarray:
        return self._numbered(self.scores or BMWP)

    @cached_property
    def _compared(self) -> np.ndarray:
        return self._numbered(self.reference or {})

    @cached_property
    def taxon_scores(self) -> np.ndarray:
        """NaN for a taxon that has none."""
        return np.array([*(self.scores or BMWP).values(), np.nan])[self._families]

    @cached_property
    def names(self) -> list[str]:
        """Those that apply. Plankton has no EPT or BMWP."""
        stream = self.is_ept.any() or (self._numbered(BMWP) >= 0).any()
        wanted = {OF_EPT: stream, SCORED: stream or self.scores}
        more = [name for name, on in ((PMA, self.reference), (RAREFIED, self.rarefy)) if on]
        return [*DIVERSITY, *(name for names, on in wanted.items() if on for name in names), *more]

    def usable(self, name: str) -> np.ndarray:
        """Marks the taxa whose individuals an index can use."""
        if name in SCORED or name == PMA:
            return np.asarray((self._compared if name == PMA else self._families) >= 0)
        return self.has_order if name in OF_EPT else np.ones(len(self.placed), bool)

    def by_taxon(self, counts: np.ndarray) -> np.ndarray:
        """From (rows, labels + any number of unnamed kinds) to (rows, taxa + those kinds)."""
        labels = len(self.taxa.labels)
        return np.c_[counts[:, :labels] @ self.taxa.members, counts[:, labels:]]

    def finest(self, present: np.ndarray) -> np.ndarray:
        """Of (rows, taxa + kinds): those that hold no other taxon which is present."""
        named, counted = len(self.placed), present.copy()
        counted[:, :named] &= present[:, :named] @ self.taxa.within == 0
        return counted

    def of(
        self, counts: np.ndarray, totals: np.ndarray, rng: np.random.Generator | None
    ) -> dict[str, np.ndarray]:
        """Each of `names` for each row, from `by_taxon`. NaN where it has no value.

        `totals` are the `counts` scaled up by their fractions. Without `rng`, a taxon that has no
        place is neither EPT nor scores.
        """
        present, whole, named = counts > 0, totals.sum(1), len(self.placed)
        shares, counted = totals / np.where(whole > 0, whole, np.nan)[:, None], self.finest(present)
        richness, shannon = counted.sum(1), entr(shares).sum(1) + 0 * _nonzero(whole)
        is_ept, guessed = self._guessed(present, rng)
        scores = np.array([*(self.scores or BMWP).values()])
        families = present[:, :named] @ membership(self._families, len(scores)) > 0
        total = families @ scores + np.nansum(guessed, 1)
        found = {
            "abundance": whole,
            "richness": richness,
            "shannon": shannon,
            "simpson": 1 - (shares**2).sum(1) + 0 * shannon,
            "evenness": np.minimum(shannon / _nonzero(np.log(richness.clip(1))), 1),
            "ept_taxa": (counted & is_ept).sum(1),
            "ept_share": (shares * is_ept).sum(1),
            "bmwp": total,
            "aspt": total / _nonzero(families.sum(1) + (~np.isnan(guessed)).sum(1)),
        }
        if self.reference:
            own = shares[:, :named] @ membership(self._compared, len(self.reference))
            found[PMA] = np.minimum(own, [*self.reference.values()]).sum(1) + 0 * shannon
        if self.rarefy:
            found[RAREFIED] = rarefied(counts, counted, self.rarefy)
        return {name: found[name].astype(float) for name in self.names}

    def _guessed(
        self, present: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each is EPT, and the scores that those without a place add, or else NaN."""
        rows, named = len(present), len(self.placed)
        is_ept = np.tile(np.pad(self.is_ept, (0, present.shape[1] - named)), (rows, 1))
        adds = [np.zeros((rows, 0))]
        if rng is not None and self.placed.any():
            kinds = named + np.flatnonzero(present[:, named:].any(0))
            like = rng.choice(np.flatnonzero(self.placed), (rows, len(kinds)))
            is_ept[:, kinds] = self.is_ept[like]
            scoring = present[:, kinds] & (rng.random(like.shape) < _OTHER_FAMILY)
            adds.append(np.where(scoring, self.taxon_scores[like], np.nan))
        names = np.flatnonzero(~(self.placed & self.has_order) & present[:, :named].any(0))
        if rng is not None and self.extremes and len(names):
            scores, case = (self.scores or BMWP).values(), rng.integers(3, size=(rows, 1))
            is_ept[:, names] |= (case == 2) & ~self.has_order[names]
            each = np.array([np.nan, min(scores), max(scores)])[case]
            adds.append(np.where(present[:, names] & ~self.placed[names], each, np.nan))
        return is_ept, np.hstack(adds)


def rows_of(names: Mapping[str, float]) -> dict[str, int]:
    """The plain names of a table, with their rows. One row may join several with a plus."""
    rows = {plain(x): n for n, joined in enumerate(names) for x in joined.split("+")}
    return rows if (ept := rows.pop("ept", None)) is None else dict.fromkeys(EPT, ept) | rows


def _nonzero(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def rarefied(counts: np.ndarray, counted: np.ndarray, size: int) -> np.ndarray:
    """How many of the `counted` taxa are expected among `size` individuals (Hurlbert 1971).

    That is the sum of 1 - C(N - n, size) / C(N, size). It is NaN where there are fewer than `size`,
    or where the counts are no whole numbers.
    """
    whole = counts.sum(1, keepdims=True)

    def ways(among: np.ndarray) -> np.ndarray:
        return np.asarray(gammaln(among.clip(size) + 1) - gammaln(among.clip(size) - size + 1))

    missed = np.where(whole - counts >= size, np.exp(ways(whole - counts) - ways(whole)), 0)
    possible = (whole[:, 0] >= size) & (counts % 1 == 0).all(1)
    return np.where(possible, ((1 - missed) * counted).sum(1), np.nan)
