"""Turns labels into taxa: which are alive, which are stages of one taxon, and which hold others."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from taxasieve.assessment.families import HIGHER_ENDINGS, PARENTS, RANKS, SYNONYMS
from taxasieve.core.errors import TaxasieveError, nearest
from taxasieve.formats.tables.taxonomy_table import LINNAEAN
from taxasieve.store.taxonomy import Taxonomy

_UNNAMED = "unknown|unidentified|unclassified|others?"
_STAGES = "larvae?|lv|pupae?|adults?|ad|imago|nymphs?|juv|juveniles?"
_QUALIFIERS = re.compile(rf"\b(spp?|indet|gen|{_STAGES}|{_UNNAMED})\b")
# (L), (A) and so on stand for a larva, an adult, a pupa, a nymph and a juvenile. Beside any other
# letter, they tell morphotypes apart.
_STAGE_LETTER, _OTHER_LETTER = re.compile(r"(?i)\(([lapnj])\.?\)"), re.compile(r"\([B-E]\)")
# Labels that begin with one of the first words, or end in one of either, are no organisms.
_DEAD = "artefacts?|artifacts?|debris|detritus|not living"
_DEAD_ENDS = "badfocus|beads?|blurry|bubbles?|dirt|exuviae?|fib(er|re)s?|fragments?|parts?|pellets?"
_DEAD_ENDS += "|pollen|remnants?|sand|skins?|stones?"
_NO_ORGANISM = re.compile(rf"\bempty\b|^({_DEAD})\b|\b({_DEAD}|{_DEAD_ENDS})$")
# "Tipulidae (part)" is some of that family, and no piece of an animal.
_PARTIM = re.compile(r"(\w+)\s*\((in )?part(im)?\.?\)")
_ONE_LETTER = 0.915
_FINEST_RANKS = ("species", "subspecies", "variety", "form")
_BELOW_A_FAMILY = {"tribe", "genus", "subgenus", *_FINEST_RANKS}
_BELOW_AN_ORDER = {"family", "subfamily", *_BELOW_A_FAMILY}
# These hold the mayflies, stoneflies and caddisflies, and so say nothing of an order.
_TOO_WIDE = {"biota", "eukaryota", "animalia", "metazoa", "arthropoda", "hexapoda", "insecta"}


def plain(name: str) -> str:
    """Without case, punctuation, and words such as "sp." and "larva"."""
    whole = _PARTIM.sub(lambda x: x[1] if is_higher(x[1]) else x[0], name.casefold())
    words = re.sub(r"[\W_]+", " ", _STAGE_LETTER.sub("", whole))
    kept = (SYNONYMS.get(word, word) for word in _QUALIFIERS.sub("", words).split())
    return " ".join(kept) or words.strip() or name


def is_higher(name: str) -> bool:
    """Whether it is known to be a family or above, or within one that is built in."""
    first = name.partition(" ")[0]
    return first in RANKS or first in SYNONYMS or first.endswith(HIGHER_ENDINGS)


@dataclass(frozen=True)
class Taxon:
    """`lineage` has its plain names from the root down, and ends in its own.

    A taxonomy or its name may say what order it is of, and what family. One that was identified
    only to a higher rank has all the family that it can have. `ranks` pairs names with their ranks,
    of which a taxonomy and the built-in tree may each give one.
    """

    lineage: tuple[str, ...]
    has_order: bool
    has_family: bool
    ranks: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, label: str, taxonomy: Taxonomy | None, morphotypes: bool = False) -> "Taxon":
        row = taxonomy.lineages.get(label, ()) if taxonomy else ()
        pairs = zip(taxonomy.ranks if taxonomy else (), row, strict=False)
        stated = {rank: plain(name) for rank, name in pairs if name}
        own = plain(_STAGE_LETTER.sub(r" \1", label) if morphotypes else label)
        names = list(stated.values())
        if "genus" not in stated and " " in (species := stated.get("species", "")):
            names.insert(names.index(species), species.partition(" ")[0])
        # Where the table or the row stops above its rank, the label says the rest.
        whole = names and taxonomy and (own == names[-1] or _has_room_below(row, taxonomy))
        if not whole or _lies_below(own, stated):
            names += [x for x in accumulate(own.split(), "{} {}".format) if x not in names]
        names = _with_parents(names, stated)
        ranks = [(name, rank) for rank, name in stated.items()]
        ranks += [(name, RANKS[name]) for name in names if name in RANKS]
        ranks += [(name, "family") for name in names if _is_family(name)]
        higher = {name for rank, name in stated.items() if rank not in _BELOW_A_FAMILY}
        higher.update(filter(is_higher, names))
        in_family = any(rank == "family" for _, rank in ranks)
        has_order = bool(higher - _TOO_WIDE)
        return cls(tuple(names), has_order, in_family or names[-1] in higher, tuple(ranks))

    def nearest(self, values: Mapping[str, int], otherwise: int = -1) -> int:
        """The value of the finest of its names that has one."""
        return next((values[name] for name in self.lineage[::-1] if name in values), otherwise)


def _is_family(name: str) -> bool:
    """BMWP takes the worms as one, and their families are built in."""
    return name.endswith("idae") or name == "oligochaeta"


def _lies_below(name: str, stated: Mapping[str, str]) -> bool:
    """Whether the name itself shows that it is finer than all the `stated` ones."""
    if name.endswith("idae") and _BELOW_AN_ORDER.isdisjoint(stated):
        return True
    return [*stated.values()][-1] in _with_parents([name], {})[:-1]


def _with_parents(names: list[str], stated: Mapping[str, str]) -> list[str]:
    """Adds the built-in taxa that hold these, each above the `stated` names of finer ranks."""
    lineage = list(names)
    for name in names:
        while (parent := PARENTS.get(name)) and parent not in lineage:
            finer = LINNAEAN[LINNAEAN.index(RANKS[parent]) + 1 :]
            below = [name, *(stated[rank] for rank in finer if rank in stated)]
            lineage.insert(min(map(lineage.index, below)), name := parent)
    return lineage


def _has_room_below(ranks: tuple[str, ...], taxonomy: Taxonomy) -> bool:
    return len(ranks) < len(taxonomy.ranks) or taxonomy.ranks[-1] in _FINEST_RANKS


def _is_organism(label: str, taxonomy: Taxonomy | None) -> bool:
    lineage = taxonomy.lineages.get(label) if taxonomy else None
    if any(_NO_ORGANISM.search(plain(name)) for name in (label, *(lineage or ())[:1])):
        return False
    if lineage or Taxon.of(label, None).has_order:
        return True
    # "Unknown", or a row of a taxonomy that is left empty, is debris without a scientific name.
    rest = re.sub(rf"(?i)^({_UNNAMED})(\W|_|$)+", "", label)
    return (rest == label and lineage is None) or rest[:1].isupper()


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
        morphotypes = any(map(_OTHER_LETTER.search, labels))
        for place, label in enumerate(labels):
            if living.get(label, _is_organism(label, taxonomy)):
                taxon = Taxon.of(label, taxonomy, morphotypes)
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
            f"No class is of the taxon '{name}'. Nearest are "
            f"{nearest(name, [*self.labels, *others])}."
        )

    def labels_within(self, names: frozenset[str]) -> list[str]:
        """Those of taxa that have one of these plain names in their lineage."""
        pairs = zip(self.labels, self.codes, strict=True)
        return [x for x, code in pairs if code >= 0 and names.intersection(self.taxa[code].lineage)]


def misspelt(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each family that is not `known`, with one that is and that differs by a letter."""
    odd = (name for name in names if name.endswith("dae") and name not in known)
    return {name: like for name in odd for like in get_close_matches(name, known, 1, _ONE_LETTER)}


def membership(codes: np.ndarray, groups: int) -> sparse.csr_array:
    """(codes, groups): 1 at each one's group. One with a negative code is in none."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), groups))
