"""The taxa that get a row: the model's classes, those that an expert added, and their ranks.

A classifier has one more row, for what is of none of them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.results import ResultsManifest
from taxasieve.store.review.class_changes import Changes
from taxasieve.store.taxonomy import Taxonomy, shared_lineage

# The name and the group of a class that was dropped in a review. No label is empty.
DROPPED = ""
# Ends the label of a class that has taken the former name of one of the model's.
REUSED_MARK = "\N{NO-BREAK SPACE}(new)"


@dataclass(frozen=True)
class Taxa:
    """`labels` begins with the model's `classes`. `groups` gives the row that each is shown in.

    `renamed` has today's name of each class that a review changed. A group is such a class, or
    else, when summing by a rank, a taxon of that rank.
    """

    labels: list[str]
    classes: int
    groups: dict[str, str] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    taxonomy: Taxonomy | None = None

    @cached_property
    def rows(self) -> pl.DataFrame:
        """`label` and `grouped`: every label and then every group. Both are tallied."""
        names = sorted(set(self.groups.values()) - {DROPPED}) if self.groups else []
        grouped = [False] * len(self.labels) + [True] * len(names)
        return pl.DataFrame({"label": [*self.labels, *names], "grouped": grouped})

    @cached_property
    def members(self) -> np.ndarray:
        """(rows, labels): 1 where a label belongs to the row."""
        names = self.rows["label"].to_numpy()[len(self.labels) :, None]
        parents = np.array([(self.groups or {}).get(label) for label in self.labels], object)
        return np.vstack([np.eye(len(self.labels)), names == parents])

    @property
    def model_members(self) -> np.ndarray:
        """`members` for the model's classes alone. A row without any is a taxon that it lacks."""
        return self.members[:, : self.classes]

    @property
    def unfamiliar(self) -> int | None:
        """The position in `labels` of what is of no known class, if that is counted."""
        added = self.labels[self.classes :]
        return self.classes + added.index(UNFAMILIAR) if UNFAMILIAR in added else None

    def by_row(self, labels: np.ndarray) -> np.ndarray:
        """How many of these positions in `labels` belong to each row."""
        return self.members @ np.bincount(labels, minlength=len(self.labels))

    @cached_property
    def today(self) -> dict[str, str]:
        """Each label's class, under the name that it has now."""
        names = {label: self.renamed.get(label, label) for label in self.labels[: self.classes]}
        # The other labels are under today's names already.
        dropped = {old for old, new in self.renamed.items() if new == DROPPED}
        dropped -= set(self.renamed.values())
        return names | {
            name: DROPPED if name in dropped else name.removesuffix(REUSED_MARK)
            for name in self.labels[self.classes :]
        }

    def without_rank(self) -> "Taxa":
        changed = any(label != name for label, name in self.today.items())
        return replace(self, groups=self.today if changed else None)


def list_taxa(
    manifest: ResultsManifest,
    decided: Sequence[str],
    rank: str | None,
    table: Origin | None,
    changes: Changes,
) -> Taxa:
    """A class that was merged or renamed in a review is counted under its new name.

    One that was dropped is in no row.
    """
    renamed = {old: new or DROPPED for old, new in changes.items()}
    rest = [UNFAMILIAR] * manifest.counting.open_world
    labels = [*manifest.classes, *sorted(set(decided) - {*manifest.classes, *rest}), *rest]
    taxonomy = read_taxonomy(table) if table and rank else manifest.taxonomy
    taxa = Taxa(labels, len(manifest.classes), None, renamed, taxonomy).without_rank()
    if not (names := set(taxa.today.values()) - {DROPPED, *rest}):
        raise TaxasieveError("Every class was dropped in the review, so there is nothing to count.")
    if rank is None:
        if table:
            raise TaxasieveError(
                "--taxonomy is for summing by a rank. Add --rank, or leave it out."
            )
        return taxa
    if taxonomy is None:
        raise TaxasieveError("The model has no taxonomy, so --rank needs one. Add --taxonomy FILE.")
    targets = manifest.classes[: -1 if manifest.kind == "detector" else None]
    taxonomy.require(c for c in targets if taxa.today[c] not in (DROPPED, *taxonomy.lineages))
    ranks = [name.casefold() for name in taxonomy.ranks]
    if rank.casefold() not in ranks:
        raise TaxasieveError(f"There is no rank '{rank}'. Choose from {listing(ranks, 40)}.")
    depth = ranks.index(rank.casefold()) + 1
    paths = {name: _lineage_of(name, taxa)[:depth] for name in names}
    reached = {name: path for name, path in paths.items() if len(path) == depth and path[-1]}
    homes = defaultdict(set)
    for path in reached.values():
        homes[path[-1]].add(path)
    # A class that is not known down to the rank keeps its name. Homonyms get their ancestors'.
    above = {
        name: path[-1] if len(homes[path[-1]]) == 1 else "<".join(filter(None, path[::-1]))
        for name, path in reached.items()
    }
    groups = {label: above.get(name, name) for label, name in taxa.today.items()}
    return replace(taxa, groups=groups)


def _lineage_of(name: str, taxa: Taxa) -> tuple[str, ...]:
    """That of a class of today: its own, or else what the classes that became it have in common."""
    lineages = taxa.taxonomy.lineages if taxa.taxonomy else {}
    if name in lineages and name not in taxa.renamed:
        return lineages[name]
    earlier = (old for old, new in taxa.renamed.items() if new == name and old in lineages)
    return shared_lineage(map(lineages.__getitem__, earlier))
