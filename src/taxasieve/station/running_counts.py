"""Counts the samples that are new, or that a review has touched, and keeps their rows."""

import json
import time
import zlib
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from taxasieve import __version__
from taxasieve.counting import tables
from taxasieve.counting.concentrations import SIDES
from taxasieve.counting.counts import CountOptions, count_results
from taxasieve.counting.models import model_name
from taxasieve.data.class_changes import class_changes
from taxasieve.data.decisions import Decisions
from taxasieve.data.errors import log
from taxasieve.data.files import TIME_FORMAT, digest, guard_formulas
from taxasieve.data.record import read_part
from taxasieve.data.results import ResultsFolder
from taxasieve.prediction.drift import AUDIT, FINE, RETRAIN
from taxasieve.prediction.job import group_of
from taxasieve.station import episodes, record
from taxasieve.station.record import ANY, Database, column, fact, many, set_fact

LEVEL, DRIFT = "level", "drift"
_AT_ONCE = 1000
_HEALTH = ("size", "unreadable", "volume_ml", "familiar", "drift", "advice")
_DRIFT_STATES = {FINE: episodes.UNCERTAIN, AUDIT: episodes.ABOVE, RETRAIN: episodes.SURELY}


def count_what_is_due(results: ResultsFolder, options: CountOptions) -> None:
    """A sample's counts depend on no other, except in an audit, whose pools are counted whole."""
    audits = Decisions(results.folder).audits()
    pooled = {name for each in audits if not each.abandoned for name in each.design["samples"]}
    with record.opened(results.folder) as db:
        _note_parts(db, results)
        _note_reviews(db, results, options)
        if fact(db, "audits") != (standing := [[each.number, each.abandoned] for each in audits]):
            _make_due(db, {name for each in audits for name in each.design["samples"]})
            set_fact(db, "audits", standing)
        due = column(db, "SELECT sample FROM due ORDER BY sample")
    alone = [name for name in due if name not in pooled]
    batches = [alone[start : start + _AT_ONCE] for start in range(0, len(alone), _AT_ONCE)]
    for samples in [*batches, *[sorted(pooled)] * (len(alone) < len(due))]:
        _count(results, options, samples)


def _of_parts(results: ResultsFolder, names: Iterable[str]) -> ResultsFolder:
    return results.some([results.folder / "parts" / name for name in names])


def _make_due(db: Database, samples: Collection[str]) -> None:
    db.execute("INSERT OR IGNORE INTO due SELECT value FROM json_each(?)", many(samples))


def _note_parts(db: Database, results: ResultsFolder) -> None:
    known = set(column(db, "SELECT part FROM members"))
    gone = many(known.difference(results.manifest.parts))
    _make_due(
        db, column(db, f"SELECT sample FROM members WHERE sample NOT NULL AND part {ANY}", gone)
    )
    db.execute(f"DELETE FROM members WHERE part {ANY}", gone)
    new = _of_parts(results, (name for name in results.manifest.parts if name not in known))
    for part, notes in zip(new.parts, new.notes, strict=True):
        samples = {row[0] or "" for row in notes["samples"]}
        # A bin is one sample, and names it. Only other parts must be read.
        if len(samples) != 1 or group_of(part.name) != digest(*samples):
            samples |= set(read_part(part, 1, ["sample"])["sample"].fill_null("").unique())
        db.executemany(
            "INSERT INTO members VALUES (?, ?)", ((part.name, n) for n in samples or [None])
        )
        _make_due(db, samples)


def _note_reviews(db: Database, results: ResultsFolder, options: CountOptions) -> None:
    """A new taxon, a changed class or a changed table concerns every sample."""
    states = (store := Decisions(results.folder)).states()
    added = set(states["label"].drop_nulls()) - set(results.manifest.classes)
    given = [path and path.read_bytes() for path in (options.taxa, options.samples)]
    basis = digest(options.method, *given, sorted(added), class_changes(store), __version__)
    if fact(db, "basis") != basis:
        set_fact(db, "begun", False)
        _make_due(db, column(db, "SELECT sample FROM members WHERE sample NOT NULL"))
    elif ids := set(states.filter(pl.col("revision") > (fact(db, "revision") or 0))["id"]):
        # What is reviewed is mostly recent, so the search begins with the newest parts.
        for end in range(len(names := results.manifest.parts), 0, -200):
            rows = _of_parts(results, names[max(end - 200, 0) : end]).scan()
            found = rows.filter(pl.col("id").is_in(ids)).select("id", "sample").collect()
            _make_due(db, set(found["sample"].fill_null("")))
            if not (ids := ids - set(found["id"])):
                break
    set_fact(db, "basis", basis)
    set_fact(db, "revision", states["revision"].max())


