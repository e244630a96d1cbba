"""Counts the samples that are new, or that a review has touched, and keeps their rows."""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve import __version__
from taxasieve.core.errors import log
from taxasieve.core.files import TIME_FORMAT, digest, guard_formulas
from taxasieve.counting.counts import CountOptions, count_results, model_name
from taxasieve.counting.outputs import tables
from taxasieve.counting.quantities import levels
from taxasieve.counting.quantities.concentrations import SIDES
from taxasieve.counting.samples import NoSamplesError
from taxasieve.station import record
from taxasieve.station.predecessors import predecessors
from taxasieve.station.record import (
    ANY,
    OWN_PART,
    SEPARATOR,
    Database,
    column,
    fact,
    many,
    set_fact,
)
from taxasieve.station.series import packed_states
from taxasieve.store.record import is_bin, read_part
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions

_AT_ONCE = 1000
_HEALTH = ("size", "unreadable", "volume_ml", "familiar", "drift", "advice")


def count_what_is_due(results: ResultsFolder, options: CountOptions) -> None:
    """A sample is counted from the latest results folder that has it, here or before `--after`."""
    own = _Counted(results.folder, results, "")
    own.mark_due(options)
    stores = [own]
    for earlier in predecessors(results.folder):
        stores.append(_Counted(results.folder, earlier, f"{earlier.folder}{SEPARATOR}"))
        stores[-1].mark_due(options)
    with record.opened(results.folder) as db:
        query = "SELECT sample FROM due EXCEPT SELECT sample FROM members"
        if ended := column(db, query):
            _replace(db, results, ended, None)
    # The first pass can change what volume is usual, and so which samples are scant.
    for _ in range(2):
        with record.opened(results.folder, write=False) as db:
            usual, outdated = _usual_volumes(db)
        for store in stores:
            store.count(replace(options, usual_ml=usual), outdated)


def _usual_volumes(db: Database) -> tuple[dict[str, float], list[str]]:
    """Each series' usual volume, and the samples whose stored `scant` is wrong by it."""
    schema = {"sample": pl.String, "series": pl.String, "volume_ml": pl.Float64, "was": pl.Int64}
    found = db.execute("SELECT sample, series, volume_ml, scant FROM samples").fetchall()
    samples = pl.DataFrame(found, schema, orient="row")
    usual = levels.usual_volumes(samples)
    outdated = levels.with_scant(samples, usual).filter(pl.col("scant") != (pl.col("was") == 1))
    return usual, outdated["sample"].to_list()


@dataclass(frozen=True)
class _Counted:
    """A results folder whose samples are in the record of the station at `home`.

    The names of its parts and facts there begin with `key`.
    """

    home: Path
    results: ResultsFolder
    key: str

    def mark_due(self, options: CountOptions) -> None:
        """Make those samples due whose images, decisions, audits or settings have changed."""
        audits = Decisions(self.results.folder).audits()
        standing = [[each.number, each.abandoned] for each in audits]
        with record.opened(self.home) as db:
            self._note_parts(db)
            self._note_reviews(db, options)
            if fact(db, f"{self.key}audits") != standing:
                _make_due(db, {name for each in audits for name in each.design["samples"]})
                set_fact(db, f"{self.key}audits", standing)

    def count(self, options: CountOptions, also: Collection[str]) -> None:
        """Count what is due, and `also` these. An audit's pool is counted whole."""
        audits = Decisions(self.results.folder).audits()
        pooled = {name for each in audits if not each.abandoned for name in each.design["samples"]}
        with record.opened(self.home, write=False) as db:
            members = self._members(db, f"sample IN due OR sample {ANY}", many(also))
        due = sorted({name for _, name in members})
        alone = [name for name in due if name not in pooled]
        for start in range(0, len(alone), _AT_ONCE):
            self._count(options, alone[start : start + _AT_ONCE])
        if len(alone) < len(due):
            self._count(options, sorted(pooled))

    def _members(self, db: Database, where: str, values: Any = ()) -> list[tuple[str, str]]:
        """Its own rows of `members`, as they were added."""
        rows = db.execute(f"SELECT part, sample FROM members WHERE {where} ORDER BY rowid", values)
        parts = ((part.removeprefix(self.key), part, name) for part, name in rows)
        return [
            (own, name)
            for own, part, name in parts
            if part == self.key + own and SEPARATOR not in own
        ]

    def _note_parts(self, db: Database) -> None:
        known, parts = self._members(db, "1"), self.results.manifest.parts
        gone = (names := {part for part, _ in known}).difference(parts)
        _make_due(db, {name for part, name in known if part in gone and name is not None})
        db.execute(f"DELETE FROM members WHERE part {ANY}", many(self.key + part for part in gone))
        archived = set(self.results.manifest.archived)
        new = self.results.named(name for name in parts if name not in names)
        for part, notes in zip(new.parts, new.notes, strict=True):
            samples = {row[0] or "" for row in notes["samples"]}
            if not is_bin(part.name, notes):
                samples |= set(read_part(part, 1, ["sample"])["sample"].fill_null("").unique())
            rows = ((self.key + part.name, name) for name in samples or [None])
            db.executemany("INSERT INTO members VALUES (?, ?)", rows)
            _make_due(db, samples)
            # Results that are archived, or are an earlier model's, did not come again.
            verb = "INSERT OR IGNORE" if self.key or part.name in archived else "REPLACE"
            db.executemany(f"{verb} INTO turns VALUES (NULL, ?)", zip(sorted(samples)))

    def _note_reviews(self, db: Database, options: CountOptions) -> None:
        """Make reviewed samples due; or all, if the taxa, the tables or the scale changed."""
        manifest = self.results.manifest
        states = (store := Decisions(self.results.folder)).states()
        changes = class_changes(store)
        counted = {changes.get(name, name) for name in manifest.classes}
        added = set(states["label"].drop_nulls()) - counted
        tables = options.taxa, options.samples
        given = [each.read_bytes() if isinstance(each, Path) else None for each in tables]
        settings = options.method, manifest.measuring.pixel_size, __version__
        basis = digest(*settings, *given, sorted(added), changes)
        seen = fact(db, f"{self.key}revision") or 0
        if fact(db, f"{self.key}basis") != basis:
            _make_due(db, {name for _, name in self._members(db, "sample NOT NULL")})
        elif ids := set(states.filter(pl.col("revision") > seen)["id"]):
            # What is reviewed is mostly recent, so the search begins with the newest parts.
            for end in range(len(manifest.parts), 0, -200):
                rows = self.results.named(manifest.parts[max(end - 200, 0) : end]).scan()
                found = rows.filter(pl.col("id").is_in(ids)).select("id", "sample").collect()
                _make_due(db, set(found["sample"].fill_null("")))
                if not (ids := ids - set(found["id"])):
                    break
        set_fact(db, f"{self.key}basis", basis)
        set_fact(db, f"{self.key}revision", states["revision"].max())

    def _count(self, options: CountOptions, samples: list[str]) -> None:
        with record.opened(self.home, write=False) as db:
            members = self._members(db, f"sample {ANY}", many(samples))
            query = f"SELECT sample FROM members WHERE sample {ANY} AND {OWN_PART}"
            succeeded = set(column(db, query, many(samples)) if self.key else ())
        rows = None
        with suppress(NoSamplesError):
            some = self.results.named(dict.fromkeys(part for part, _ in members))
            rows = count_results([some], options).rows
        if samples := sorted({name for _, name in members} - succeeded):
            with record.opened(self.home) as db:
                _replace(db, self.results, samples, rows)


