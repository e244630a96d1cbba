"""Stops at a label that would silently count under the wrong score or reference row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from taxasieve.assessment.families import PARENTS, RANKS
from taxasieve.assessment.indices import REST, Indices, rows_of
from taxasieve.assessment.lineages import Taxon, misspelt
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.store.taxonomy import Taxonomy


def require_clear_names(indices: Indices, taxonomy: Taxonomy | None) -> None:
    stated = taxonomy.lineages if taxonomy else {}
    taxa = indices.taxa
    labels = {
        x: taxa.taxa[code] for x, code in zip(taxa.labels, taxa.codes, strict=True) if code >= 0
    }
    listed = rows_of({**(indices.scores or {}), **(indices.reference or {})}).keys()
    own = {name for each in taxa.taxa for name in each.lineage}
    for name, like in misspelt(listed - PARENTS.keys(), own).items():
        log.warning(f"Your table has '{name}', which no label is. Should it be '{like}'?")
    for label, taxon in labels.items():
        for name, like in misspelt(taxon.lineage, listed | PARENTS.keys()).items():
            doubt = f"The family of '{label}' is '{name.title()}'. Should it be '{like.title()}'?"
            if label not in stated:
                raise TaxasieveError(f"{doubt} Correct it, or give it a row in a --taxonomy.")
            log.warning(doubt)
    if indices.reference:
        known = [*(Taxon.of(x, taxonomy) for x in stated if x not in labels), *labels.values()]
        members = {name: taxon for taxon in known for name in taxon.lineage}
        _require_places(rows_of(indices.reference).keys() - REST, labels, members)


@dataclass(frozen=True)
class _Group:
    """A taxon of the reference, with the names that hold it, and those by their ranks."""

    name: str
    lineage: frozenset[str]
    by_rank: Mapping[str, set[str]]

    @classmethod
    def of(cls, name: str, member: Taxon) -> "_Group":
        lineage = frozenset(member.lineage[: member.lineage.index(name) + 1])
        return cls(name, lineage, _by_rank(pair for pair in member.ranks if pair[0] in lineage))

    @property
    def rank(self) -> str | None:
        return next((rank for rank, names in self.by_rank.items() if self.name in names), None)

    def may_hold(self, taxon: Taxon) -> bool:
        """One that was identified only to a taxon above this one counts as outside it."""
        if taxon.lineage[-1] in self.lineage or (self.rank == "family" and taxon.has_family):
            return False
        ours, its = (RANKS.keys() & lineage for lineage in (self.lineage, taxon.lineage))
        shared = ((names, self.by_rank.get(rank)) for rank, names in _by_rank(taxon.ranks).items())
        return (ours <= its or its <= ours) and all(not b or a & b for a, b in shared)


def _by_rank(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, rank in pairs:
        found.setdefault(rank, set()).add(name)
    return found


def _require_places(rows: set[str], labels: dict[str, Taxon], members: dict[str, Taxon]) -> None:
    """A label must be known well enough to rule out each row that is finer than its own.

    `members` has a taxon for each name that the labels or the taxonomy have.
    """
    groups = [_Group.of(x, members.get(x) or Taxon.of(x, None)) for x in sorted(rows)]
    ranked, outside = [group for group in groups if group.rank], False
    for label, taxon in labels.items():
        row = next((name for name in taxon.lineage[::-1] if name in rows), None)
        outside |= row is None
        finer = (x for x in ranked if x.name != row and (row is None or row in x.lineage))
        if group := next((x for x in finer if x.may_hold(taxon)), None):
            raise TaxasieveError(
                f"It is not known whether '{label}' belongs to the reference's "
                f"'{group.name.capitalize()}'. If so, put that in its row of a --taxonomy. If not, "
                f"give its {group.rank} there, or add it to a reference row: 'other+{label}'."
            )
    if outside and (unknown := [x.name for x in groups if not (x.rank or x.name in members)]):
        doubt = (
            f"No label is known to be of the reference's {listing(map(str.capitalize, unknown))}."
        )
        # Where labels have other rows that are not built in, these are probably just absent.
        own = {x.name for x in groups if x.name not in RANKS and x.rank != "family"}
        if all(own.isdisjoint(taxon.lineage) for taxon in labels.values()):
            raise TaxasieveError(f"{doubt} Correct the names, or place them in a --taxonomy.")
        log.warning(f"{doubt} If one is, say so in a --taxonomy.")
