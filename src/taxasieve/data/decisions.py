"""An expert's decisions and audits, in one SQLite file beside the predictions.

Decisions are keyed by item id and never touch the predictions, so they outlive a rerun of
`predict`. Nothing is erased: an undo is one more action, which points items back at the action
that they had before.
"""

import json
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.data.files import StrPath

FORMAT_VERSION = 1
REVIEW_FOLDER = "review"
MAX_NAME_LENGTH = 200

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
)
STATE_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "revision": pl.Int64(),
        "decided": pl.Boolean(),
        "label": pl.String(),
        "who": pl.String(),
        "time": pl.String(),
    }
)
DRAW_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "prediction": pl.String(),
        "stratum": pl.Int64(),
        "rate": pl.Float64(),
        "arrival": pl.Float64(),
        # The model's probabilities when the audit was drawn, as little-endian 16-bit floats.
        "probabilities": pl.Binary(),
    }
)


class ConflictError(TaxasieveError):
    """Somebody else changed an item first. Nothing was saved."""


@dataclass(frozen=True)
class Audit:
    """A random sample as it was drawn. `design` describes the pool at that moment."""

    number: int
    name: str
    who: str
    time: str
    blind: bool
    design: dict[str, Any]


def clean_name(text: str, what: str) -> str:
    """A typed label or name, without outer spaces."""
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise TaxasieveError(f"The {what} must have 1 to {MAX_NAME_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise TaxasieveError(f"The {what} must be one line of plain text, without tabs.")
    return name


class Decisions:
    """The decisions of one results folder. Any number of threads and processes may share it."""

    def __init__(self, results_folder: StrPath) -> None:
        self.path = Path(results_folder, REVIEW_FOLDER, "decisions.sqlite")

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        """Commit to the disk on leaving. Reading an absent file finds nothing and creates none."""
        if write:
            self.path.parent.mkdir(exist_ok=True)
        target = self.path if write or self.path.exists() else ":memory:"
        try:
            # The default journal, unlike WAL, works on network drives and leaves a single file.
            with closing(sqlite3.connect(target, timeout=30, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._prepare(db)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise TaxasieveError(
                f"Cannot use the decisions in {self.path}: {error}. Check the free space and "
                "your permissions; if the file is damaged, restore it from a copy."
            ) from error

    def _prepare(self, db: sqlite3.Connection) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise TaxasieveError(
                f"{self.path} holds decisions of format version {version}, and this taxasieve "
                f"reads up to version {FORMAT_VERSION}. Upgrade taxasieve to a newer release."
            )
        if version == 0:
            for table in _TABLES:
                db.execute(f"CREATE TABLE {table}")
            db.execute("CREATE INDEX by_revision ON current (revision)")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def create(self) -> None:
        """Make the file if it is absent, so that a read-only folder fails before any work."""
        with self._transaction(write=True):
            pass

    def states(self, since: int = 0) -> pl.DataFrame:
        """The items touched after revision `since`, in `STATE_SCHEMA`, the latest last.

        An item that is decided and has no label was marked unsure.
        """
        query = """SELECT id, revision, origin IS NOT NULL, label, who, time FROM current
            LEFT JOIN actions ON action = origin WHERE revision > ? ORDER BY revision"""
        with self._transaction(write=False) as db:
            return pl.DataFrame(db.execute(query, (since,)).fetchall(), STATE_SCHEMA, orient="row")

    def decide(
        self, seen: Mapping[str, int], label: str | None, *, who: str, queue: str = ""
    ) -> int:
        """Give items a label, or None for unsure, and return the number of this action.

        `seen` maps each id to the latest revision that the caller knows of, 0 if none.
        """
        label = None if label is None else clean_name(label, "label")
        with self._transaction(write=True) as db:
            action = _new_action(db, label, who, queue, undoes=None)
            for item, known in seen.items():
                revision, origin = _current(db, item)
                if revision > known:
                    raise _conflict(db, item, revision)
                _move(db, item, action, origin, action)
        return action

    def undo(self, action: int, *, who: str) -> list[str]:
        """Take an action back, unless its items were decided again since. Return their ids."""
        with self._transaction(write=True) as db:
            rows = db.execute("SELECT id, previous FROM history WHERE action = ?", (action,))
            earlier = dict(rows.fetchall())
            if not earlier:
                raise TaxasieveError("There is no such decision to undo.")
            undoing = _new_action(db, None, who, "", undoes=action)
            for item, previous in earlier.items():
                revision, origin = _current(db, item)
                if origin != action:
                    raise _conflict(db, item, revision)
                _move(db, item, undoing, origin, previous)
        return list(earlier)

    def add_audit(
        self,
        name: str,
        design: Mapping[str, Any],
        draws: pl.DataFrame,
        settled: Sequence[tuple[str, str]],
        *,
        who: str,
        blind: bool,
    ) -> int:
        """Save an audit: `draws` in `DRAW_SCHEMA` and in order, `settled` as (id, prediction)."""
        name = clean_name(name, "audit's name")
        with self._transaction(write=True) as db:
            if db.execute("SELECT 1 FROM audits WHERE name = ?", (name,)).fetchone():
                raise TaxasieveError(f"There is already an audit '{name}'. Choose another name.")
            values = (name, clean_name(who, "reviewer's name"), _now(), blind, json.dumps(design))
            audit = db.execute("INSERT INTO audits VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
            rows = enumerate(draws.select(DRAW_SCHEMA.names()).iter_rows())
            db.executemany(
                "INSERT INTO draws VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((audit, position, *row) for position, row in rows),
            )
            db.executemany("INSERT INTO settled VALUES (?, ?, ?)", ((audit, *s) for s in settled))
        return audit or 0

    def audits(self, after: int = 0) -> list[Audit]:
        """The audits whose number is above `after`, the oldest first."""
        with self._transaction(write=False) as db:
            rows = db.execute("SELECT * FROM audits WHERE audit > ?", (after,)).fetchall()
        return [
            Audit(number, name, who, time, bool(blind), json.loads(design))
            for number, name, who, time, blind, design in rows
        ]

    def draws(self, audit: int) -> pl.DataFrame:
        """An audit's draws in order, with the `label` and `decided` that each has now."""
        return self._answers("draws", DRAW_SCHEMA, audit, "position")

    def settled(self, audit: int) -> pl.DataFrame:
        """The same for the items that were decided before the audit was drawn."""
        schema = pl.Schema({"id": pl.String(), "prediction": pl.String()})
        return self._answers("settled", schema, audit, "id")

    def _answers(self, table: str, schema: pl.Schema, audit: int, order: str) -> pl.DataFrame:
        query = f"""SELECT {", ".join(schema)}, label, origin IS NOT NULL FROM {table}
            LEFT JOIN current USING (id) LEFT JOIN actions ON action = origin
            WHERE audit = ? ORDER BY {order}"""
        with self._transaction(write=False) as db:
            rows = db.execute(query, (audit,)).fetchall()
        return pl.DataFrame(
            rows, {**schema, "label": pl.String, "decided": pl.Boolean}, orient="row"
        )


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _new_action(
    db: sqlite3.Connection, label: str | None, who: str, queue: str, undoes: int | None
) -> int:
    values = (label, clean_name(who, "reviewer's name"), _now(), queue, undoes)
    return db.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid or 0


def _current(db: sqlite3.Connection, item: str) -> tuple[int, int | None]:
    row = db.execute("SELECT revision, origin FROM current WHERE id = ?", (item,)).fetchone()
    return row or (0, None)


def _move(db: sqlite3.Connection, item: str, action: int, old: int | None, new: int | None) -> None:
    db.execute("INSERT INTO history VALUES (?, ?, ?)", (action, item, old))
    db.execute("REPLACE INTO current VALUES (?, ?, ?)", (item, action, new))


def _conflict(db: sqlite3.Connection, item: str, revision: int) -> ConflictError:
    query = "SELECT who, label, undoes FROM actions WHERE action = ?"
    who, label, undoes = db.execute(query, (revision,)).fetchone()
    what = "undid a decision on it" if undoes else f"marked it '{label or 'unsure'}'"
    return ConflictError(f"Nothing was saved: '{item}' changed in another tab, where {who} {what}.")
