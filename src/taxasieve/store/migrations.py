"""Converts what earlier releases stored to the present formats. tests/released has examples.

Parquet files are converted as they are read. An SQLite file is rewritten when it is next written.
"""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from taxasieve.store.images import decode, has_colour
from taxasieve.store.items import SAMPLE_SCHEMA

if TYPE_CHECKING:
    from taxasieve.store.results import ResultsFolder

# Results of version 1 do not say what precision was asked for.
USUAL_PRECISION = 0.9
# Nor do its studies say which backbone was the default.
FIRST_BACKBONE = "resnet18.a1_in1k"
# Records of version 1 have no `status`, and kept only the validated ones of EcoTaxa's labels.
VALIDATED_WITHOUT_STATUS = (
    pl.col("reader").is_in(["ecotaxa", "ecotaxa-zip"]) & pl.col("split").is_null()
)
_NOTES_DEFAULTS = {"record_version": 1, "retry": False, "empty_folder": None}
# Parts without the note `unfinished` show it only by this advice among their problems.
_UNFINISHED_BIN = "if it is still being written or copied"
_VALIDATION_DEFAULTS = {"weight": 1.0, "novelty": None, "width": None, "height": None}
# The first record version in which a model that works in colour gave its right answers.
_SOUND_IN_COLOUR = 4
# The drops of classes that took decisions off their images, the latest first.
_DROPS = """SELECT action FROM class_changes WHERE action NOT IN (SELECT action FROM ended)
    AND EXISTS (SELECT 1 FROM history WHERE action = class_changes.action) ORDER BY action DESC"""
# A station's readings in version 1, as the characters that `series.packed_states` writes.
_STATES, _UNKNOWN, _NO_LEVEL = "4210", "3", "-"


def migrate_notes(notes: dict[str, Any]) -> dict[str, Any]:
    """A part's notes with all keys. Up to version 2, samples had their first five columns only."""
    samples = [row + [None] * (len(SAMPLE_SCHEMA) - len(row)) for row in notes["samples"]]
    unfinished = any(_UNFINISHED_BIN in problem for problem in notes["problems"])
    return _NOTES_DEFAULTS | {"unfinished": unfinished} | notes | {"samples": samples}


def migrate_validation(rows: pl.DataFrame) -> pl.DataFrame:
    """A model's validation answers, with the columns that version 1 lacked."""
    absent = {n: pl.lit(x, pl.Float32) for n, x in _VALIDATION_DEFAULTS.items() if n not in rows}
    return rows.with_columns(**absent)


def learnt_from_specimens(validation: Path) -> bool:
    """Up to version 3, a model's manifest does not say so, but its validation answers do."""
    return bool(pl.read_parquet(validation, columns=["specimen"], glob=False)["specimen"].count())


def mismeasured(results: "ResultsFolder") -> "ResultsFolder":
    """The parts with wrong answers: up to version 3, `predict` measured colour images otherwise
    than training had. A training run's own results were never affected.
    """
    if (affected := results.manifest.was_mismeasured) is False:
        return results.some([])
    old = [
        part
        for part, notes in zip(results.parts, results.notes, strict=True)
        if notes["record_version"] < _SOUND_IN_COLOUR and not part.name.startswith("training")
    ]
    if old and affected is None:
        # An older manifest does not say. It holds for any model that learnt from colour images.
        affected = any(has_colour(decode(png)) for png in results.examples()["png"])
    return results.some(old if affected else [])


def migrate_decisions(db: sqlite3.Connection) -> None:
    """Each version only added tables, but versions 3 and 4 logged class changes differently.

    Their renames need nothing: those copied each action under the new name, after the change.
    """
    # They took a change for a merge if its new name was anywhere in the log.
    db.execute(
        """INSERT INTO merges SELECT action FROM class_changes JOIN actions AS own USING (action)
        WHERE EXISTS (SELECT 1 FROM actions WHERE label = own.label AND action < own.action)"""
    )
    for (drop,) in db.execute(_DROPS).fetchall():
        _restore_dropped(db, drop)


def has_drops_to_restore(db: sqlite3.Connection) -> bool:
    return db.execute(_DROPS).fetchone() is not None


