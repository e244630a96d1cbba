"""Joint draws as a table, for people who carry the uncertainty into their own analyses."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import atomic
from taxasieve.counting.communities.beliefs import Beliefs
from taxasieve.counting.communities.collecting import KIND_NAMES, Community, Roster
from taxasieve.counting.pieces import Piece

MOST_DRAWS = 10_000
# So many numbers are held before they go to the disk.
_HELD = 20_000_000


class DrawTable:
    """Takes the communities of a count. A unit that has no interval gets no draws."""

    def __init__(self, draws: int) -> None:
        if not 1 <= draws <= MOST_DRAWS:
            raise TaxasieveError(f"Give a number of draws from 1 to {MOST_DRAWS:,}, not {draws}.")
        self.draws, self._scratch = draws, TemporaryDirectory()
        self._held: list[pl.DataFrame] = []
        self._parts: list[Path] = []
        self._unsupported: list[str] = []

    def begin(self, roster: Roster) -> None:
        self._names, self._kinds = [*roster.names, *KIND_NAMES], 0
        # A taxon may be named like one of the first two columns.
        self._keys = [x + "_" * (x in self._names) for x in ("sample", "draw")]

    def see(self, piece: Piece, beliefs: Beliefs) -> None:
        pass

    def take(self, community: Community) -> None:
        if not community.supported:
            self._unsupported.append(community.unit)
            return
        self._kinds = max(self._kinds, community.counts[:, -len(KIND_NAMES) :].any(0).sum())
        self._add(community.unit, community.counts)

    def _add(self, unit: str, counts: np.ndarray) -> None:
        keys = pl.DataFrame(
            [[unit] * len(counts), range(1, len(counts) + 1)], self._keys, orient="col"
        )
        keys = keys.cast({self._keys[0]: pl.String, self._keys[1]: pl.Int32})
        self._held.append(
            keys.hstack(pl.from_numpy(counts.astype(np.int32), self._names, orient="row"))
        )
        if len(self._held) * counts.size > _HELD:
            self._parts.append(Path(self._scratch.name, f"{len(self._parts)}.parquet"))
            pl.concat(self._held).write_parquet(self._parts[-1])
            self._held = []

    def table(self, units: pl.DataFrame) -> pl.LazyFrame:
        """`sample`, `draw`, and each taxon's imaged individuals, for the `units` of a count."""
        for unit in units.filter("found_nothing", size=0)["unit"]:
            self._add(unit, np.zeros((self.draws, len(self._names))))
        self._add("", np.zeros((0, len(self._names))))
        if self._unsupported:
            log.warning(f"{listing(self._unsupported)} has no intervals, and so gets no draws.")
        parts = [pl.scan_parquet(each, glob=False) for each in self._parts]
        rows = pl.concat([*parts, pl.concat(self._held).lazy()])
        return rows.drop(KIND_NAMES[self._kinds :])

    def write(self, path: Path, units: pl.DataFrame) -> None:
        with self._scratch, atomic(path) as temporary, temporary.open("wb") as file:
            self.table(units).sink_parquet(file, row_group_size=50_000)

    def collect(self, units: pl.DataFrame) -> pl.DataFrame:
        with self._scratch:
            return self.table(units).collect()
