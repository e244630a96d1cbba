"""The SQLite file of a review: its tables, its format versions and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from taxasieve.data.errors import TaxasieveError

_VERSION_1 = (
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
)
_VERSION_2 = (
    # The image that a decision was made on. The hash is text, as SQLite has no unsigned integers.
    """identities (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT, width INTEGER,
        height INTEGER, PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # Decisions that are not applied, because their id has come to name another image.
    "set_aside (id TEXT NOT NULL, origin INTEGER NOT NULL, PRIMARY KEY (id, origin)) WITHOUT ROWID",
    "abandoned (audit INTEGER PRIMARY KEY, who TEXT NOT NULL, time TEXT NOT NULL)",
)
_VERSION_3 = (
    # Labels given to a whole group, and "not this label" from a search. The label is the action's.
    # Neither is a decision on an image, so they stay out of `current`.
    """assumed (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    """rejected (action INTEGER NOT NULL, id TEXT NOT NULL, pixel_hash TEXT,
        PRIMARY KEY (action, id)) WITHOUT ROWID""",
    # The class `old` became the action's label, or was dropped if that is null.
    "class_changes (action INTEGER PRIMARY KEY, old TEXT NOT NULL)",
    # An action of those three tables counts until an action in `by` has ended it.
    "ended (action INTEGER NOT NULL, by INTEGER NOT NULL, PRIMARY KEY (action, by)) WITHOUT ROWID",
)
# Each version only adds tables.
_VERSIONS = (_VERSION_1, _VERSION_2, _VERSION_3)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """Commit to the disk on leaving. Reading changes no file, and creates none."""
    if write:
        path.parent.mkdir(exist_ok=True)
    target = path if write or path.exists() else ":memory:"
    try:
        # The default journal, unlike WAL, works on network drives and leaves a single file.
        with closing(sqlite3.connect(target, timeout=30, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _upgrade(db, path, write)
            yield db
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise TaxasieveError(
            f"Cannot use the decisions in {path}: {error}. Check the free space and "
            "your permissions; if the file is damaged, restore it from a copy."
        ) from error


def _upgrade(db: sqlite3.Connection, path: Path, write: bool) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(_VERSIONS):
        raise TaxasieveError(
            f"{path} holds decisions of format version {version}, and this taxasieve "
            f"reads up to version {len(_VERSIONS)}. Upgrade taxasieve to a newer release."
        )
    for tables in _VERSIONS[version:]:
        for table in tables:
            db.execute(f"CREATE {'' if write else 'TEMP'} TABLE {table}")
    if write and version < len(_VERSIONS):
        db.execute("CREATE INDEX IF NOT EXISTS by_revision ON current (revision)")
        db.execute(f"PRAGMA user_version = {len(_VERSIONS)}")
