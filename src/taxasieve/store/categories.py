"""Tells which names stand for one EcoTaxa category.

EcoTaxa adds the parent to a name (`Chaetognatha<Animalia`) for as long as its tree holds a
namesake, so one category is spelt differently in different exports.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from taxasieve.store.taxonomy import Taxonomy

# The roots of EcoTaxa's former tree and of its present one, which follows WoRMS.
_BOTH_TREES = {"living", "Biota"}
_ROOTS = {*_BOTH_TREES, "not-living", "temporary"}
_ANIMALS = {"Metazoa", "Animalia"}


@dataclass(frozen=True)
class Category:
    """One way in which a category is listed. `ancestors` start with the parent."""

    spelling: str
    ancestors: tuple[str, ...] = ()
    number: str | None = None
    # The tables that list it so.
    tables: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def name(self) -> str:
        return self.spelling.partition("<")[0].strip()


def ancestors_of(spelling: str, lineage: Sequence[str] = ()) -> tuple[str, ...]:
    """From a lineage that runs from the root to the category itself, or else from the spelling."""
    names = lineage[-2::-1] or spelling.split("<")[1:]
    return tuple(filter(None, (name.partition("<")[0].strip() for name in names)))


def categories_of(labels: Iterable[str], taxonomy: Taxonomy | None) -> tuple[Category, ...]:
    """Labels, such as a model's classes, with what a taxonomy from EcoTaxa knows of them."""
    # A user's own taxonomy skips many of EcoTaxa's levels, so it does not give its parents.
    given = taxonomy.lineages if taxonomy else {}
    lineages = {label: path for label, path in given.items() if _ROOTS.intersection(path[:1])}
    return tuple(Category(each, ancestors_of(each, lineages.get(each, ()))) for each in labels)


def labels_for(
    listed: Collection[Category], classes: Collection[Category] = ()
) -> dict[Category, str]:
    """One label for each category: its name among a model's `classes`, or its shortest spelling.

    Different categories of one name get their parent's too: `part<Annelida`.
    """
    groups = _grouped([*listed, *classes])
    known, namesakes = set(classes), defaultdict(list)
    for group in groups:
        namesakes[_shortest(group).name].append(group)
    labels: dict[Category, str] = {}
    for group in groups:
        others = [
            one for each in namesakes[_shortest(group).name] if each is not group for one in each
        ]
        if own := known.intersection(group):
            label = _shortest(own).spelling
        elif others and {*others}.isdisjoint(listed) and _has_moved(group[0], others):
            label = others[0].spelling
        else:
            label = _qualified(group, others) if others else _shortest(group).spelling
        labels |= dict.fromkeys(group, label)
    return labels


def respellings(
    labels: Iterable[str], classes: Sequence[str], taxonomy: Taxonomy | None
) -> dict[str, str]:
    """The class for each label, or further class, that is only another spelling of it.

    A person may type `larva<Annelida` to set some of the class `larva` apart. So a part or stage is
    taken for its class only if that has the same parent.
    """
    known = {each.spelling: each for each in categories_of(classes, taxonomy)}
    found = labels_for(categories_of(sorted({*labels} - {*known}), taxonomy), [*known.values()])
    return {
        old.spelling: new
        for old, new in found.items()
        if new != old.spelling and new in known
        if known[new].ancestors or new[:1].isupper() or old.ancestors == ("not-living",)
    }


def _shortest(group: Iterable[Category]) -> Category:
    """A backup export may give a category by its number alone."""
    return min(
        group, key=lambda each: (each.name == each.number, len(each.spelling), each.spelling)
    )


def _has_moved(category: Category, classes: list[Category]) -> bool:
    """Whether it is a model's taxon that has since been put elsewhere within its phylum."""
    top = category.ancestors[-3:]
    named = category.name[:1].isupper() and len(top) == 3
    return named and [each.ancestors[-3:] for each in classes] == [top]


def _qualified(group: list[Category], others: list[Category]) -> str:
    """With the parent or, where that has namesakes too, all the ancestors, or else the number."""
    name, fullest = _shortest(group).name, group[0]
    for depth in (1, None):
        own = fullest.ancestors[:depth]
        if own and all(each.ancestors[:depth] != own for each in others):
            return "<".join((name, *own))
    return f"{name}<{fullest.number}" if fullest.number else _shortest(group).spelling


def _grouped(categories: Iterable[Category]) -> list[list[Category]]:
    """Each group starts with its best known member. What could be either of two joins neither."""
    distinct = sorted(
        dict.fromkeys(categories),
        key=lambda each: (-len(each.ancestors), each.name == each.number, not each.number),
    )
    groups: list[list[Category]] = []
    by_name: dict[str, list[list[Category]]] = defaultdict(list)
    by_number: dict[str | None, list[Category]] = {}
    for category in distinct:
        fitting = [
            group
            for group in by_name[category.name]
            if any(_is_same(category, member) for member in group)
        ]
        if category.number in by_number or len(fitting) == 1:
            group = by_number.get(category.number) or fitting[0]
        else:
            groups.append(group := [])
        if not any(each is group for each in by_name[category.name]):
            by_name[category.name].append(group)
        group.append(category)
        if category.number:
            by_number[category.number] = group
    return groups


def _is_same(one: Category, other: Category) -> bool:
    """For two of one name. `one` has no more ancestors than `other`."""
    near, far = one.ancestors, other.ancestors
    if not near:
        # One export has one spelling for a category.
        together = one.spelling != other.spelling and one.tables & other.tables
        return not together and not (one.number and other.number)
    if {near[-1], far[-1]} == _BOTH_TREES:
        # The trees differ in most of their levels. Taxa are capitalised, and parts and stages not.
        same_kingdom = _ANIMALS.isdisjoint(near) == _ANIMALS.isdisjoint(far)
        return same_kingdom and (one.name[:1].isupper() or near[0] == far[0])
    remaining = iter(far)
    return near[0] == far[0] and all(name in remaining for name in near)
