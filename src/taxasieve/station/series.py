"""A station's series as they now stand: one for each site, or else for each instrument."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from taxasieve.counting.quantities.levels import STATES, UNKNOWN
from taxasieve.station import record
from taxasieve.station.clock import in_order
from taxasieve.station.record import Database
from taxasieve.store.record import IS_ZERO

# Why a sample cannot tell what is in the water.
EMPTY, UNREADABLE, BLIND = "empty", "unreadable", "blind"
SCANT, UNMEASURED = "scant", "unmeasured"
# A sample is nearly blind with fewer individuals than this, and than this share of a rich one's.
_HANDFUL, _BLIND_SHARE = 10, 0.01
# The record keeps a sample's states as one character a taxon. This one is for "no level".
_NO_LEVEL = "-"
_CODES = {state: str(place) for place, state in enumerate(STATES)}
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("sample", "series", "states", "advice", "note"), pl.String()),
        **dict.fromkeys(("time", "arrived", "volume_ml", "familiar", "drift"), pl.Float64()),
        **dict.fromkeys(("turn", "layout", "size", "unreadable", "scant"), pl.Int64()),
    }
)


@dataclass(frozen=True)
class Series:
    """`samples` has a row for each, the newest last, as `clock.in_order` sorts them.

    Its columns are those of the record's table `samples`, with those that `in_order` adds, and a
    `trouble` if the sample cannot tell. Times are Unix seconds. `layouts` is the record's.
    """

    name: str
    samples: pl.DataFrame
    layouts: Mapping[int, dict[str, Any]]

    @cached_property
    def rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.samples["sample"].to_list())}

    @cached_property
    def last_to_come(self) -> int:
        """The row of the sample that came last, which may be a late one."""
        return self.samples["turn"].arg_max() or 0

    @cached_property
    def watched(self) -> dict[str, frozenset[str]]:
        """The taxa that have a level in the newest sample, each with every name that it has had."""
        layout = self.layouts[self.samples["layout"][-1]]
        former = layout.get("former", {})
        return {
            label: frozenset([label, *former.get(label, ())])
            for label, _, level in layout["taxa"]
            if level is not None
        }

    def states(self, taxon: str) -> pl.Series:
        """Each sample's state for a taxon, from `levels.STATES`; null where it has no level."""
        names = self.watched.get(taxon, ())
        places = {
            number: place_of(taxon, names, self.layouts[number])
            for number in self.samples["layout"].unique()
        }
        place = pl.col("layout").replace_strict(places, return_dtype=pl.Int64)
        state = pl.col("states").str.slice(place, 1)
        texts = {code: text for text, code in _CODES.items()}
        return self.samples.select(state.replace_strict(texts, default=None)).to_series()


def place_of(taxon: str, names: Collection[str], layout: Mapping[str, Any]) -> int | None:
    """Where a layout has this taxon. Another model's may have it under another name."""
    labels, former = [label for label, *_ in layout["taxa"]], layout.get("former", {})
    own = [taxon, *sorted(names)]
    renamed = (new for new, old in former.items() if not set(old).isdisjoint(own))
    return next((labels.index(name) for name in (*own, *renamed) if name in labels), None)


def packed_states(states: Iterable[str | None]) -> str:
    return "".join(_CODES[state] if state else _NO_LEVEL for state in states)


def amounts_of(packed: bytes) -> np.ndarray:
    """(taxa, 2, 3): the concentration and the count, each with its limits."""
    return np.frombuffer(packed, "<f4").reshape(-1, 2, 3)


def every_series(db: Database) -> dict[str, Series]:
    """By name, which is empty for samples that have neither a site nor an instrument."""
    query = f"SELECT {', '.join(_SCHEMA)} FROM samples JOIN turns USING (sample)"
    samples = pl.DataFrame(db.execute(query).fetchall(), _SCHEMA, orient="row")
    samples = samples.cast({"scant": pl.Boolean}).with_columns(trouble=_trouble())
    layouts = record.layouts(db)
    return {
        own["series"][0]: Series(own["series"][0], in_order(own), layouts)
        for own in samples.sort("series").partition_by("series")
    }


def _trouble() -> pl.Expr:
    states, scant = pl.col("states"), pl.col("scant")
    unknown = states.str.contains(_CODES[UNKNOWN])
    # A dense bloom keeps an IFCB busy too, and so lowers its volume. A clog brings few images.
    size = pl.col("size")
    few = (size <= size.filter(~scant & (size > 0)).median().over("series")).fill_null(True)
    rich = size.quantile(0.9).over("series")
    cases = (
        ((size == 0) & (pl.col("unreadable") > 0), UNREADABLE),
        ((size == 0) & ~IS_ZERO, EMPTY),
        (scant & (unknown | few), SCANT),
        (unknown, UNMEASURED),
        ((size > 0) & (size < _HANDFUL) & (size < _BLIND_SHARE * rich), BLIND),
    )
    return pl.coalesce(pl.when(holds).then(pl.lit(name)) for holds, name in cases)
