"""Decisions, groups, their labels and audits follow their images when those get other ids.

An id is a path, so it changes when a file is moved or a folder is renamed. The hash of the pixels
does not. Whatever names an image that the results lack goes to the same pixels under their new id.
"""

import json
import sqlite3
from collections import Counter
from itertools import count
from typing import Any

import polars as pl

from taxasieve.store.individuals import answered
from taxasieve.store.pairing import file_name, pair
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.decisions import MATCHER, Decisions, move, new_action
from taxasieve.store.review.decisions_file import table_of
from taxasieve.store.review.reviewed import match_decisions

_IMAGE = ["id", "pixel_hash"]
_MARKS = ("assumed", "rejected", "placed")
_MOVED = "JOIN moves ON moves.old = id AND moves.hash = pixel_hash"


def anchor_audits(results: ResultsFolder) -> None:
    """Save the hashes of the audits' images as anchors, before their rows leave the results."""
    store = Decisions(results.folder)
    query = """SELECT audit, id FROM draws UNION SELECT audit, id FROM settled
        EXCEPT SELECT audit, id FROM anchors"""
    with store.transaction(write=False) as db:
        loose = table_of(db.execute(query), {"audit": pl.Int64, "id": pl.String})
        held = set(db.execute("SELECT DISTINCT audit, sample FROM anchors"))
    pools = (
        (audit.number, name)
        for audit in store.audits()
        for name, size in audit.design["samples"].items()
        if size and (audit.number, name) not in held
    )
    bare = pl.DataFrame(list(pools), {"audit": pl.Int64, "sample": pl.String}, orient="row")
    if loose.is_empty() and bare.is_empty():
        return
    rows = answered(results).select("id", pl.col("pixel_hash").cast(pl.String), "sample")
    named = rows.join(loose.lazy(), "id")
    firsts = rows.group_by("sample").first().join(bare.lazy(), "sample")
    found = pl.concat(each.select("audit", *_IMAGE, "sample") for each in (named, firsts))
    if anchors := found.collect(engine="streaming").rows():
        with store.transaction(write=True) as db:
            db.executemany("INSERT OR IGNORE INTO anchors VALUES (?, ?, ?, ?)", anchors)


def follow_images(results: ResultsFolder) -> None:
    """Give what is stored about an image to its present id. `results` must be whole."""
    store = Decisions(results.folder)
    tables = ("identities", "anchors", *_MARKS)
    query = " UNION ".join(f"SELECT id, pixel_hash FROM {table}" for table in tables)
    with store.transaction(write=False) as db:
        known = table_of(db.execute(query), dict.fromkeys(_IMAGE, pl.String)).drop_nulls()
    if known.height:
        known = known.cast({"pixel_hash": pl.UInt64})
        rows = answered(results).filter(pl.col("pixel_hash").is_in(known["pixel_hash"].implode()))
        present = rows.select(*_IMAGE, "sample", "reader").collect(engine="streaming")
        moves = _moves(known, present)
        if moves.height:
            with store.transaction(write=True) as db:
                db.execute("CREATE TEMP TABLE moves (old, hash, new, PRIMARY KEY (old, hash))")
                db.executemany("INSERT INTO moves VALUES (?, ?, ?)", moves.iter_rows())
                _move_decisions(db)
                for table in _MARKS:
                    _move_by_hash(db, table)
                _move_draws(db)
        _rename_pools(store, present)
    match_decisions(results)


def renamed_draws(store: Decisions) -> dict[str, str]:
    """The present id of each drawn image that had another. An id that is a draw now is left out."""
    query = "SELECT old, new FROM renamed WHERE old NOT IN (SELECT id FROM draws)"
    with store.transaction(write=False) as db:
        return dict(db.execute(query).fetchall())


def _moves(known: pl.DataFrame, present: pl.DataFrame) -> pl.DataFrame:
    """The old id, the hash and the new id. Among copies, one that nothing names is preferred."""
    name = file_name(pl.col("id")).alias("name")
    lost = known.join(present, _IMAGE, "anti").with_columns(name, free=True).sort("id")
    free = ~pl.struct(_IMAGE).is_in(known.select(pl.struct(_IMAGE)).to_series().implode())
    # The id of an IFCB image never changes, so its like in another bin is another particle.
    homes = present.filter(pl.col("reader") != "ifcb").select(*_IMAGE, name, free=free).sort("id")
    keys = [["pixel_hash", *more] for more in (["name", "free"], ["name"], ["free"], [])]
    paired = pair(lost, homes, keys).select(*_IMAGE, "id_now")
    # An image may be known under more former ids than it has copies.
    first = homes.unique("pixel_hash", keep="first").select("pixel_hash", id_now="id")
    rest = lost.join(paired, _IMAGE, "anti").select(_IMAGE).join(first, "pixel_hash")
    return pl.concat([paired, rest]).cast({"pixel_hash": pl.String})


