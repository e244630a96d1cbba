"""What a station knows, in one SQLite file beside the predictions. Times are Unix seconds."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from taxasieve.core.databases import versioned
from taxasieve.station.upgrade import to_version_2

FOLDER = "station"
# Follows a column's name in a query, with `many` of the values as its parameter.
ANY = "IN (SELECT value FROM json_each(?))"
Database = sqlite3.Connection
# A message, as a command gets it in JSON.
Alert = dict[str, Any]

_VERSION_1 = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # The bins and folders that are waiting, and since when their files have not changed.
    "waiting (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, since REAL NOT NULL)",
    # A part without samples has one row, with none.
    "members (part TEXT NOT NULL, sample TEXT)",
    # The samples that are to be counted.
    "due (sample TEXT PRIMARY KEY)",
    "unjudged (kind TEXT, taxon TEXT, series TEXT, moment REAL, PRIMARY KEY (kind, taxon, series))",
    # It `arrived` when it was first counted. `needs` lists its columns of the table.
    # `written` is 0 until it is in the table, 1 once it is, and -1 if it has changed since.
    """samples (sample TEXT PRIMARY KEY, time REAL, moment REAL NOT NULL, arrived REAL NOT NULL,
        series TEXT NOT NULL, layout INTEGER NOT NULL, needs TEXT NOT NULL,
        written INTEGER NOT NULL, size INTEGER, unreadable INTEGER, volume_ml REAL, familiar REAL,
        drift REAL, advice TEXT, note TEXT)""",
    # Its rows of the table as compressed text, and for each taxon six floats: the concentration
    # and the count, each with its limits.
    "counts (sample TEXT PRIMARY KEY, amounts BLOB NOT NULL, rows BLOB NOT NULL)",
    # The model, the results folder, the columns, the taxa with their units and alert levels, and
    # the former names of those that a review renamed.
    "layouts (layout INTEGER PRIMARY KEY, value TEXT NOT NULL UNIQUE)",
    """readings (sample TEXT, kind TEXT, taxon TEXT, series TEXT NOT NULL, moment REAL NOT NULL,
        state INTEGER NOT NULL, PRIMARY KEY (kind, taxon, series, moment, sample)) WITHOUT ROWID""",
    """episodes (episode INTEGER PRIMARY KEY, kind TEXT NOT NULL, taxon TEXT NOT NULL,
        series TEXT NOT NULL, sample TEXT NOT NULL, start REAL NOT NULL, finish REAL)""",
    "alerts (alert INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    # A channel is named by a checksum, since its address may hold a password.
    """channels (channel TEXT PRIMARY KEY, sent INTEGER NOT NULL, failures INTEGER NOT NULL,
        retry REAL NOT NULL)""",
)
_VERSION_2 = (
    # The order in which the samples came, or last changed.
    "turns (turn INTEGER PRIMARY KEY AUTOINCREMENT, sample TEXT NOT NULL UNIQUE)",
    # What readers have been told: see `telling.Told`.
    """told (alert INTEGER PRIMARY KEY, kind TEXT NOT NULL, taxon TEXT NOT NULL,
        names TEXT NOT NULL, series TEXT NOT NULL, sample TEXT NOT NULL, through TEXT NOT NULL,
        ended INTEGER NOT NULL)""",
    # The messages that a channel lacks, when each is next tried, and why it last failed.
    """owed (channel TEXT NOT NULL, alert INTEGER NOT NULL, tries INTEGER NOT NULL,
        retry REAL NOT NULL, reason TEXT, PRIMARY KEY (channel, alert))""",
    # Drops `unjudged`, `readings`, `episodes` and `samples.moment`. `samples` gains `states` and
    # `scant`, and `channels` has only `channel` and a `name`.
    to_version_2,
)
_INDEXES = ("by_part ON members (part)", "by_member ON members (sample)")


def path_of(folder: Path) -> Path:
    return folder / FOLDER / "station.sqlite"


def opened(folder: Path, write: bool = True) -> AbstractContextManager[Database]:
    """One transaction on the record of a results folder."""
    return versioned(
        path_of(folder), write, "station's records", [_VERSION_1, _VERSION_2], _INDEXES
    )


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
