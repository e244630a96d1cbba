"""What a station knows, in one SQLite file beside the predictions. Times are Unix seconds."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from taxasieve.core.databases import DatabaseFormat
from taxasieve.store.migrations import migrate_station

FOLDER = "station"
# Follows a column's name in a query, with `many` of the values as its parameter.
ANY = "IN (SELECT value FROM json_each(?))"
# A part or a fact of an earlier model's results is named `<that folder>|<its own name>`.
SEPARATOR = "|"
# The rows of `members` that are from the station's own results.
OWN_PART = f"instr(part, '{SEPARATOR}') = 0"
Database = sqlite3.Connection
# A message, as a command gets it in JSON.
Alert = dict[str, Any]

_TABLES = (
    # Single values as JSON, such as the state of the table of counts.
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # The bins and folders that are waiting, and since when their files have not changed.
    "waiting (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, since REAL NOT NULL)",
    # The samples of each part. A part without samples has one row, with a null.
    "members (part TEXT NOT NULL, sample TEXT)",
    # The samples that are to be counted.
    "due (sample TEXT PRIMARY KEY)",
    # A sample `arrived` when it was first counted. `needs` flags the columns that its rows fill.
    # `written` is 0 until it is in the table, 1 once it is, and -1 if it has changed since.
    """samples (sample TEXT PRIMARY KEY, time REAL, arrived REAL NOT NULL, series TEXT NOT NULL,
        layout INTEGER NOT NULL, needs TEXT NOT NULL, written INTEGER NOT NULL, size INTEGER,
        unreadable INTEGER, volume_ml REAL, familiar REAL, drift REAL, advice TEXT, note TEXT,
        states TEXT NOT NULL, scant INTEGER NOT NULL)""",
    # A sample's rows of the table as compressed text, and for each taxon six floats: the
    # concentration and the count, each with its limits.
    "counts (sample TEXT PRIMARY KEY, amounts BLOB NOT NULL, rows BLOB NOT NULL)",
    # The model, the results folder, the columns, the taxa with their units and alert levels, and
    # the former names of those that a review renamed.
    "layouts (layout INTEGER PRIMARY KEY, value TEXT NOT NULL UNIQUE)",
    # The order in which the samples came, or last changed.
    "turns (turn INTEGER PRIMARY KEY AUTOINCREMENT, sample TEXT NOT NULL UNIQUE)",
    "alerts (alert INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    # What readers have been told: see `telling.Told`.
    """told (alert INTEGER PRIMARY KEY, kind TEXT NOT NULL, taxon TEXT NOT NULL,
        names TEXT NOT NULL, series TEXT NOT NULL, sample TEXT NOT NULL, through TEXT NOT NULL,
        ended INTEGER NOT NULL)""",
    # A channel's key is a checksum, since its address may hold a password.
    "channels (channel TEXT PRIMARY KEY, name TEXT NOT NULL)",
    # The messages that a channel lacks, when each is next tried, and why it last failed.
    """owed (channel TEXT NOT NULL, alert INTEGER NOT NULL, tries INTEGER NOT NULL,
        retry REAL NOT NULL, reason TEXT, PRIMARY KEY (channel, alert))""",
)
_INDEXES = ("by_part ON members (part)", "by_member ON members (sample)")
_FORMAT = DatabaseFormat("station's records", 2, _TABLES, _INDEXES, {2: migrate_station})


def path_of(folder: Path) -> Path:
    return folder / FOLDER / "station.sqlite"


def opened(folder: Path, write: bool = True) -> AbstractContextManager[Database]:
    """One transaction on the record of a results folder."""
    return _FORMAT.transaction(path_of(folder), write)


def many(values: Iterable[Any]) -> tuple[str]:
    """The query parameter for `ANY`."""
    return (json.dumps(list(values)),)


def column(db: Database, query: str, values: Any = ()) -> list[Any]:
    return [value for (value,) in db.execute(query, values)]


def fact(db: Database, name: str) -> Any:
    return next(map(json.loads, column(db, "SELECT value FROM facts WHERE name = ?", [name])), None)


def set_fact(db: Database, name: str, value: Any) -> None:
    if fact(db, name) != value:
        db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def layouts(db: Database) -> dict[int, dict[str, Any]]:
    return {number: json.loads(value) for number, value in db.execute("SELECT * FROM layouts")}