def _restore_dropped(db: sqlite3.Connection, drop: int) -> None:
    """Put back the decisions that the action `drop` took off the images of a dropped class."""
    # An image that has moved since is no longer known under the id that lost the decision.
    query = """SELECT previous, id FROM history WHERE action = ?
        AND (EXISTS (SELECT 1 FROM identities WHERE action = previous AND id = history.id)
            OR NOT EXISTS (SELECT 1 FROM identities WHERE action = previous))"""
    lost = db.execute(query, [drop]).fetchall()
    db.executemany(
        """UPDATE current SET origin = ? WHERE id = ? AND origin IS NULL
        AND id NOT IN (SELECT id FROM set_aside)""",
        lost,
    )
    # Undoing a later decision then comes back to the dropped one too.
    decisions = {name: decision for decision, name in lost}
    later = "SELECT action, id FROM history WHERE action > ? AND previous IS NULL"
    rows = [row for row in db.execute(later, [drop]) if row[1] in decisions]
    db.executemany(
        "UPDATE history SET previous = ? WHERE action = ? AND id = ?",
        ((decisions[name], action, name) for action, name in rows),
    )
    db.execute("DELETE FROM history WHERE action = ?", [drop])


def supply_hashes(db: sqlite3.Connection, hashes: pl.DataFrame) -> None:
    """Give decisions on images of version 1, which had no hashes, the `pixel_hash` of each `id`."""
    rows = hashes.select("id", pl.col("pixel_hash").cast(pl.String)).rows()
    db.execute("CREATE TEMP TABLE hashes (id TEXT PRIMARY KEY, hash TEXT)")
    db.executemany("REPLACE INTO hashes VALUES (?, ?)", rows)
    for table in ("identities", "anchors", "assumed", "rejected", "placed"):
        db.execute(
            f"""UPDATE {table} SET pixel_hash = (SELECT hash FROM hashes WHERE id = {table}.id)
            WHERE pixel_hash IS NULL"""
        )


def migrate_station(db: sqlite3.Connection) -> None:
    """Version 1 kept a row for each reading, and the episodes as they had been judged."""
    _pack_states(db)
    db.execute("INSERT INTO turns SELECT NULL, sample FROM samples ORDER BY arrived, moment")
    db.execute("REPLACE INTO facts SELECT 'judged', coalesce(max(turn), 0) FROM turns")
    # An episode is matched with the last message that started one for its subject and sample.
    db.execute(
        """INSERT OR IGNORE INTO told SELECT max(alert), kind, taxon, json_array(taxon), series,
            sample,
            coalesce((SELECT sample FROM samples WHERE samples.series = episodes.series
                AND moment <= coalesce(finish, moment) ORDER BY moment DESC LIMIT 1), sample),
            finish IS NOT NULL
        FROM episodes JOIN alerts ON json_extract(value, '$.event') = 'start'
            AND json_extract(value, '$.kind') = kind
            AND coalesce(json_extract(value, '$.taxon'), '') = taxon
            AND coalesce(json_extract(value, '$.site'), '') = series
            AND (finish IS NULL OR json_extract(value, '$.sample') = sample)
        GROUP BY episode ORDER BY finish IS NOT NULL"""
    )
    for statement in (
        """INSERT INTO owed SELECT channel, alert, 0, 0, NULL
        FROM channels JOIN alerts ON alert > sent""",
        *(f"ALTER TABLE channels DROP COLUMN {name}" for name in ("sent", "failures", "retry")),
        "ALTER TABLE channels ADD COLUMN name TEXT NOT NULL DEFAULT 'an address or the command'",
        "DROP INDEX IF EXISTS by_moment",
        "ALTER TABLE samples DROP COLUMN moment",
        *(f"DROP TABLE {name}" for name in ("unjudged", "readings", "episodes")),
        # Every sample is then counted again, which finds those that cannot tell.
        "DELETE FROM facts WHERE name = 'begun' OR name LIKE '%basis'",
    ):
        db.execute(statement)


def _pack_states(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE samples ADD COLUMN states TEXT NOT NULL DEFAULT ''")
    db.execute("ALTER TABLE samples ADD COLUMN scant INTEGER NOT NULL DEFAULT 0")
    read: dict[str, dict[str, str]] = defaultdict(dict)
    query = "SELECT sample, taxon, state FROM readings WHERE kind = 'level'"
    for sample, taxon, state in db.execute(query):
        read[sample][taxon] = _STATES[state]
    taxa = {
        number: json.loads(value)["taxa"] for number, value in db.execute("SELECT * FROM layouts")
    }
    for sample, layout in db.execute("SELECT sample, layout FROM samples").fetchall():
        states = "".join(
            _NO_LEVEL if level is None else read[sample].get(label, _UNKNOWN)
            for label, _, level in taxa[layout]
        )
        db.execute("UPDATE samples SET states = ? WHERE sample = ?", (states, sample))
