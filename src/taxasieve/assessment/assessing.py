"""From the joint draws of communities to their indices, taxon lists and status classes."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from taxasieve.assessment.indices import (
    DIVERSITY,
    OF_EPT,
    RAREFIED,
    SCORED,
)
from taxasieve.assessment.standards import Standards
from taxasieve.core.files import digest
from taxasieve.counting.communities.beliefs import Beliefs
from taxasieve.counting.communities.collecting import DRAWS, Community, Roster
from taxasieve.counting.estimators.interval import TAIL
from taxasieve.counting.pieces import Piece
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.taxonomy import Taxonomy

_LIMITS = dict.fromkeys(("estimate", "low", "high"), pl.Float64)
_INDEX_ROWS = {"sample": pl.String, "index": pl.String, **_LIMITS}
_INDEX_ROWS |= {"individuals": pl.Float64, "unused": pl.Float64, "note": pl.String}
_TAXON_ROWS = {"sample": pl.String, "label": pl.String, "present": pl.Float64, **_LIMITS}
_TAXON_ROWS |= {"in_richness": pl.Boolean, "ept": pl.Boolean, "score": pl.Float64}
_STATUS_ROWS = {
    "sample": pl.String,
    "index": pl.String,
    "class": pl.String,
    "probability": pl.Float64,
}
# A taxon is listed from this chance of being present.
_LISTED = 0.02
_NO_INTERVAL = "no interval: the model's mistakes on such images are unknown, so audit them"
NEEDS_TAXONOMY = "give a --taxonomy"
_UNPLACED = "{} individuals are of no known {}, so " + NEEDS_TAXONOMY
_TOO_FEW = "it has fewer individuals than --rarefy, or counts that are no whole numbers"


def limits_of(values: np.ndarray) -> tuple[Any, Any, Any]:
    """The median and the 95% limits along the first axis. Each is a value that was drawn."""
    levels = 0.5, TAIL, 1 - TAIL
    return tuple(np.quantile(values, levels, axis=0, method="inverted_cdf"))


def generator_of(unit: str) -> np.random.Generator:
    return np.random.default_rng([int(digest(unit), 16), 1])


@dataclass(frozen=True)
class Assessment:
    indices: pl.DataFrame
    taxa: pl.DataFrame
    status: pl.DataFrame


class Assessor:
    """Takes the communities of a count, or exact counts."""

    draws = DRAWS

    def __init__(self, standards: Standards) -> None:
        self.standards = standards
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._taxa: list[pl.DataFrame] = []

    def begin(self, roster: Roster) -> None:
        taxonomy = self.standards.taxonomy or roster.taxa.taxonomy
        self.use(roster.names, taxonomy and taxonomy.after(roster.taxa.renamed), roster.living)

    def use(self, names: list[str], taxonomy: Taxonomy | None, living: dict[str, bool]) -> None:
        self.indices = self.standards.indices(names, taxonomy, living)

    def see(self, piece: Piece, beliefs: Beliefs) -> None:
        pass

    def take(self, community: Community) -> None:
        """Exact counts come as one draw."""
        indices, unit, size = self.indices, community.unit, float(community.counts.sum(1).mean())
        counts, totals = map(indices.by_taxon, (community.counts, community.totals))
        means, exact = counts.mean(0), len(counts) == 1
        known = {OF_EPT: indices.has_order, SCORED: indices.placed}
        unplaced = {x: means[: len(own)] @ ~own for names, own in known.items() for x in names}
        # Exact counts need draws only to guess at the taxa whose family is not known.
        times = self.draws if exact and any(map(unplaced.get, indices.names)) else 1
        drawn = indices.of(counts.repeat(times, 0), totals.repeat(times, 0), generator_of(unit))
        defined = indices.of(counts, totals, None) if exact else {}
        for name, values in drawn.items():
            note = None if community.supported else _NO_INTERVAL
            values = values[~np.isnan(values)] if np.isnan(values).mean() < 0.5 else values[:0]
            rank = "order" if name in OF_EPT else "family"
            if unplaced.get(name, 0) > means.sum() / 2:
                values, note = values[:0], _UNPLACED.format("most", rank)
            elif unplaced.get(name, 0) >= _LISTED:
                note = note or _UNPLACED.format("some", rank)
            elif name == RAREFIED and not len(values):
                note = _TOO_FEW
            limits = np.array(limits_of(values) if len(values) else [np.nan] * 3)
            if exact and len(values):
                own = defined[name][0]
                limits = np.array([own, min(limits[1], own), max(limits[2], own)])
            if not community.supported:
                limits[1:] = np.nan
            usable = np.pad(
                indices.usable(name),
                (0, len(means) - len(indices.placed)),
                constant_values=name in DIVERSITY or name == RAREFIED,
            )
            self._rows["indices"].append((unit, name, *limits, size, size - means @ usable, note))
            classes, edges = self.standards.classes(name)
            if classes and not np.isnan(limits).any():
                shares = np.bincount(np.searchsorted(edges, values), minlength=len(classes))
                pairs = zip(classes, shares / len(values), strict=True)
                self._rows["status"] += [(unit, name, *pair) for pair in pairs]
        self._taxa.append(self._listed(community, counts))

    def _listed(self, community: Community, by_taxon: np.ndarray) -> pl.DataFrame:
        indices, labels = self.indices, len(self.indices.taxa.labels)
        counts = np.c_[community.counts[:, :labels], community.counts[:, labels:].sum(1)]
        rows = np.flatnonzero((present := (counts > 0).mean(0)) >= _LISTED)
        # The last place is for what is no organism, and the one before it for the unfamiliar.
        codes, named = np.r_[indices.taxa.codes, -2][rows], len(indices.placed)
        there = by_taxon[:, :named] > 0
        finest = indices.finest(there).sum(0) * 2 >= there.sum(0)
        columns = (
            [community.unit] * len(rows),
            np.array([*indices.taxa.labels, UNFAMILIAR])[rows].tolist(),
            present[rows],
            *limits_of(counts[:, rows].astype(float)),
            np.r_[finest, True, False][codes],
            np.r_[indices.is_ept, False, False][codes],
            np.r_[indices.taxon_scores, np.nan, np.nan][codes],
        )
        table = pl.DataFrame(columns, _TAXON_ROWS, orient="col").fill_nan(None)
        if not community.supported:
            table = table.with_columns(
                pl.lit(None, pl.Float64).alias(x) for x in ("present", "low", "high")
            )
        return table.sort("estimate", "present", descending=True, maintain_order=True)

    def take_empty(self, unit: str, is_zero: bool) -> None:
        """A unit without individuals shows nothing, unless it is known to be a zero."""
        if is_zero:
            none = np.zeros((1, len(self.indices.taxa.labels)))
            self.take(Community(unit, none, none))
            return
        note = "it has no readable images"
        self._rows["indices"] += [
            (unit, x, None, None, None, 0, 0, note) for x in self.indices.names
        ]

    def finish(self, units: pl.DataFrame) -> Assessment:
        """In the order of the `units`, which have a `unit`, a `note` and `fraction_unknown`."""
        order = units.select(sample="unit")
        indices, status = (
            pl.DataFrame(self._rows[name], schema, orient="row")
            for name, schema in (("indices", _INDEX_ROWS), ("status", _STATUS_ROWS))
        )
        indices = indices.join(
            units.select(sample="unit", own="note"), "sample", maintain_order="left"
        )
        unknown = pl.col("sample").is_in(units.filter("fraction_unknown")["unit"].implode())
        indices = indices.with_columns(
            pl.when(~unknown | (pl.col("index") != "abundance")).then(pl.col(*_LIMITS))
        )
        note = pl.concat_str("note", "own", separator="; ", ignore_nulls=True).replace("", None)
        indices = (
            indices.with_columns(pl.col("unused").round(1).abs(), note=note)
            .drop("own")
            .fill_nan(None)
        )
        taxa = pl.concat([pl.DataFrame(schema=_TAXON_ROWS), *self._taxa], rechunk=True)
        if OF_EPT[0] not in self.indices.names:
            taxa = taxa.drop("ept")
        tables = indices, taxa if SCORED[0] in self.indices.names else taxa.drop("score"), status
        rounded = (each.with_columns(pl.col(pl.Float64).round_sig_figs(10)) for each in tables)
        return Assessment(
            *(order.join(each, "sample", maintain_order="left_right") for each in rounded)
        )
