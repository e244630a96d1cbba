"""Stops at a label that would silently count under the wrong score or reference row."""

from collections.abc import Collection, Mapping

from taxasieve.assessment.families import BMWP, HIGHER, PARENTS, WIDER
from taxasieve.assessment.indices import Indices, places_of, rows_of
from taxasieve.assessment.lineages import Taxon, is_higher, misspelt, plain
from taxasieve.core.errors import TaxasieveError, listing, log

_FAMILY_LEVEL = rows_of(BMWP).keys() | PARENTS.keys()
_BUILT_IN = {*HIGHER, *PARENTS.values(), *WIDER, *(x for names in WIDER.values() for x in names)}
_ABOVE_AN_ORDER = {*WIDER, "bivalvia", "gastropoda", "hirudinea"}


def require_clear_names(indices: Indices, stated: Mapping[str, Collection[str]]) -> None:
    """`stated` has the labels of which a taxonomy has a row, with the names in it."""
    taxa = indices.taxa
    labels = {
        x: taxa.taxa[code] for x, code in zip(taxa.labels, taxa.codes, strict=True) if code >= 0
    }
    listed = places_of({**(indices.scores or {}), **(indices.reference or {})}).keys()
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
        # An empty row in a taxonomy says that the label is of none of the reference's groups.
        open_ = {label: taxon for label, taxon in labels.items() if stated.get(label, True)}
        ranked = {plain(name) for names in stated.values() for name in names if name}
        _require_places(indices.reference, open_, ranked)


def _require_places(
    reference: Mapping[str, float], labels: dict[str, Taxon], ranked: set[str]
) -> None:
    """A label that no row holds must be known well enough to rule out every row.

    The user's taxonomy has the names `ranked`, and so would give them to all their members.
    """
    places = places_of(reference)
    higher = {name for name in rows_of(reference) if is_higher(name) or name in _BUILT_IN}
    families = {name for name in higher if name in _FAMILY_LEVEL or name.endswith("dae")}
    groups = higher - families
    outside = {label: taxon for label, taxon in labels.items() if taxon.nearest(places) < 0}
    for label, taxon in outside.items():
        if rank := _lacking_rank(taxon, families, groups, ranked):
            raise TaxasieveError(
                f"It is not known where '{label}' belongs in the reference. Give its {rank} in "
                "a --taxonomy, or give it a row in the reference."
            )
    met = {name for taxon in labels.values() for name in taxon.lineage}
    if outside and (unmet := sorted(groups - met - _BUILT_IN)):
        log.warning(
            f"No label is known to be of {listing([*map(str.title, unmet)])}, which the reference "
            "names. If one is, say so in a --taxonomy."
        )


def _lacking_rank(
    taxon: Taxon, families: set[str], groups: set[str], ranked: set[str]
) -> str | None:
    """What must still be known of a taxon, to tell it from the reference's families and groups."""
    if groups and _BUILT_IN.isdisjoint(taxon.lineage):
        if not taxon.has_order or taxon.lineage[0].endswith("dae"):
            return "order"
        if (groups & _ABOVE_AN_ORDER) - ranked:
            return "class and phylum"
    return "family" if families and not taxon.has_family else None