def _count(results: ResultsFolder, options: CountOptions, samples: list[str]) -> None:
    with record.opened(results.folder, write=False) as db:
        names = column(
            db, f"SELECT part FROM members WHERE sample {ANY} ORDER BY rowid", many(samples)
        )
    some = _of_parts(results, dict.fromkeys(names))
    rows = count_results([some], options).rows if names else None
    with record.opened(results.folder) as db:
        _forget(db, samples)
        if rows is not None:
            _keep(db, results, rows.filter(pl.col("unit").is_in(samples)))
        emptied = db.execute(
            f"DELETE FROM samples WHERE sample {ANY} AND sample NOT IN (SELECT sample FROM counts)",
            many(samples),
        )
        if emptied.rowcount:
            db.execute("UPDATE samples SET written = -1")
        _to_judge(db, samples)
        db.execute(f"DELETE FROM due WHERE sample {ANY}", many(samples))
    log.info(f"Counted {len(samples):,} sample(s), up to {samples[-1]}")


def _to_judge(db: Database, samples: list[str]) -> None:
    db.execute(
        f"""INSERT INTO unjudged SELECT kind, taxon, series, moment FROM readings WHERE sample {ANY}
        ON CONFLICT DO UPDATE SET moment = min(moment, excluded.moment)""",
        many(samples),
    )


def _forget(db: Database, samples: list[str]) -> None:
    _to_judge(db, samples)
    for table in ("readings", "counts"):
        db.execute(f"DELETE FROM {table} WHERE sample {ANY}", many(samples))


def _with_amounts(rows: pl.DataFrame) -> pl.DataFrame:
    """`value` is in the unit of the taxon's alert level, or else per mL."""
    rows = rows.with_columns(measure=pl.col("alert_on").fill_null("per_ml"))
    units = [name for name in tables.UNITS if name != "estimate"]
    alert, above = pl.col("alert"), pl.col("value") > pl.col("alert_level")
    return rows.with_columns(
        pl.coalesce(pl.when(measure=name).then(name + side) for name in units).alias("value" + side)
        for side in SIDES
    ).with_columns(
        state=pl.when(alert == "certainly above")
        .then(episodes.SURELY)
        .when(alert == "below")
        .then(episodes.BELOW)
        .when(alert.is_not_null(), pl.col("value").is_not_null())
        .then(pl.when(above).then(episodes.ABOVE).otherwise(episodes.UNCERTAIN))
    )


def _keep(db: Database, results: ResultsFolder, rows: pl.DataFrame) -> None:
    rows, needs = _with_amounts(rows), tables.needs(rows)
    firsts = rows.unique("unit", keep="first", maintain_order=True)
    taxa = rows.head(rows.height // firsts.height)["label", "measure", "alert_level"]
    model = {"model": model_name(results.manifest), "folder": str(results.folder)}
    layout = json.dumps({**model, "columns": list(needs), "taxa": taxa.rows()})
    db.execute("INSERT OR IGNORE INTO layouts VALUES (NULL, ?)", [layout])
    (number,) = column(db, "SELECT layout FROM layouts WHERE value = ?", [layout])
    needed = rows.group_by("unit", maintain_order=True).agg(**needs).drop("unit").to_numpy()
    shown = guard_formulas(rows.rename({"unit": "sample"}).select(*needs))
    amounts = rows["value", "value_low", "value_high", "estimate", "low", "high"].to_numpy()
    earlier = record.rows(db, f"SELECT * FROM samples WHERE sample {ANY}", many(firsts["unit"]))
    known, now = {each["sample"]: each for each in earlier}, time.time()
    for place, first in enumerate(firsts.iter_rows(named=True)):
        name, own = first["unit"], slice(place * taxa.height, (place + 1) * taxa.height)
        text = shown[own].write_csv(include_header=False, datetime_format=TIME_FORMAT)
        packed = amounts[own].astype("<f4").tobytes(), zlib.compress(text.encode(), 1)
        db.execute("INSERT INTO counts VALUES (?, ?, ?)", (name, *packed))
        taken, before = first["time"] and first["time"].timestamp(), known.get(name, {})
        arrived, written = before.get("arrived", now), -abs(before.get("written", 0))
        flags = "".join(str(int(bool(each))) for each in needed[place])
        where = name, taken, arrived if taken is None else taken, arrived, first["series"] or ""
        values = (*where, number, flags, written, *map(first.get, _HEALTH), first["sample_note"])
        db.execute(f"REPLACE INTO samples VALUES ({', '.join('?' * len(values))})", values)
    levels = rows.drop_nulls("state").select("unit", pl.lit(LEVEL), "label", "state").rows()
    drifts = firsts.drop_nulls("drift")["unit", "advice"].rows()
    db.executemany(
        """INSERT INTO readings SELECT sample, ?2, ?3, series, moment, ?4 FROM samples
        WHERE sample = ?1""",
        [*levels, *((name, DRIFT, "", _DRIFT_STATES[advice]) for name, advice in drifts)],
    )


def amounts_of(packed: bytes) -> np.ndarray:
    """(taxa, 2, 3): the concentration and the count, each with its limits."""
    return np.frombuffer(packed, "<f4").reshape(-1, 2, 3)
