"""A rebuildable index of the results, so that a page costs the same however many there are.

Ids and paths stay on the disk, in SQLite. Only a few numbers an individual are held in memory.
"""

import io
import json
import sqlite3
import threading
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.data import progress
from taxasieve.data.decisions import REVIEW_FOLDER
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.files import atomic, digest
from taxasieve.data.individuals import individuals
from taxasieve.data.labels import class_codes
from taxasieve.data.record import IDENTITY_SCHEMA
from taxasieve.data.results import ResultsFolder, probabilities_of
from taxasieve.reviewing.ordering import runner_up

_LAYOUT = 3
MAX_IMAGES = 20_000_000
_IMAGE_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "view": pl.Int32(),
        "reader": pl.String(),
        "path": pl.String(),
        "member": pl.String(),
        "error": pl.String(),
        "specimen": pl.String(),
        **IDENTITY_SCHEMA,
    }
)
_ANY = "IN (SELECT value FROM json_each(?))"


class Index:
    """`individuals` has one row an individual, and that row's position is its number."""

    def __init__(self, results: ResultsFolder) -> None:
        path = results.folder / REVIEW_FOLDER / "index.sqlite"
        files = [
            (part.name, part.stat().st_size, part.stat().st_mtime_ns) for part in results.parts
        ]
        stamp = digest(_LAYOUT, results.manifest.model_fingerprint, *files)
        if _stamp_of(path) != stamp:
            _build(results, path, stamp)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, check_same_thread=False)
        (packed,) = self._db.execute("SELECT individuals FROM summary").fetchone()
        self.individuals = pl.read_parquet(packed)

    def close(self) -> None:
        self._db.close()

    def _query(self, query: str, values: Iterable[Any]) -> list[Any]:
        with self._lock:
            return self._db.execute(query, (json.dumps(list(values)),)).fetchall()

    def numbers_of(self, ids: Iterable[str]) -> dict[str, int]:
        """The individual that each id belongs to. Unknown ids are left out."""
        return dict(self._query(f"SELECT id, number FROM members WHERE id {_ANY}", ids))

    def numbers_still(self, members: pl.DataFrame) -> np.ndarray:
        """The individuals of these `id`s, unless an id has another `pixel_hash` by now."""
        query = f"""SELECT id, number, pixel_hash FROM members JOIN images USING (id)
            WHERE id {_ANY} AND view = 0"""
        found = [np.zeros(0, np.uint32)]
        for some in members.iter_slices(50_000):
            now = _table(self._query(query, some["id"]), {"id": pl.String, "number": pl.UInt32})
            same = (pl.col("pixel_hash") == pl.col("pixel_hash_right")).fill_null(True)
            found.append(now.join(some, "id").filter(same)["number"].to_numpy())
        return np.unique(np.concatenate(found))

    def images_of(self, numbers: Iterable[int]) -> pl.DataFrame:
        """Every image of these individuals, with their `number`."""
        query = f"""SELECT number, images.* FROM members JOIN images USING (id)
            WHERE number {_ANY} ORDER BY members.rowid, view"""
        return _table(self._query(query, numbers), {"number": pl.Int64(), **_IMAGE_SCHEMA})

    def images(self, ids: Iterable[str]) -> pl.DataFrame:
        """Every view of these ids, grouped by the file that holds it."""
        query = f"SELECT * FROM images WHERE id {_ANY} ORDER BY path, rowid"
        return _table(self._query(query, ids), dict(_IMAGE_SCHEMA))


def _table(rows: list[Any], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema | {"pixel_hash": pl.String}, orient="row").cast(
        {"pixel_hash": pl.UInt64}
    )


def _stamp_of(path: Path) -> str | None:
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path)) as db:
            return str(db.execute("SELECT stamp FROM summary").fetchone()[0])
    except sqlite3.Error:
        return None


def _build(results: ResultsFolder, path: Path, stamp: str) -> None:
    total = results.scan().select(pl.len()).collect().item()
    if total > MAX_IMAGES:
        raise TaxasieveError(
            f"{results.folder} has {total:,} images, and a review takes up to {MAX_IMAGES:,}. "
            "Predict a year or a site at a time."
        )
    try:
        with (
            progress.task("Indexing for review", 2 * total) as advance,
            atomic(path) as temporary,
            closing(sqlite3.connect(temporary)) as db,
        ):
            db.execute("PRAGMA journal_mode = OFF")
            _add_images(db, results, advance)
            table = _add_individuals(db, results, advance)
            db.execute("CREATE TABLE summary (stamp, individuals)")
            db.execute("INSERT INTO summary VALUES (?, ?)", (stamp, _packed(table)))
            db.commit()
    except sqlite3.Error as error:
        raise TaxasieveError(f"Cannot write {path}: {error}. Check the free space.") from error


def _add_images(db: sqlite3.Connection, results: ResultsFolder, advance: progress.Advance) -> None:
    db.execute(f"CREATE TABLE images ({', '.join(_IMAGE_SCHEMA)})")
    insert = f"INSERT INTO images VALUES ({', '.join('?' * len(_IMAGE_SCHEMA))})"
    for part in results.tables(_IMAGE_SCHEMA.names()):
        # SQLite has no unsigned integers.
        rows = part.filter(pl.col("error").is_null()).cast({"pixel_hash": pl.String})
        db.executemany(insert, rows.iter_rows())
        advance(part.height)
    db.execute("CREATE INDEX images_by_id ON images (id)")


def _add_individuals(
    db: sqlite3.Connection, results: ResultsFolder, advance: progress.Advance
) -> pl.DataFrame:
    db.execute("CREATE TABLE members (number, id)")
    pieces, count = [], 0
    for table in individuals(results):
        members = table.with_row_index("number", count).select("number", "ids").explode("ids")
        db.executemany("INSERT INTO members VALUES (?, ?)", members.iter_rows())
        pieces.append(_summarise(table, results))
        count += table.height
        advance(members.height)
    if not pieces:
        raise TaxasieveError(
            f"{results.folder} holds no predictions, so there is nothing to review."
        )
    db.execute("CREATE INDEX members_by_id ON members (id)")
    db.execute("CREATE INDEX members_by_number ON members (number)")
    return pl.concat(pieces)


def _summarise(table: pl.DataFrame, results: ResultsFolder) -> pl.DataFrame:
    classes, probabilities = results.manifest.classes, probabilities_of(table)
    predicted = class_codes(table["prediction"], classes)
    given = class_codes(table["label"], classes)
    if results.manifest.kind == "detector":
        given = np.where(given < 0, len(classes) - 1, given)
    rows = np.arange(table.height)
    lead = probabilities[rows, predicted] - probabilities[rows, given]
    disputed = table["label"].is_not_null().to_numpy() & (given >= 0) & (given != predicted)
    return table.select(
        pl.col("sample", "label", "split").cast(pl.Categorical),
        pl.col("prediction").cast(pl.Enum(classes)),
        "confidence",
        "needs_review",
        "rejected",
        "novelty",
        pl.col("pixel_um").cast(pl.Float32),
        # The label that an expert gave in EcoTaxa.
        validated=pl.when(status="validated").then("label").cast(pl.Categorical),
        runner_up=pl.Series(classes, dtype=pl.Enum(classes)).gather(
            runner_up(probabilities, predicted)
        ),
        # How far the model prefers its own answer to the label that the item came with.
        dispute=pl.Series(np.where(disputed, lead, np.nan), nan_to_null=True),
    )


def _packed(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression="lz4")
    return buffer.getvalue()
