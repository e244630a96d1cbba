"""The SQLite file of a review: its tables, and how they are read."""

import sqlite3
from collections.abc import Mapping
from typing import Any

import polars as pl

from taxasieve.core.databases import DatabaseFormat
from taxasieve.store.migrations import has_drops_to_restore, migrate_decisions

STANDS = "action NOT IN (SELECT action FROM ended)"
_TABLES = (
    # `label` is null for "unsure", and for an undo.
    """actions (action INTEGER PRIMARY KEY, label TEXT, who TEXT NOT NULL, time TEXT NOT NULL,
        queue TEXT NOT NULL, undoes INTEGER)""",
    """history (action INTEGER NOT NULL, id TEXT NOT NULL, previous INTEGER,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # `revision` is the last action to touch the item, `origin` the one whose label stands.
    "current (id TEXT PRIMARY KEY, revision INTEGER NOT NULL, origin INTEGER) WITHOUT ROWID",
    """audits (audit INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, who TEXT NOT NULL,
        time TEXT NOT NULL, blind INTEGER NOT NULL, design TEXT NOT NULL)""",
    """draws (audit INTEGER NOT NULL, position INTEGER NOT NULL, id TEXT NOT NULL,
        prediction TEXT NOT NULL, stratum INTEGER NOT NULL, rate REAL NOT NULL,
        arrival REAL NOT NULL, probabilities BLOB NOT NULL,
        PRIMARY KEY (audit, position))""",
    # Items of a pool that were decided before the draw. They are counted, not sampled.
    """settled (audit INTEGER NOT NULL, id TEXT NOT NULL, prediction TEXT NOT NULL,
        PRIMARY KEY (audit, id)) WITHOUT ROWID""",
    # The image that a decision was made on. The hash is text, as SQLite has no unsigned integers.
    """identities (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT, width INTEGER,
        height INTEGER, PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # Decisions that are not applied, because their id has come to name another image.
    "set_aside (id TEXT NOT NULL, origin INTEGER NOT NULL, PRIMARY KEY (id, origin)) WITHOUT ROWID",
    "abandoned (audit INTEGER PRIMARY KEY, who TEXT NOT NULL, time TEXT NOT NULL)",
    # Labels given to a whole group, and "not this label" from a search. The label is the action's.
    # Neither is a decision on an image, so they stay out of `current`.
    """assumed (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    """rejected (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # The class `old` became the action's label, or was dropped if that is null.
    "class_changes (action INTEGER PRIMARY KEY, old TEXT NOT NULL)",
    # An action of those three tables, or of `placed`, counts until an action in `by` has ended it.
    "ended (action INTEGER NOT NULL, by INTEGER NOT NULL, PRIMARY KEY (action, by)) WITHOUT ROWID",
    # The images that an audit's draws and settled items were, and one of each sample of its pool.
    """anchors (audit INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT, sample TEXT NOT NULL,
        PRIMARY KEY (audit, id)) WITHOUT ROWID""",
    # The ids that drawn images once had, which tables of checks may still show.
    "renamed (old TEXT PRIMARY KEY, new TEXT NOT NULL) WITHOUT ROWID",
    # The class changes whose new name was a class's already.
    "merges (action INTEGER)",
    # The group of look-alikes that an image was put in, or -1 if it was thrown out of one.
    """placed (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT, place INTEGER NOT NULL,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # The actions from `first` to `last` are one step of the page. One without an `answer` was
    # undone before it arrived.
    """steps (step TEXT PRIMARY KEY, first INTEGER NOT NULL, last INTEGER NOT NULL, answer TEXT,
        undone INTEGER NOT NULL) WITHOUT ROWID""",
)
_INDEXES = ("by_revision ON current (revision)", "by_place ON placed (place)")
FORMAT = DatabaseFormat(
    "decisions", 5, _TABLES, _INDEXES, {5: migrate_decisions}, has_drops_to_restore
)


def table_of(rows: sqlite3.Cursor, schema: Mapping[str, Any]) -> pl.DataFrame:
    """A query's rows, a batch at a time, since they take far more memory as tuples."""
    batches = iter(lambda: rows.fetchmany(50_000), [])
    tables = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return pl.concat(tables) if tables else pl.DataFrame(schema=schema)
