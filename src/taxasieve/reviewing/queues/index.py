"""A rebuildable index of the results, so that a page costs the same however many there are.

Ids and paths stay on the disk, in SQLite. Only a few numbers an individual are held in memory.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable
from typing import Any

import polars as pl

from taxasieve.reviewing.queues.indexing import IMAGE_SCHEMA, bring_up_to_date
from taxasieve.store.record import SAME_PIXELS
from taxasieve.store.results import ResultsFolder

_ANY = "IN (SELECT value FROM json_each(?))"


class Index:
    """`individuals` has one row an individual, and that row's position is its number.

    It has the label that it `came` with, if that is a person's, and whether it is `archived`.
    `samples` has each one's `size`, `site` and `time`.
    """

    def __init__(self, results: ResultsFolder) -> None:
        path = bring_up_to_date(results)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, check_same_thread=False, timeout=60)
        query = "SELECT individuals, samples FROM pieces WHERE parts <= ? ORDER BY parts"
        pieces = zip(*self._db.execute(query, [len(results.parts)]), strict=True)
        self.individuals, samples = (
            pl.concat(map(pl.read_parquet, filter(None, packed)), rechunk=True) for packed in pieces
        )
        self.samples = samples.group_by("sample").agg(
            pl.col("size").sum(), pl.col("site").drop_nulls().first(), pl.col("time").min()
        )

    @property
    def _own(self) -> str:
        """SQL that leaves out the individuals which another server has indexed since."""
        return f"AND number < {self.individuals.height}"

    def close(self) -> None:
        self._db.close()

    def _query(self, query: str, values: Iterable[Any]) -> list[Any]:
        with self._lock:
            return self._db.execute(query, (json.dumps(list(values)),)).fetchall()

    def numbers_of(self, ids: Iterable[str]) -> dict[str, int]:
        """The individual that each id belongs to. Unknown ids are left out."""
        return dict(self._query(f"SELECT id, number FROM members WHERE id {_ANY} {self._own}", ids))

    def numbered(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the `number` of their `id`, unless that has another `pixel_hash` by now."""
        query = f"""SELECT id, number, pixel_hash FROM members JOIN images USING (id)
            WHERE id {_ANY} AND view = 0 {self._own}"""
        found = []
        for some in [*rows.iter_slices(50_000)] or [rows]:
            known = self._query(query, some["id"].unique())
            now = _table(known, {"id": pl.String, "number": pl.UInt32})
            found.append(some.join(now, "id", maintain_order="left").filter(SAME_PIXELS))
        return pl.concat(found).drop("pixel_hash_right")

    def images_of(self, numbers: Iterable[int]) -> pl.DataFrame:
        """Every image of these individuals, with their `number`."""
        query = f"""SELECT number, images.* FROM members JOIN images USING (id)
            WHERE number {_ANY} ORDER BY members.rowid, view"""
        return _table(self._query(query, numbers), {"number": pl.Int64(), **IMAGE_SCHEMA})

    def images(self, ids: Iterable[str]) -> pl.DataFrame:
        """Every view of these ids, grouped by the file that holds it."""
        query = f"SELECT * FROM images WHERE id {_ANY} ORDER BY path, rowid"
        return _table(self._query(query, ids), dict(IMAGE_SCHEMA))


def _table(rows: list[Any], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema | {"pixel_hash": pl.String}, orient="row").cast(
        {"pixel_hash": pl.UInt64}
    )
