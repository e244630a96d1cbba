"""Raises an alert when an episode starts and when it ends."""

import json
import time
from dataclasses import dataclass
from itertools import starmap
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from taxasieve.data.errors import log
from taxasieve.station import episodes, record
from taxasieve.station.episodes import Episode, Reading, Rule
from taxasieve.station.record import Database, column, fact, set_fact
from taxasieve.station.running_counts import DRIFT, LEVEL
from taxasieve.station.wording import END, SILENCE, START, Alert, worded

TRIGGERS = {"possible": episodes.UNCERTAIN, "likely": episodes.ABOVE, "certain": episodes.SURELY}
_DRIFTING = Rule(episodes.ABOVE, starting=3, ending=6)
# When every sample is counted, what ended this long before the newest is history and not news.
_NEWS = 7 * 86_400
# Unless it is given, silence is this many usual gaps between samples, and at least an hour.
_GAPS, _HOUR = 6, 3600
_KEY = "kind = ? AND taxon = ? AND series = ?"


@dataclass(frozen=True)
class Policy:
    trigger: str = "likely"
    silence_hours: float | None = None
    # The address of the review page.
    link: str = "http://127.0.0.1:8765/"

    @property
    def rules(self) -> dict[str, Rule]:
        return {LEVEL: Rule(TRIGGERS[self.trigger], starting=1, ending=3), DRIFT: _DRIFTING}


def judge(folder: Path, policy: Policy) -> list[Alert]:
    """An episode and its alert are saved together, so that neither is lost or raised twice."""
    with record.opened(folder) as db:
        (newest,) = column(db, "SELECT max(moment) FROM samples")
        since = -inf if fact(db, "begun") or newest is None else newest - _NEWS
        found = [
            alert
            for *key, moment in db.execute("SELECT * FROM unjudged").fetchall()
            for alert in _replay(db, tuple(key), moment, policy, since)
        ]
        db.execute("DELETE FROM unjudged WHERE true")
        set_fact(db, "begun", newest is not None)
        found = sorted(found, key=lambda alert: alert["time"])
        found += _unwatched(db, policy) + _silences(db, policy)
        for alert in found:
            (latest,) = column(db, "SELECT coalesce(max(alert), 0) FROM alerts")
            alert["id"] = latest + 1
            db.execute("INSERT INTO alerts VALUES (?, ?)", (alert["id"], json.dumps(alert)))
    for alert in found:
        log.warning(f"Alert {alert['id']}: {alert['title']}, in {alert['sample']}")
    return found


def _replay(
    db: Database, key: tuple[str, ...], moment: float, policy: Policy, since: float
) -> list[Alert]:
    """Go through the readings again from `moment`, and compare with the episodes known."""
    rule = policy.rules[key[0]]
    query = f"SELECT moment FROM readings WHERE {_KEY} AND moment < ? ORDER BY moment DESC LIMIT ?"
    moment = min([moment, *column(db, query, (*key, moment, rule.starting))])
    query = (
        f"SELECT * FROM episodes WHERE {_KEY} AND (finish IS NULL OR finish >= ?) ORDER BY start"
    )
    known = record.rows(db, query, (*key, moment))
    query = f"SELECT moment, sample, state FROM readings WHERE {_KEY} AND moment >= ? ORDER BY 1, 2"
    first = min([moment, *(each["start"] for each in known)])
    now = rule.episodes(starmap(Reading, db.execute(query, (*key, first))))

    def overlaps(old: dict[str, Any], new: Episode) -> bool:
        finish = inf if old["finish"] is None else old["finish"]
        return (
            old["start"] < (new.last.moment if new.last else inf) and new.first.moment < finish
        ) or old["sample"] == new.first.sample

    told = []
    for old in known:
        if old["finish"] is None and not any(overlaps(old, new) for new in now):
            told.append((END, old["sample"], True))
    is_open = any(old["finish"] is None for old in known) and not told
    for new in now:
        before = [old for old in known if overlaps(old, new)]
        continues = is_open and any(old["finish"] is None for old in before)
        if new.last and new.last.moment < since and not continues:
            continue
        was_over = all(old["finish"] is not None for old in before)
        starts = not continues and not (before and was_over and new.last)
        if starts:
            told.append((START, new.first.sample, False))
        if new.last and (starts or continues):
            told.append((END, new.last.sample, False))
        is_open = is_open and not continues
    db.execute(
        f"DELETE FROM episodes WHERE episode {record.ANY}", record.many(e["episode"] for e in known)
    )
    db.executemany(
        "INSERT INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        ((*key, new.first.sample, new.first.moment, new.last and new.last.moment) for new in now),
    )
    return [worded(db, key, *each, policy.link) for each in told]


def _unwatched(db: Database, policy: Policy) -> list[Alert]:
    """End what no reading will: the alerts for taxa that a later model does not have."""
    found, layouts = [], record.layouts(db)
    query = "SELECT episode, taxon, series FROM episodes WHERE kind = ? AND finish IS NULL"
    for episode, taxon, series in db.execute(query, [LEVEL]).fetchall():
        query = "SELECT max(moment), sample, layout FROM samples WHERE series = ?"
        moment, sample, layout = db.execute(query, [series]).fetchone()
        if sample and taxon not in (label for label, *_ in layouts[layout]["taxa"]):
            db.execute("UPDATE episodes SET finish = ? WHERE episode = ?", (moment, episode))
            found.append(worded(db, (LEVEL, taxon, series), END, sample, False, policy.link))
    return found


def _silences(db: Database, policy: Policy) -> list[Alert]:
    found = []
    for series, arrived in db.execute(
        "SELECT series, max(arrived) FROM samples GROUP BY 1"
    ).fetchall():
        query = "SELECT sample, moment FROM samples WHERE series = ? ORDER BY moment DESC LIMIT 50"
        names, moments = zip(*db.execute(query, [series]), strict=True)
        usual = max(_HOUR, -_GAPS * np.median(np.diff(moments))) if len(moments) > 2 else inf
        limit = policy.silence_hours * _HOUR if policy.silence_hours else usual
        key = SILENCE, "", series
        starts = column(db, f"SELECT start FROM episodes WHERE {_KEY} AND finish IS NULL", key)
        if starts and arrived > starts[0]:
            db.execute(
                f"UPDATE episodes SET finish = ? WHERE {_KEY} AND finish IS NULL", (arrived, *key)
            )
            found.append(worded(db, key, END, names[0], False, policy.link))
        elif not starts and time.time() - arrived > limit:
            db.execute(
                "INSERT INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, NULL)", (*key, names[0], arrived)
            )
            found.append(worded(db, key, START, names[0], False, policy.link))
    return found
