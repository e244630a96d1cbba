"""Turns labels into taxa: which are alive, which are stages of one taxon, and which hold others."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from taxasieve.assessment.families import HIGHER, HIGHER_ENDINGS, PARENTS
from taxasieve.core.errors import TaxasieveError, nearest
from taxasieve.store.taxonomy import Taxonomy

_QUALIFIERS = re.compile(
    r"\b(spp?|indet|gen|larvae?|lv|pupae?|adults?|ad|imago|nymphs?|juv|juveniles?)\b"
)
# Labels that begin with one of the first words, or end in one of the second, are no organisms.
_DEAD = "artefacts?|artifacts?|debris|detritus|not living|unknown|unidentified|unclassified"
_DEAD_ENDS = (
    "badfocus|beads?|blurry|bubbles?|dirt|exuviae?|fib(er|re)s?|pellets?|sand|skins?|stones?"
)
_NO_ORGANISM = re.compile(rf"^({_DEAD})\b|\b({_DEAD}|{_DEAD_ENDS})$|^others?$")
_FINEST_RANKS = ("species", "subspecies", "variety", "form")


def plain(name: str) -> str:
    """Without case, punctuation, and words such as "sp." and "larva"."""
    words = re.sub(r"[\W_]+", " ", name.casefold())
    return " ".join(_QUALIFIERS.sub("", words).split()) or words.strip() or name


@dataclass(frozen=True)
class Taxon:
    """`lineage` has its plain names from the root down, and ends in its own.

    It is `placed` if a taxonomy or its name says what family or higher group it is of.
    """

    lineage: tuple[str, ...]
    placed: bool

    @classmethod
    def of(cls, label: str, taxonomy: Taxonomy | None) -> "Taxon":
        ranks = taxonomy.lineages.get(label, ()) if taxonomy else ()
        names, own = [plain(each) for each in ranks if each], plain(label)
        if not names:
            names = list(accumulate(own.split(), "{} {}".format))
        elif taxonomy and own != names[-1] and not _has_room_below(ranks, taxonomy):
            # The table has no column for so fine a rank, so the label says the rest.
            names += [x for x in accumulate(own.split(), "{} {}".format) if x not in names]
        known = bool(ranks) or names[0] in {*PARENTS, *HIGHER} or names[0].endswith(HIGHER_ENDINGS)
        for name in list(names):
            if (parent := PARENTS.get(name)) and parent not in names:
                names.insert(names.index(name), parent)
        return cls(tuple(names), known)

    def nearest(self, values: Mapping[str, int], otherwise: int = -1) -> int:
        """The value of the finest of its names that has one."""
        return next((values[name] for name in self.lineage[::-1] if name in values), otherwise)


def _has_room_below(ranks: tuple[str, ...], taxonomy: Taxonomy) -> bool:
    return len(ranks) < len(taxonomy.ranks) or taxonomy.ranks[-1] in _FINEST_RANKS


def _is_organism(label: str, taxonomy: Taxonomy | None) -> bool:
    lineage = taxonomy.lineages.get(label) if taxonomy else None
    if any(_NO_ORGANISM.search(plain(name)) for name in (label, *(lineage or ())[:1])):
        return False
    # A row of a taxonomy that is left empty is for debris, unless it has a scientific name.
    return lineage != () or label.istitle() or Taxon.of(label, None).placed


@dataclass(frozen=True)
class TaxonList:
    """`codes` has the number of each label's taxon, or -1 for what is no organism."""

    labels: Sequence[str]
    codes: np.ndarray
    taxa: list[Taxon]

    @classmethod
    def of(
        cls, labels: Sequence[str], taxonomy: Taxonomy | None, living: Mapping[str, bool]
    ) -> "TaxonList":
        """`living` has the labels of which the user has said so or not."""
        numbers, taxa, codes = dict[str, int](), list[Taxon](), np.full(len(labels), -1)
        for place, label in enumerate(labels):
            if living.get(label, _is_organism(label, taxonomy)):
                taxon = Taxon.of(label, taxonomy)
                codes[place] = numbers.setdefault(taxon.lineage[-1], len(taxa))
                taxa += [taxon] * int(codes[place] == len(taxa))
        return cls(labels, codes, taxa)

    @property
    def left_out(self) -> list[str]:
        return [label for label, code in zip(self.labels, self.codes, strict=True) if code < 0]

    @cached_property
    def members(self) -> sparse.csr_array:
        """(labels, taxa)."""
        return membership(self.codes, len(self.taxa))

    @cached_property
    def within(self) -> sparse.csr_array:
        """(taxa, taxa): 1 where the row's taxon lies within the column's."""
        numbers = {taxon.lineage[-1]: number for number, taxon in enumerate(self.taxa)}
        pairs = [
            (number, numbers[name])
            for number, taxon in enumerate(self.taxa)
            for name in {*taxon.lineage} - {taxon.lineage[-1]}
            if name in numbers
        ]
        rows, columns = np.array(pairs, int).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.taxa),) * 2)

    def labels_named(self, name: str, others: Sequence[str] = ()) -> list[str]:
        """A label, or all labels of a higher taxon. `others` are further names that would do."""
        if found := [name] if name in self.labels else self.labels_within(frozenset([plain(name)])):
            return found
        raise TaxasieveError(
            f"There is no taxon '{name}'. Nearest are {nearest(name, [*self.labels, *others])}."
        )

    def labels_within(self, names: frozenset[str]) -> list[str]:
        """Those of taxa that have one of these plain names in their lineage."""
        pairs = zip(self.labels, self.codes, strict=True)
        return [x for x, code in pairs if code >= 0 and names.intersection(self.taxa[code].lineage)]


def membership(codes: np.ndarray, groups: int) -> sparse.csr_array:
    """(codes, groups): 1 at each one's group. One with a negative code is in none."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), groups))
