"""Adds up the biovolume and mass of each unit's taxa, size classes and size spectrum."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.counting.estimators.interval import Interval, with_counting_error
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.evidence import PieceCounts
from taxasieve.counting.pieces import Piece
from taxasieve.counting.quantities.masses import Masses
from taxasieve.counting.quantities.posteriors import SUMS, Posteriors
from taxasieve.counting.taxa import DROPPED, Taxa
from taxasieve.formats.tables.counting.mass_equations import CARBON, DRY

# Where more of a unit's individuals than this have no size, it gets no biomass.
_MOST_UNSIZED = 0.05
# The spectrum's classes double in volume, from that of a sphere of 1 micrometre.
FIRST_EDGE = math.pi / 6
SUMMED = ("biovolume", CARBON, DRY)
_KEY = {"unit": pl.String, "row": pl.UInt32, "class": pl.Int32}


class Biomass:
    """Takes the pieces of a count, each with its estimates and limits.

    `facts` has each row's equations for `Masses`, and whether it is `living`.
    `edges` are the diameters that part the size classes, in micrometres. Every individual is
    weighted by 1 / its fraction.
    """

    def __init__(self, taxa: Taxa, facts: pl.DataFrame, edges: Sequence[float] | None) -> None:
        self._taxa, self._edges = taxa, edges
        self._masses = Masses(facts)
        self._living = facts["living"].to_numpy()[: len(taxa.labels)]
        self._members = np.vstack([taxa.members, self._living])
        self._dropped = [name == DROPPED for name in taxa.today.values()]
        # The rows of taxa that the model has no class for.
        self.lacking = np.flatnonzero(~taxa.model_members.any(1)).tolist()
        self._wholes: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        self._units: list[tuple[str, int, int, list[str]]] = []

    def add(self, piece: Piece, counts: PieceCounts) -> None:
        given, limits = piece.rows["biovolume_um3"], counts.limits
        sources = piece.rows["size_source"].filter(given.is_not_null()).unique().to_list()
        self._units.append((piece.unit, len(given), given.null_count(), sources))
        if not given.count():
            return
        sizes = self._masses.sizes_of(piece.rows)
        volumes = sizes["biovolume_um3"].to_numpy()
        others = limits[:, : len(self._living)][:, ~self._living]
        living = len(volumes) - np.where(np.isnan(others), others[0], others).sum(1)[[0, 2, 1]]
        found = Posteriors.of(piece, self._members, np.c_[limits, living.clip(0)], counts.strange)
        taxa, weight = found.of_some(slice(None), slice(-1)), piece.weight
        self._keep("biovolume", piece, 0, taxa.add_up(weight * volumes[:, None]))
        settled = (piece.decided != UNDECIDED) | ~piece.rows["needs_review"].to_numpy()
        self._keep("settled", piece, 0, taxa.add_up(weight * (settled * volumes)[:, None]))
        kept = weight * volumes * (1 - taxa.usual[:, np.flatnonzero(self._dropped)].sum(1))
        self._wholes[piece.unit] += kept.sum(), kept[~settled].sum()
        for name, picograms in self._masses.of(sizes).items():
            self._keep(name, piece, 0, taxa.add_up(weight * picograms))
        if self._edges is not None:
            classes = np.searchsorted(FIRST_EDGE * np.array(self._edges) ** 3, volumes, "right")
            for number in np.unique(classes):
                own = weight * volumes[classes == number, None]
                some = taxa.of_some(classes == number, slice(None))
                self._keep("class_biovolume", piece, number, some.add_up(own))
                self._keep("class_count", piece, number, some.add_up(np.full_like(own, weight)))
        with np.errstate(divide="ignore"):
            octaves = np.floor(np.log2(volumes / FIRST_EDGE))
        for octave in np.unique(octaves[volumes > 0]):
            some = found.of_some(octaves == octave, slice(-1, None))
            amounts = weight * volumes[octaves == octave, None]
            self._keep("spectrum", piece, int(octave), some.add_up(amounts))

    def _keep(self, name: str, piece: Piece, number: int, sums: np.ndarray) -> None:
        keys = [piece.unit] * sums.shape[1], range(sums.shape[1]), [int(number)] * sums.shape[1]
        schema = {**_KEY, **dict.fromkeys(SUMS, pl.Float64)}
        self._parts[name].append(pl.DataFrame([*keys, *sums], schema, orient="col"))

    def described(self, units: pl.DataFrame) -> pl.DataFrame:
        """The units of a count with their `size_source`, and a note where sizes are missing.

        `measured_um3` is a unit's whole biovolume, and `unsettled_um3` the part of it that is
        marked for review and has no label from a person.
        """
        own = self._sized()
        if len(sources := own["size_source"].drop_nulls().str.split("; ").explode().unique()) > 1:
            log.warning(
                f"The sizes come from different methods: {listing(sources.sort())}. Those can "
                "differ by 20% or more, so compare biomass within one `size_source` only."
            )
        note = pl.concat_str("note", "size_note", separator="; ", ignore_nulls=True)
        schema = {"unit": pl.String, "measured_um3": pl.Float64, "unsettled_um3": pl.Float64}
        wholes = [(unit, *sums.tolist()) for unit, sums in self._wholes.items()]
        own = own.join(pl.DataFrame(wholes, schema, orient="row"), "unit", "left")
        joined = units.join(own, "unit", "left", maintain_order="left")
        return joined.with_columns(note=note.replace("", None)).drop("sized", "size_note")

    def _sized(self) -> pl.DataFrame:
        """Each `unit`'s `size_source`, whether it is `sized`, and a `size_note`."""
        names = ["unit", "size", "unsized", "sources"]
        table = pl.DataFrame(
            self._units, names, schema_overrides={"sources": pl.List(pl.String)}, orient="row"
        )
        size, unsized = pl.col("size"), pl.col("unsized")
        sources = pl.col("sources").explode().drop_nulls().unique().sort().str.join("; ")
        table = table.group_by("unit").agg(size.sum(), unsized.sum(), size_source=sources)
        sized = unsized <= _MOST_UNSIZED * size
        so = (
            pl.when(sized)
            .then(pl.lit("and count at their taxon's mean"))
            .otherwise(pl.lit("so there is no biomass"))
        )
        note = pl.format("{} of {} individuals have no size in micrometres, {}", unsized, size, so)
        return table.select(
            "unit",
            pl.col("size_source").replace("", None),
            sized=sized,
            size_note=pl.when(unsized > 0).then(note),
        )

    def sums(self, name: str) -> pl.DataFrame:
        """`unit`, `label`, `grouped`, `class` and `SUMS`, for the units that are sized."""
        empty = pl.DataFrame(schema={**_KEY, **dict.fromkeys(SUMS, pl.Float64)})
        pieces = pl.concat([empty, *self._parts[name]]).group_by(list(_KEY), maintain_order=True)
        added = pieces.agg(pl.col(SUMS[:-1]).sum(), pl.col(SUMS[-1]).max()).fill_nan(None)
        sized = added.drop_nulls().join(self._sized().filter("sized"), "unit", "semi")
        return sized.join(self._taxa.rows.with_row_index("row"), "row", maintain_order="left")


