"""Writes the index of a review, and adds to it as long as parts only come at the end."""

import io
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import atomic, digest
from taxasieve.core.locks import locked
from taxasieve.counting.samples import describe_samples
from taxasieve.embeddings.suggestions import runner_up
from taxasieve.formats.walking import file_stamp
from taxasieve.store.individuals import answered, individuals
from taxasieve.store.pooling import class_codes
from taxasieve.store.record import IDENTITY_SCHEMA
from taxasieve.store.results import ResultsFolder, probabilities_of
from taxasieve.store.review.decisions import REVIEW_FOLDER
from taxasieve.store.review.reviewed import archived_ids, is_run, source_of_own_label

_LAYOUT = 6
MAX_IMAGES = 20_000_000
IMAGE_SCHEMA = pl.Schema(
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


def bring_up_to_date(results: ResultsFolder) -> Path:
    path = results.folder / REVIEW_FOLDER / "index.sqlite"
    archived = set(results.manifest.archived)
    files = [f"{p.name} {file_stamp(str(p))} {p.name in archived}" for p in results.parts]
    marks = [results.checked_marks] if results.checked_marks else []

    def stamp(parts: int) -> str:
        basis = results.manifest.model_fingerprint, results.manifest.measuring.pixel_size
        return digest(_LAYOUT, *basis, is_run(results), *marks, *files[:parts])

    with locked(path.parent, "index", wait=True):
        done, was, has_specimens = _indexed(path)
        if done > len(files) or was != stamp(done):
            done = 0
        # A specimen may span parts, so specimens are numbered last.
        if 0 < done < len(files) and (has_specimens or _names_specimens(results, done)):
            done = 0
        try:
            if not done:
                with atomic(path) as temporary, closing(sqlite3.connect(temporary)) as db:
                    db.execute("PRAGMA journal_mode = OFF")
                    db.execute(f"CREATE TABLE images ({', '.join(IMAGE_SCHEMA)})")
                    db.execute("CREATE TABLE members (number, id)")
                    db.execute(
                        "CREATE TABLE pieces (parts, stamp, specimens, individuals, samples)"
                    )
                    _add(db, results, 0, stamp(len(files)))
            elif done < len(files):
                with closing(sqlite3.connect(path, timeout=60)) as db:
                    _add(db, results, done, stamp(len(files)))
        except sqlite3.Error as error:
            raise TaxasieveError(f"Cannot write {path}: {error}. Check the free space.") from error
    return path


def _indexed(path: Path) -> tuple[int, str, bool]:
    """How many parts the index holds, their stamp, and whether they name any specimen."""
    query = "SELECT max(parts), stamp, (SELECT max(specimens) FROM pieces) > 0 FROM pieces"
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=60)) as db:
        return tuple(db.execute(query).fetchone())
    return 0, "", False


def _names_specimens(results: ResultsFolder, start: int) -> bool:
    rows = results.some(results.parts[start:]).scan()
    return bool(rows.select(pl.col("specimen").count()).collect().item())


def _add(db: sqlite3.Connection, results: ResultsFolder, start: int, stamp: str) -> None:
    """Index the parts from number `start` on, in one transaction."""
    new = replace(results, parts=results.parts[start:])
    total, named = new.scan().select(pl.len(), pl.col("specimen").count()).collect().row(0)
    (before,) = db.execute("SELECT coalesce(max(rowid), 0) FROM images").fetchone()
    if before + total > MAX_IMAGES:
        raise TaxasieveError(
            f"{results.folder} has {before + total:,} images, and a review takes up to "
            f"{MAX_IMAGES:,}. Predict a season or a site at a time."
        )
    with progress.task("Indexing for review", 2 * total) as advance:
        insert = f"INSERT INTO images VALUES ({', '.join('?' * len(IMAGE_SCHEMA))})"
        for part in new.batches(IMAGE_SCHEMA.names()):
            # SQLite has no unsigned integers.
            rows = part.filter(pl.col("error").is_null()).cast({"pixel_hash": pl.String})
            db.executemany(insert, rows.iter_rows())
            advance(part.height)
        pieces = _add_individuals(db, new, advance)
    for table, name in (("images", "id"), ("members", "id"), ("members", "number")):
        db.execute(f"CREATE INDEX IF NOT EXISTS {table}_by_{name} ON {table} ({name})")
    if not pieces and not start:
        raise TaxasieveError(
            f"{results.folder} holds no predictions, so there is nothing to review."
        )
    samples = None
    if pieces or new.samples.height:
        samples = _packed(describe_samples(new, None)["sample", "size", "site", "time"])
    values = len(results.parts), stamp, named, _packed(pl.concat(pieces)) if pieces else None
    db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?)", (*values, samples))
    db.commit()


def _add_individuals(
    db: sqlite3.Connection, results: ResultsFolder, advance: progress.Advance
) -> list[pl.DataFrame]:
    pieces, archived = [], archived_ids(results).implode()
    own = answered(results).filter(source_of_own_label(results).is_not_null())
    came = own.select("id", "label").collect(engine="streaming")
    (count,) = db.execute("SELECT coalesce(max(number) + 1, 0) FROM members").fetchone()
    for table in individuals(results):
        members = table.with_row_index("number", count).select("number", "ids").explode("ids")
        db.executemany("INSERT INTO members VALUES (?, ?)", members.iter_rows())
        # Of the labels that a specimen's images came with, the last counts.
        labels = members.join(came, left_on="ids", right_on="id", maintain_order="left")
        labels = labels.unique("number", keep="last").select("number", came="label")
        facts = (
            members.with_columns(archived=pl.col("ids").is_in(archived))
            .group_by("number", maintain_order=True)
            .agg(pl.col("archived").all())
            .join(labels, "number", "left", maintain_order="left")
            .select("archived", pl.col("came").cast(pl.Categorical))
        )
        pieces.append(_summarise(table, results).hstack(facts))
        count += table.height
        advance(members.height)
    return pieces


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
        pl.col("pixel_um", "biovolume_um3").cast(pl.Float32),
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
