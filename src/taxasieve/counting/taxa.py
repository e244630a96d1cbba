"""The taxa that get a row: the model's classes, those that an expert added, and their ranks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.data.class_changes import Changes
from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.results import ResultsManifest
from taxasieve.formats.taxonomy_table import read_taxonomy


@dataclass(frozen=True)
class Taxa:
    """`labels` begins with the model's `classes`. `groups` gives each label's taxon at a rank."""

    labels: list[str]
    classes: int
    groups: dict[str, str] | None = None

    @cached_property
    def rows(self) -> pl.DataFrame:
        """`label` and `grouped`: every label and then every group. Both are tallied."""
        names = sorted(set(self.groups.values())) if self.groups else []
        grouped = [False] * len(self.labels) + [True] * len(names)
        return pl.DataFrame({"label": [*self.labels, *names], "grouped": grouped})

    @cached_property
    def members(self) -> np.ndarray:
        """(rows, labels): 1 where a label belongs to the row."""
        names = self.rows["label"].to_numpy()[len(self.labels) :, None]
        parents = np.array([(self.groups or {}).get(label) for label in self.labels], object)
        return np.vstack([np.eye(len(self.labels)), names == parents])


def list_taxa(
    manifest: ResultsManifest,
    decided: Sequence[str],
    rank: str | None,
    table: Path | None,
    changes: Changes,
) -> Taxa:
    """A class that was merged or renamed in a review is counted under its new name."""
    renamed = {old: new for old, new in changes.items() if new and old in manifest.classes}
    labels = [*manifest.classes, *sorted(set(decided) - set(manifest.classes))]
    if rank is None:
        if table:
            raise TaxasieveError(
                "--taxonomy is for summing by a rank. Add --rank, or leave it out."
            )
        names = {label: renamed.get(label, label) for label in labels}
        return Taxa(labels, len(manifest.classes), names if renamed else None)
    taxonomy = read_taxonomy(table) if table else manifest.taxonomy
    if taxonomy is None:
        raise TaxasieveError("The model has no taxonomy, so --rank needs one. Add --taxonomy FILE.")
    taxonomy.require(manifest.classes[: -1 if manifest.kind == "detector" else None])
    ranks = [name.casefold() for name in taxonomy.ranks]
    if rank.casefold() not in ranks:
        raise TaxasieveError(f"There is no rank '{rank}'. Choose from {listing(ranks, 40)}.")
    depth = ranks.index(rank.casefold()) + 1
    lineages = {new: taxonomy.lineages.get(old, ()) for old, new in renamed.items()}
    paths = {label: (lineages | taxonomy.lineages).get(label, ())[:depth] for label in labels}
    reached = {label: path for label, path in paths.items() if len(path) == depth and path[-1]}
    homes = defaultdict(set)
    for path in reached.values():
        homes[path[-1]].add(path)
    # A label that is not known down to the rank keeps its name. Homonyms get their ancestors'.
    groups = {label: label for label in labels} | {
        label: path[-1] if len(homes[path[-1]]) == 1 else "<".join(filter(None, path[::-1]))
        for label, path in reached.items()
    }
    return Taxa(labels, len(manifest.classes), groups)
