"""Where each label sits in a hierarchy of ranks."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from taxasieve.data.errors import TaxasieveError, listing, nearest


class Taxonomy(BaseModel):
    """`ranks` runs from the root down. A label's lineage stops at its deepest known rank.

    A rank that a lineage skips, such as a subfamily that its family lacks, holds "".
    """

    model_config = ConfigDict(frozen=True)

    ranks: tuple[str, ...]
    lineages: dict[str, tuple[str, ...]]

    def require(self, labels: Iterable[str]) -> None:
        """Stop unless every label has a lineage, naming those that have none."""
        if missing := sorted(set(labels) - self.lineages.keys()):
            raise TaxasieveError(
                f"The taxonomy has no row for {listing(missing, 10)}. Add a row for each label, or "
                f"correct the spelling: nearest to '{missing[0]}' are "
                f"{nearest(missing[0], self.lineages)}."
            )
