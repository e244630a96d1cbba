"""Where each label sits in a hierarchy of ranks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Self

from pydantic import BaseModel, ConfigDict

from taxasieve.core.errors import TaxasieveError, listing, nearest


class Taxonomy(BaseModel):
    """`ranks` runs from the root down. A label's lineage stops at its deepest known rank.

    A rank that a lineage skips, such as a subfamily that its family lacks, holds "".
    """

    model_config = ConfigDict(frozen=True)

    ranks: tuple[str, ...]
    lineages: dict[str, tuple[str, ...]]

    def after(self, changes: Mapping[str, str | None]) -> Self:
        """A class's new name, if it has no lineage, gets what its former names have in common."""
        parts = defaultdict(list)
        for old, new in changes.items():
            if new and new not in self.lineages and old in self.lineages:
                parts[new].append(self.lineages[old])
        shared = {new: shared_lineage(paths) for new, paths in parts.items()}
        return self.model_copy(update={"lineages": self.lineages | shared})

    def require(self, labels: Iterable[str]) -> None:
        """Stop unless every label has a lineage, naming those that have none."""
        if missing := sorted(set(labels) - self.lineages.keys()):
            raise TaxasieveError(
                f"The taxonomy has no row for {listing(missing, 10)}. Add a row for each label, or "
                f"correct the spelling: nearest to '{missing[0]}' are "
                f"{nearest(missing[0], self.lineages)}."
            )


def shared_lineage(lineages: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The ranks from the root down in which all agree."""
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*lineages, strict=False))
    return tuple(names[0] for names in shared)
