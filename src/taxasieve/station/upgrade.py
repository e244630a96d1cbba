"""Brings a station's record of format version 1 to version 2.

Version 1 kept a row for each reading, and the episodes as they had been judged.
"""

import json
import sqlite3
from collections import defaultdict

# Version 1's states of a reading, as the characters that `series.packed_states` writes.
_STATES, _UNKNOWN, _NO_LEVEL = "4210", "3", "-"


def to_version_2(db: sqlite3.Connection) -> None:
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
