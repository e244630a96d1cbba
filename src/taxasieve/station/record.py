"""What a station knows, in one SQLite file beside the predictions. Times are Unix seconds."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from taxasieve.data.databases import versioned

FOLDER = "station"
# Follows a column's name in a query, with `many` of the values as its parameter.
ANY = "IN (SELECT value FROM json_each(?))"
Database = sqlite3.Connection

_VERSION_1 = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # The bins and folders that are waiting, and since when their files have not changed.
    "waiting (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, since REAL NOT NULL)",
    # A part without samples has one row, with none.
    "members (part TEXT NOT NULL, sample TEXT)",
    # The samples that are to be counted, and those whose alerts are to be judged.
    "due (sample TEXT PRIMARY KEY)",
    "unjudged (kind TEXT, taxon TEXT, series TEXT, moment REAL, PRIMARY KEY (kind, taxon, series))",
    # `moment` is its `time`, or else when it `arrived`. `needs` lists its columns of the table.
    # `written` is 0 until it is in the table, 1 once it is, and -1 if it has changed since.
    """samples (sample TEXT PRIMARY KEY, time REAL, moment REAL NOT NULL, arrived REAL NOT NULL,
        series TEXT NOT NULL, layout INTEGER NOT NULL, needs TEXT NOT NULL,
        written INTEGER NOT NULL, size INTEGER, unreadable INTEGER, volume_ml REAL, familiar REAL,
        drift REAL, advice TEXT, note TEXT)""",
    # Its rows of the table as compressed text, and for each taxon six floats: the concentration
    # and the count, each with its limits.
    "counts (sample TEXT PRIMARY KEY, amounts BLOB NOT NULL, rows BLOB NOT NULL)",
    # The model, the results folder, the columns, and the taxa with their units and alert levels.
    "layouts (layout INTEGER PRIMARY KEY, value TEXT NOT NULL UNIQUE)",
    # What a sample says of a taxon or of drift. `state` is one of episodes.py's.
    """readings (sample TEXT, kind TEXT, taxon TEXT, series TEXT NOT NULL, moment REAL NOT NULL,
        state INTEGER NOT NULL, PRIMARY KEY (kind, taxon, series, moment, sample)) WITHOUT ROWID""",
    """episodes (episode INTEGER PRIMARY KEY, kind TEXT NOT NULL, taxon TEXT NOT NULL,
        series TEXT NOT NULL, sample TEXT NOT NULL, start REAL NOT NULL, finish REAL)""",
    "alerts (alert INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    # A channel is named by a checksum, since its address may hold a password.
    """channels (channel TEXT PRIMARY KEY, sent INTEGER NOT NULL, failures INTEGER NOT NULL,
        retry REAL NOT NULL)""",
)
_INDEXES = (
    "by_part ON members (part)",
    "by_member ON members (sample)",
    "by_moment ON samples (series, moment)",
    "by_reading ON readings (sample)",
)


def path_of(folder: Path) -> Path:
    return folder / FOLDER / "station.sqlite"


def opened(folder: Path, write: bool = True) -> AbstractContextManager[Database]:
    """One transaction on the record of a results folder."""
    return versioned(path_of(folder), write, "station's records", [_VERSION_1], _INDEXES)


def many(values: Iterable[Any]) -> tuple[str]:
    return (json.dumps(list(values)),)


def column(db: Database, query: str, values: Any = ()) -> list[Any]:
    return [value for (value,) in db.execute(query, values)]


def rows(db: Database, query: str, values: Any = ()) -> list[dict[str, Any]]:
    found = db.execute(query, values)
    return [dict(zip((each[0] for each in found.description), row, strict=True)) for row in found]


def fact(db: Database, name: str) -> Any:
    return next(map(json.loads, column(db, "SELECT value FROM facts WHERE name = ?", [name])), None)


def set_fact(db: Database, name: str, value: Any) -> None:
    if fact(db, name) != value:
        db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def layouts(db: Database) -> dict[int, dict[str, Any]]:
    return {number: json.loads(value) for number, value in db.execute("SELECT * FROM layouts")}
