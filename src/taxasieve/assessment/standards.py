"""What the user assesses by: a taxonomy, scores, a reference community and class limits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.assessment.indices import (
    INDICES,
    PMA,
    RAREFIED,
    SCORED,
    SHARES,
    Indices,
)
from taxasieve.assessment.lineages import TaxonList, plain
from taxasieve.assessment.unclear_names import require_clear_names
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.tables.counting import index_tables
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.taxonomy import Taxonomy

# A status class is settled from this chance.
SURE = 0.95
_NEEDS = {PMA: "--reference", RAREFIED: "--rarefy"}


@dataclass(frozen=True)
class Standards:
    """The user's tables, and the sample size to rarefy to."""

    taxonomy: Taxonomy | None = None
    scores: dict[str, float] | None = None
    reference: dict[str, float] | None = None
    limits: pl.DataFrame | None = None
    rarefy: int | None = None

    @classmethod
    def read(
        cls, tables: Sequence[Origin | None], limits: Origin | None, rarefy: int | None
    ) -> "Standards":
        """The `tables` are the taxonomy, the scores and the reference."""
        taxonomy, scores, reference = tables
        if rarefy is not None and not 1 <= rarefy <= 10**9:
            raise TaxasieveError(
                f"--rarefy is {rarefy}. Give a number of individuals, such as 100."
            )
        return cls(
            read_taxonomy(taxonomy) if taxonomy else None,
            _distinct_scores(scores) if scores else None,
            _summed_reference(reference) if reference else None,
            index_tables.read_limits(limits, INDICES, SHARES) if limits else None,
            rarefy,
        )

    def indices(
        self, names: list[str], taxonomy: Taxonomy | None, living: dict[str, bool]
    ) -> Indices:
        taxa = TaxonList.of(names, taxonomy, living)
        stated = taxonomy.lineages if taxonomy else {}
        if self.taxonomy and (absent := [name for name in names if name not in stated]):
            if len(absent) == len(names):
                self.taxonomy.require(absent)
            log.warning(f"The taxonomy has no row for {listing(absent, 10)}.")
        if taxa.left_out:
            log.info(f"Taken for no organisms, and so in no index: {listing(taxa.left_out, 12)}.")
        found = Indices(taxa, self.scores, self.reference, self.rarefy)
        require_clear_names(found, taxonomy)
        for name, option in ((SCORED[0], self.scores), (PMA, self.reference)):
            if option and not found.usable(name).any():
                raise TaxasieveError(
                    f"No label is of {listing(option, 3)}, which the table for {name} names. Give "
                    "a --taxonomy that leads from the labels to those names."
                )
        for name in self.limits["index"] if self.limits is not None else ():
            require_index(found, name)
        pairs = zip(names, taxa.codes, strict=True)
        unplaced = [name for name, code in pairs if code >= 0 and not found.placed[code]]
        if unplaced and SCORED[0] in found.names:
            log.warning(
                f"The family of {listing(unplaced)} is not known, which widens the intervals of "
                "EPT, BMWP and ASPT however many are checked. Give it in a --taxonomy."
            )
        elif unplaced and not taxonomy:
            log.info("For the EPT, BMWP and ASPT of stream invertebrates, give a --taxonomy.")
        return found

    def classes(self, index: str) -> tuple[list[str], np.ndarray]:
        """An index's status classes from the lowest up, and the limits between them."""
        if self.limits is None:
            return [], np.zeros(0)
        own = self.limits.filter(index=index)
        # An ASPT of 27 / 5 must not fall below a limit of 5.4 by a rounding error.
        return own["class"].to_list(), own["from"].to_numpy()[1:] - 1e-9


def _distinct_scores(origin: Origin) -> dict[str, float]:
    """Stages and synonyms are one taxon, which has one score."""
    scores, first = index_tables.read_scores(origin), dict[str, str]()
    for name, score in scores.items():
        if scores[other := first.setdefault(plain(name), name)] != score:
            raise TaxasieveError(
                f"{origin} has different scores for '{other}' and '{name}', which count as one "
                "taxon. Keep one row."
            )
    return scores


def _summed_reference(origin: Origin) -> dict[str, float]:
    """The stages and synonyms of a taxon are added up, as they are in a sample."""
    shares, first = defaultdict[str, float](float), dict[str, str]()
    for name, share in index_tables.read_reference(origin).items():
        shares[first.setdefault(plain(name), name)] += share
    return dict(shares)


def require_index(indices: Indices, name: str) -> None:
    if name not in indices.names:
        needs = _NEEDS.get(name, "stream invertebrates, with their families in a --taxonomy")
        raise TaxasieveError(f"The index '{name}' needs {needs}.")
