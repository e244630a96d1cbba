"""Compares two sets of samples, taxon by taxon and index by index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from taxasieve.assessment.assessing import NEEDS_TAXONOMY, Assessor
from taxasieve.assessment.contrasts.likeness import Likeness
from taxasieve.assessment.contrasts.ratios import Ratios, scatter_of_counts, scatter_of_values
from taxasieve.assessment.contrasts.verdicts import with_verdicts
from taxasieve.assessment.sources import count_communities, finished
from taxasieve.assessment.standards import Standards
from taxasieve.core.errors import TaxasieveError, listing, log, unsaid
from taxasieve.counting.communities.beliefs import Beliefs
from taxasieve.counting.communities.collecting import Roster
from taxasieve.counting.counts import CountOptions, count_results
from taxasieve.counting.estimators.checked import AUDIT, RECALIBRATED
from taxasieve.counting.estimators.interval import Interval
from taxasieve.counting.pieces import Piece
from taxasieve.counting.quantities.levels import EXAMINED
from taxasieve.formats.tables.counting.count_tables import CHOSEN, read_samples
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.results import ResultsFolder

_EFFORTS = {"volume_ml": "per_ml", "area_m2": "per_m2"}
# A taxon with fewer individuals could hardly show a difference, and would raise the bar for the
# rest.
_FEWEST = 12
# An estimate below this rounds to no individual.
_NONE = 0.5
# These grow with the number of individuals, which may differ by this factor between the sides.
_NEED_EQUAL_SIZES, _UNEQUAL = ("richness", "ept_taxa", "bmwp"), 1.5


@dataclass(frozen=True)
class Contrast:
    table: pl.DataFrame
    sides: tuple[str, str]


class _Watcher(Assessor):
    """Notes how the images of each side look. With `standards`, it assesses the samples too."""

    def __init__(self, standards: Standards | None, sides: dict[str, int], rows: list[str]) -> None:
        super().__init__(standards or Standards())
        self._sides, self._labels = sides, rows
        self.draws = self.draws if standards else 0

    def begin(self, roster: Roster) -> None:
        if self.draws:
            super().begin(roster)
        names = np.array([*roster.names, UNFAMILIAR])[:, None] == np.array(self._labels)
        self.likeness = Likeness(roster.members @ names)

    def see(self, piece: Piece, beliefs: Beliefs) -> None:
        if piece.unit in self._sides:
            self.likeness.add(self._sides[piece.unit], piece)


def contrast_results(
    stores: Sequence[ResultsFolder],
    options: CountOptions,
    standards: Standards,
    chosen: tuple[str | None, str | None],
) -> Contrast:
    """The sides are two values of the column `options.by`.

    Each is counted as a whole for its limits, and sample by sample for its scatter.
    """
    names = _sides(stores[0], options, chosen)
    with unsaid():
        whole = count_results(stores, options)
    if absent := [name for name in names if name not in whole.units["unit"]]:
        raise TaxasieveError(f"The results have no sample of {listing(absent)}.")
    members = [whole.units.filter(unit=name)["samples"][0].to_list() for name in names]
    sides = [whole.rows.filter(unit=name) for name in names]
    labels = sides[0]["label"].to_list()
    of_taxa = options.rank is None and options.group is None
    homes = {sample: side for side, own in enumerate(members) for sample in own}
    watcher = _Watcher(standards if of_taxa else None, homes, labels)
    each = count_communities(stores, replace(options, by="sample"), watcher)
    rows = [each.rows.filter(pl.col("unit").is_in(own)) for own in members]
    if blind := [x for own in rows for x in own.filter(~EXAMINED)["unit"].unique()]:
        raise TaxasieveError(
            f"{listing(blind)} has no readable images, which shows no absence. Empty its cell in "
            f"the column '{options.by}'."
        )
    shared, overall = watcher.likeness.shared()
    parts = [_of_taxa(sides, rows, shared)]
    if of_taxa:
        found = finished(watcher, each)
        values = [found.indices.filter(pl.col("sample").is_in(own)) for own in members]
        parts.append(_of_indices(values, overall))
    sizes = whole.units.filter(pl.col("unit").is_in(names))["size"].sum()
    checks = sum(int(side["validated"].sum()) for side in sides)
    tables, ratios = zip(*parts, strict=True)
    if sum(map(len, members)) == 2:
        log.warning(
            "Each side is one sample. Without replicates, a difference between the two may be mere "
            "patchiness, and indices cannot be compared."
        )
    table = pl.concat(tables, how="diagonal_relaxed")
    return Contrast(with_verdicts(table, Ratios.joined(*ratios), names, int(sizes), checks), names)


def _sides(
    results: ResultsFolder, options: CountOptions, chosen: tuple[str | None, str | None]
) -> tuple[str, str]:
    """By default, the two values in the order of the table."""
    assert options.samples
    with unsaid():
        table = read_samples(
            options.samples, results.samples["sample"].drop_nulls(), True, options.by
        )
    values = {x.casefold(): x for x in table[CHOSEN].drop_nulls()}
    if unknown := [x for x in chosen if x is not None and x.casefold() not in values]:
        raise TaxasieveError(
            f"No sample has {listing(unknown)} in the column '{options.by}'. It holds "
            f"{listing(values.values(), 10)}."
        )
    named = [values[x.casefold()] if x is not None else None for x in chosen]
    others = [x for x in values.values() if x not in named]
    if (len(values) != 2) if None in named else (named[0] == named[1]):
        fix = "Choose two with --first and --second." if len(values) > 1 else "It needs two."
        raise TaxasieveError(
            f"The column '{options.by}' has the value(s) {listing(values.values())}. {fix}"
        )
    first, second = (name or others.pop(0) for name in named)
    return first, second


def _of_taxa(
    sides: list[pl.DataFrame], samples: list[pl.DataFrame], shared: np.ndarray
) -> tuple[pl.DataFrame, Ratios]:
    """Concentrations where all samples have a volume or an area, and otherwise counts a sample."""
    taxa, units = sides[0].height, [own.unique("unit", maintain_order=True) for own in samples]
    effort = next((x for x in _EFFORTS if not any(own[x].null_count() for own in units)), None)
    if not effort and any(own[x].count() for own in units for x in _EFFORTS):
        raise TaxasieveError("Only some samples have a volume or an area. Give it for all of them.")
    if unknown := [x for own in units for x in own.filter("fraction_unknown")["unit"]]:
        raise TaxasieveError(
            f"It is not known what share of {listing(unknown)} was imaged. Give its fraction."
        )
    efforts = [own[effort].to_numpy() if effort else np.ones(own.height) for own in units]
    totals, imaged = (
        [own[name].to_numpy().reshape(-1, taxa) for own in samples]
        for name in ("total_estimate", "estimate")
    )
    # Half an individual of the larger side gives a zero a logarithm, and equal zeros a ratio of 1.
    weight = max(1 / own["least_fraction"][0] for own in sides)
    rates, logs = [], []
    for side, own in zip(sides, efforts, strict=True):
        limits = side["total_estimate", "total_low", "total_high"].to_numpy().T / own.sum()
        rates.append(np.where(side["estimate"] < _NONE, 0, limits[0]))
        logs.append(Interval(*np.log(limits + 0.5 * weight / max(x.sum() for x in efforts))))
    # A side's own random checks err in their own way.
    surveyed = (sides[0]["method"] == AUDIT) | (sides[1]["method"] == AUDIT)
    found = sides[0]["estimate"] + sides[1]["estimate"]
    checked = sides[0]["method"].is_in([AUDIT, RECALIBRATED])
    ratios = Ratios.of(
        (logs[0], logs[1]),
        *scatter_of_counts(totals, imaged, efforts),
        shared * ~surveyed.to_numpy(),
    )
    table = sides[0].select(
        "label",
        first=rates[0],
        second=rates[1],
        kind=pl.lit("taxon"),
        unit=pl.lit(_EFFORTS.get(effort or "", "per sample")),
        rarity=sum(1 / (side["estimate"] + 0.5) for side in sides),
        checked=checked,
        seen=found >= 1,
        unplaced=False,
        obstacle=pl.when(found < _FEWEST).then(pl.lit("there are too few individuals")),
    )
    return table, ratios


def _of_indices(sides: list[pl.DataFrame], shared: float) -> tuple[pl.DataFrame, Ratios]:
    """Of each side's mean over its samples. Abundance is left out, as it ignores effort."""
    sides = [own.filter(pl.col("index") != "abundance") for own in sides]
    names = sides[0]["index"].unique(maintain_order=True)
    values = [
        own["estimate", "low", "high"].to_numpy().reshape(-1, len(names), 3).transpose(2, 0, 1)
        for own in sides
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        floor = 0.01 * (values[0][0].mean(0) + values[1][0].mean(0))
        first, second = (Interval(*np.log(each.mean(1) + floor)) for each in values)
        scatter = scatter_of_values([each[0] + floor for each in values])
        ratios = Ratios.of((first, second), *scatter, np.full(len(names), shared))
    fewer, more = sorted(own["individuals"].to_numpy().mean() for own in sides)
    unequal = pl.col("label").is_in(_NEED_EQUAL_SIZES) & (more > _UNEQUAL * fewer)
    table = pl.DataFrame(
        {"label": names, "first": values[0][0].mean(0), "second": values[1][0].mean(0)}
    )
    unplaced = pl.concat(sides).filter(pl.col("note").str.contains(NEEDS_TAXONOMY))["index"]
    return table.with_columns(
        kind=pl.lit("index"),
        seen=True,
        unplaced=pl.col("label").is_in(unplaced.implode()),
        obstacle=pl.when(sum(len(each[0]) for each in values) == 2)
        .then(pl.lit("it needs replicate samples"))
        .when(unequal)
        .then(pl.lit("it grows with the number of individuals, which differs; use --rarefy")),
    ), ratios
