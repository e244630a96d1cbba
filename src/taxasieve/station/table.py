"""Keeps a station's table of counts equal to what `count` would write, mostly by appending."""

import os
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import compress, groupby
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import CLOSE_IT, remove_unfinished, write_for_excel
from taxasieve.counting.outputs.tables import COLUMNS
from taxasieve.formats.walking import file_stamp
from taxasieve.station import record
from taxasieve.station.record import ANY, Database, column, fact, many, set_fact

_ORDER = "ORDER BY time IS NULL, time, sample"
_AT_ONCE = 500


def claim(folder: Path, path: Path, overwrite: bool) -> None:
    """Make `path` the station's table. A file there needs `overwrite`, and is later renamed."""
    with record.opened(folder) as db:
        if (fact(db, "table") or {}).get("path") != str(path):
            if path.exists() and not overwrite:
                raise TaxasieveError(f"{path} already exists. Choose another, or add --overwrite.")
            set_fact(db, "table", {"path": str(path), "writing": not path.exists()})


def bring_up_to_date(folder: Path, path: Path) -> None:
    """Append the new samples' rows, or rewrite the table if any other row or a column has changed.

    The fact `table` holds the file's `size`, `stamp` and `columns`, and whether it is `marked` as
    UTF-8. `writing` is set first, so that a kill in mid-row is not taken for a user's edit.
    """
    with record.opened(folder) as db:
        was = fact(db, "table")
        ours = was.get("writing") or was.get("stamp") == file_stamp(str(path))
        pending = db.execute(f"SELECT sample, written FROM samples WHERE written < 1 {_ORDER}")
        written = dict(pending.fetchall())
        if not written and ((ours and not was.get("writing")) or not _columns(db)):
            return
        if not ours and path.exists():
            kept = path.with_stem(f"{path.stem}.edited-{datetime.now(UTC):%Y%m%dT%H%M%S}")
            path.rename(kept)
            log.warning(f"{path} was changed by someone else. Their version is now {kept.name}.")
        columns, names = _columns(db), list(written)
        latest = column(db, f"SELECT sample FROM samples {_ORDER}")
        appends = (
            path.exists()
            and path.stat().st_size >= was.get("size", float("inf"))
            and was.get("columns") == columns
            and not any(written.values())
            and latest[len(latest) - len(names) :] == names
            and len(names) <= _AT_ONCE
        )
        more = "".join(_rows(db, names, columns)) if appends else ""
        appends = appends and (was["marked"] or more.isascii())
        set_fact(db, "table", (was if appends else {"path": was["path"]}) | {"writing": True})
    stamp = file_stamp(str(path))
    try:
        if appends:
            _append(path, was["size"], more.encode())
        else:
            remove_unfinished(path.parent, ".", name=path.name)
            was["marked"] = write_for_excel(path, _whole(folder, latest, columns))
    except TaxasieveError:
        # Excel may be holding it open, and what is then saved from there must count as an edit.
        if file_stamp(str(path)) == stamp:
            with record.opened(folder) as db:
                set_fact(db, "table", was)
        raise
    with record.opened(folder) as db:
        db.execute("UPDATE samples SET written = 1 WHERE written < 1")
        now = {"size": path.stat().st_size, "stamp": file_stamp(str(path)), "columns": columns}
        set_fact(db, "table", was | now | {"writing": False})


def _columns(db: Database) -> list[str]:
    layouts, needed, models = record.layouts(db), set[str](), set()
    for number, needs in db.execute("SELECT DISTINCT layout, needs FROM samples"):
        needed.update(compress(layouts[number]["columns"], map(int, needs)))
        models.add(layouts[number]["model"])
    return [name for name in COLUMNS if name in needed or (name == "model" and len(models) > 1)]


def _rows(db: Database, names: list[str], columns: list[str]) -> Iterator[str]:
    query = (
        f"SELECT layout, rows FROM samples JOIN counts USING (sample) WHERE sample {ANY} {_ORDER}"
    )
    layouts = record.layouts(db)
    for number, own in groupby(db.execute(query, many(names)).fetchall(), lambda row: row[0]):
        layout = layouts[number]
        text = b"".join(zlib.decompress(packed) for _, packed in own)
        rows = pl.read_csv(
            text, has_header=False, schema=dict.fromkeys(layout["columns"], pl.String)
        )
        absent = {name: pl.lit(None, pl.String) for name in columns if name not in rows}
        rows = rows.with_columns(**absent | {"model": pl.lit(layout["model"])})
        yield rows.select(columns).write_csv(include_header=False)


def _append(path: Path, size: int, more: bytes) -> None:
    try:
        with path.open("r+b", buffering=0) as file:
            file.truncate(file.seek(size))
            try:
                while more:
                    more = more[file.write(more) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        advice = CLOSE_IT if isinstance(error, PermissionError) else "Check the free space"
        raise TaxasieveError(f"Cannot add to {path}: {error.strerror}. {advice}.") from error


def _whole(folder: Path, names: list[str], columns: list[str]) -> Iterator[str]:
    """The text of the whole table, in pieces."""
    yield ",".join(columns) + "\n"
    for start in range(0, len(names), _AT_ONCE):
        with record.opened(folder, write=False) as db:
            text = "".join(_rows(db, names[start : start + _AT_ONCE], columns))
        yield text