def _move_rows(db: sqlite3.Connection, table: str, rows: list[tuple[Any, ...]]) -> None:
    """Give rows other ids. Each of `rows` is a whole row of the table, and then its new id.

    The first two columns are the table's key. All rows leave before any arrives, since two images
    may have swapped their ids.
    """
    names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
    place = names.index("id")
    keys = (row[:2] for row in rows)
    db.executemany(f"DELETE FROM {table} WHERE {names[0]} = ? AND {names[1]} = ?", keys)
    db.executemany(
        f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(names))})",
        ((*row[:place], new, *row[place + 1 :]) for *row, new in rows),
    )


def _move_by_hash(db: sqlite3.Connection, table: str) -> None:
    _move_rows(db, table, db.execute(f"SELECT {table}.*, new FROM {table} {_MOVED}").fetchall())


def _move_decisions(db: sqlite3.Connection) -> None:
    """Set each decision aside under its new id. Matching then applies the latest of an id's."""
    moved = f"(SELECT action AS origin, id, new FROM identities {_MOVED})"
    applied, aside = (
        db.execute(
            f"SELECT id, origin, new FROM {table} JOIN {moved} USING (id, origin)"
        ).fetchall()
        for table in ("current", "set_aside")
    )
    query = f"SELECT history.*, new FROM history JOIN {moved} USING (id) WHERE action = origin"
    _move_rows(db, "history", db.execute(query).fetchall())
    _move_by_hash(db, "identities")
    if applied:
        action = new_action(db, None, MATCHER, "", undoes=-1)
        for old, origin, _ in applied:
            move(db, old, action, origin, None)
    db.executemany("DELETE FROM set_aside WHERE id = ? AND origin = ?", (r[:2] for r in aside))
    arrived = ((new, origin) for _, origin, new in (*applied, *aside))
    db.executemany("REPLACE INTO set_aside VALUES (?, ?)", arrived)


def _move_draws(db: sqlite3.Connection) -> None:
    """An image stays where it is if its audit already has a copy of it under the new id."""
    found = db.execute(f"SELECT audit, id, hash, new FROM anchors {_MOVED}").fetchall()
    staying = {row[:2]: row[2] for row in db.execute("SELECT audit, id, pixel_hash FROM anchors")}
    for row in found:
        del staying[row[:2]]
    moves = {(n, old): new for n, old, image, new in found if staying.get((n, new)) != image}
    steps = {old: new for (_, old), new in moves.items()}
    # A draw whose image is lost makes way for one that has taken its id.
    ousted = [(audit, new) for (audit, _), new in moves.items() if (audit, new) in staying]
    for audit, name in ousted:
        options = (f"{name} (replaced{'+' * n})" for n in count())
        moves[audit, name] = next(each for each in options if (audit, each) not in staying)
    for table, place in (("anchors", 1), ("settled", 1), ("draws", 2)):
        keyed = ((row, (row[0], row[place])) for row in db.execute(f"SELECT * FROM {table}"))
        _move_rows(db, table, [(*row, moves[key]) for row, key in keyed if key in moves])
    earlier = {old: steps.get(new, new) for old, new in db.execute("SELECT * FROM renamed")}
    db.executemany("REPLACE INTO renamed VALUES (?, ?)", (earlier | steps).items())


def _rename_pools(store: Decisions, present: pl.DataFrame) -> None:
    """A sample of a pool takes another name if all its anchors are now in that sample."""
    columns = dict.fromkeys(("id", "pixel_hash", "was"), pl.String)
    with store.transaction(write=False) as db:
        anchors = table_of(db.execute("SELECT * FROM anchors"), {"audit": pl.Int64, **columns})
    homes = (
        anchors.cast({"pixel_hash": pl.UInt64})
        .join(present, _IMAGE)
        .group_by("audit", "was")
        .agg(pl.col("sample").first(), whole=pl.col("sample").n_unique() == 1)
        .filter("whole", pl.col("was") != pl.col("sample"))
    )
    for (audit,), own in homes.group_by("audit"):
        names = dict(own["was", "sample"].rows())
        with store.transaction(write=True) as db:
            (text,) = db.execute("SELECT design FROM audits WHERE audit = ?", (audit,)).fetchone()
            design, sizes = json.loads(text), Counter[str]()
            for name, size in design["samples"].items():
                sizes[names.get(name, name)] += size
            text = json.dumps(design | {"samples": sizes})
            db.execute("UPDATE audits SET design = ? WHERE audit = ?", (text, audit))
            held = db.execute("SELECT sample, id FROM anchors WHERE audit = ?", (audit,)).fetchall()
            db.executemany(
                "UPDATE anchors SET sample = ? WHERE audit = ? AND id = ?",
                ((names[was], audit, name) for was, name in held if was in names),
            )