def in_water(sums: pl.DataFrame, start: str = "") -> list[pl.Series]:
    """The estimate and its limits with the chance of what was caught, from columns of `SUMS`.

    That chance grows with the sum of squares, so it is large where one individual outweighs all.
    """
    _, estimate, low, high, square, heaviest = (sums[start + n].to_numpy() for n in SUMS)
    heaviest = np.maximum(heaviest, 1e-30)
    usual = np.where((estimate > 0) & (square > 0), square / np.maximum(estimate, 1e-300), heaviest)
    water = with_counting_error(Interval(estimate, low, high), usual, heaviest)
    return [pl.Series(x, nan_to_null=True) for x in (water.estimate, water.low, water.high)]


def with_biomass(tallies: pl.DataFrame, counted: pl.DataFrame, biomass: Biomass) -> pl.DataFrame:
    """Add columns of `SUMS` for each of `SUMMED`, `model_lacks` and `biovolume_settled`.

    That is the part which a person labelled, or which the model can name and has not marked for
    review. All were found for the tallies as first `counted`. Where an audit has replaced those
    since, the difference is added at the taxon's mean.
    """
    key, sides = ["unit", "label", "grouped"], ("estimate", "low", "high")
    before = counted.select(*key, *(pl.col(f"total_{n}").alias(f"first_{n}") for n in sides))
    tallies = tallies.join(before, key, "left", maintain_order="left")
    lacks = pl.col("row").is_in(biomass.lacking)
    settled = biomass.sums("settled").select(
        *key,
        model_lacks=lacks,
        biovolume_settled=pl.when(lacks).then("validated").otherwise("estimate"),
    )
    tallies = tallies.join(settled, key, "left", maintain_order="left")
    for name in SUMMED:
        own = biomass.sums(name).select(*key, pl.col(SUMS).name.prefix(f"{name}_"))
        tallies = tallies.join(own, key, "left", maintain_order="left")
        estimate, first = pl.col(f"{name}_estimate"), pl.col("first_estimate")
        mean = (
            pl.when(first > 0.5)
            .then(estimate / first)
            .otherwise(pl.col(f"{name}_heaviest") / pl.col("weight").fill_null(1))
        )
        now, low, high = (
            (
                pl.col(f"{name}_{n}")
                + mean * (pl.col(f"total_{n}") - pl.col(f"first_{n}").fill_null(first))
            ).clip(0)
            for n in sides
        )
        tallies = tallies.with_columns(
            now.alias(f"{name}_estimate"),
            low.clip(upper_bound=now).alias(f"{name}_low"),
            high.clip(now).alias(f"{name}_high"),
        )
    return tallies.drop("^first_.*$")