def _make_due(db: Database, samples: Collection[str]) -> None:
    db.execute("INSERT OR IGNORE INTO due SELECT value FROM json_each(?)", many(samples))


def _replace(
    db: Database, results: ResultsFolder, samples: list[str], rows: pl.DataFrame | None
) -> None:
    """Keep these samples' new rows. One that has none leaves the series."""
    db.execute(f"DELETE FROM counts WHERE sample {ANY}", many(samples))
    if rows is not None and (own := rows.filter(pl.col("unit").is_in(samples))).height:
        _keep(db, results, own)
    emptied = db.execute(
        f"DELETE FROM samples WHERE sample {ANY} AND sample NOT IN (SELECT sample FROM counts)",
        many(samples),
    )
    if emptied.rowcount:
        db.execute("UPDATE samples SET written = -1")
    db.execute(f"DELETE FROM due WHERE sample {ANY}", many(samples))
    log.info(f"Counted {len(samples):,} sample(s), up to {samples[-1]}")


def _with_amounts(rows: pl.DataFrame) -> pl.DataFrame:
    """`value` is in the unit of the taxon's alert level, or else per mL."""
    rows = rows.with_columns(measure=pl.col("alert_on").fill_null("per_ml"))
    units = [name for name in tables.UNITS if name != "estimate"]
    return rows.with_columns(
        pl.coalesce(pl.when(measure=name).then(name + side) for name in units).alias("value" + side)
        for side in SIDES
    )


def _keep(db: Database, results: ResultsFolder, rows: pl.DataFrame) -> None:
    """Save the rows of `count_results` in the tables `layouts`, `counts` and `samples`."""
    rows, needs = _with_amounts(rows), tables.needs(rows)
    firsts = rows.unique("unit", keep="first", maintain_order=True)
    taxa = rows.head(rows.height // firsts.height)["label", "measure", "alert_level"]
    model = {"model": model_name(results.manifest), "folder": str(results.folder)}
    former = defaultdict(list)
    for old, new in sorted(class_changes(Decisions(results.folder)).items()):
        if new and old not in taxa["label"]:
            former[new].append(old)
    layout = json.dumps({**model, "columns": list(needs), "taxa": taxa.rows(), "former": former})
    db.execute("INSERT OR IGNORE INTO layouts VALUES (NULL, ?)", [layout])
    (number,) = column(db, "SELECT layout FROM layouts WHERE value = ?", [layout])
    needed = rows.group_by("unit", maintain_order=True).agg(**needs).drop("unit").to_numpy()
    shown = guard_formulas(rows.rename({"unit": "sample"}).select(*needs))
    amounts = rows["value", "value_low", "value_high", "estimate", "low", "high"].to_numpy()
    states = rows["alert"].to_list()
    query = f"SELECT sample, arrived, written FROM samples WHERE sample {ANY}"
    known = {name: rest for name, *rest in db.execute(query, many(firsts["unit"]))}
    now = time.time()
    for place, first in enumerate(firsts.iter_rows(named=True)):
        name, own = first["unit"], slice(place * taxa.height, (place + 1) * taxa.height)
        text = shown[own].write_csv(include_header=False, datetime_format=TIME_FORMAT)
        packed = amounts[own].astype("<f4").tobytes(), zlib.compress(text.encode(), 1)
        db.execute("INSERT INTO counts VALUES (?, ?, ?)", (name, *packed))
        taken = first["time"] and first["time"].timestamp()
        arrived, written = known.get(name, (now, 0))
        flags = "".join(str(int(bool(each))) for each in needed[place])
        values = (
            *(name, taken, arrived, first["series"] or "", number, flags, -abs(written)),
            *map(first.get, _HEALTH),
            *(first["sample_note"], packed_states(states[own]), first["scant"]),
        )
        db.execute(f"REPLACE INTO samples VALUES ({', '.join('?' * len(values))})", values)
