"""Keeps the messages that each channel is owed, and tries each a bounded number of times."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from taxasieve.core.errors import log
from taxasieve.station import record
from taxasieve.station.alerts.channels import Channel
from taxasieve.station.record import ANY, Alert, Database, column, many

# The minutes from each try to the next, a day in all. A restart does not wait out the short ones.
_PAUSES, _SHORT = (0.25, 1, 5, 15, 60, 240, 1120), 15
_TRIES = len(_PAUSES) + 1
# After those, only the start of an alert that is still on is tried again, once a day.
_DAY = 86_400
_TO_TRY = f"(tries < {_TRIES} OR alert IN (SELECT alert FROM told WHERE NOT ended))"
# After failing for this many seconds, a channel leaves its other messages to the next look.
_PATIENCE = 60
_UNTRIED = "It has not been tried yet."
_CUT_OFF = "`watch` stopped while it was sending."


class _Owed(NamedTuple):
    alert: Alert
    tries: int
    retry: float
    reason: str | None


def post(db: Database, alert: Alert) -> Alert:
    """Number and save a message, which every channel is then owed."""
    (latest,) = column(db, "SELECT coalesce(max(alert), 0) FROM alerts")
    alert = {"id": latest + 1} | alert
    db.execute("INSERT INTO alerts VALUES (?, ?)", (alert["id"], json.dumps(alert)))
    db.execute("INSERT INTO owed SELECT channel, ?, 0, 0, NULL FROM channels", [alert["id"]])
    return alert


def enrol(folder: Path, wanted: Sequence[Channel]) -> None:
    """Store the channels. A new one gets a removed one's unsent messages, in case of a typo.

    A run without any channel changes nothing, so that it swallows no alert.
    """
    if not wanted:
        return
    keys = many(channel.key for channel in wanted)
    with record.opened(folder) as db:
        known = set(column(db, "SELECT channel FROM channels"))
        query = f"SELECT DISTINCT alert FROM owed WHERE channel NOT {ANY} AND {_TO_TRY}"
        left = column(db, query, keys)
        for table in ("channels", "owed"):
            db.execute(f"DELETE FROM {table} WHERE channel NOT {ANY}", keys)
        db.executemany("REPLACE INTO channels VALUES (?, ?)", (each[:2] for each in wanted))
        new = ((each.key, alert) for each in wanted if each.key not in known for alert in left)
        db.executemany("INSERT INTO owed VALUES (?, ?, 0, 0, NULL)", new)
        quick = sum(pause <= _SHORT for pause in _PAUSES)
        db.execute("UPDATE owed SET retry = 0 WHERE retry AND tries <= ?", [quick])


def deliver(folder: Path, channel: Channel) -> str | None:
    """Try what is due to a channel, in order. Return why some has not arrived, or None."""
    with record.opened(folder, write=False) as db:
        owed = _owed(db, channel, _TO_TRY)
    start = time.time()
    due = [each.alert for each in owed if each.retry <= start]
    # Earlier messages on the subject of one that is due go with it, so that they keep their order.
    first = [each for each in owed if any(_replaces(alert, each.alert) for alert in due)]
    rest = [each for each in owed if each not in first]
    failure, works = None, False
    for each in (*first, *rest):
        # Once one has arrived, the rest need not wait.
        if (each in rest and not works) or (failure and time.time() - start > _PATIENCE):
            return failure or each.reason
        reason = _try(folder, channel, each.alert, each.tries + 1)
        failure, works = reason or failure, works or not reason
    return failure


def _owed(db: Database, channel: Channel, condition: str = "true") -> list[_Owed]:
    query = f"""SELECT value, tries, retry, reason FROM owed JOIN alerts USING (alert)
        WHERE channel = ? AND {condition} ORDER BY alert"""
    return [_Owed(json.loads(value), *rest) for value, *rest in db.execute(query, [channel.key])]


def _replaces(alert: Alert, other: Alert) -> bool:
    """Whether `other` is this message, or an earlier one on its subject."""
    same = all(other.get(name) == alert.get(name) for name in ("kind", "taxon", "site"))
    return other["id"] in alert.get("follows", ()) or (same and other["id"] <= alert["id"])


def _try(folder: Path, channel: Channel, alert: Alert, attempt: int) -> str | None:
    number, last = alert["id"], attempt >= _TRIES
    retry = time.time() + (_DAY if last else 60 * _PAUSES[attempt - 1])
    update = "UPDATE owed SET tries = ?, retry = ?, reason = ? WHERE channel = ? AND alert = ?"
    # This write comes first, so that a full disk holds an alert back rather than repeating it.
    with record.opened(folder) as db:
        db.execute(update, (attempt, retry, _CUT_OFF, channel.key, number))
    reason = channel.send(alert)
    with record.opened(folder) as db:
        if reason:
            db.execute(update, (attempt, retry, reason, channel.key, number))
        else:
            _settle(db, channel, alert)
    if reason:
        then = "It will be tried again" + " only while its alert is on, once a day" * last
        log.warning(f"Alert {number} did not reach {channel.name}: {reason} {then}.")
    else:
        log.info(f"Sent alert {number} to {channel.name}")
    return reason


def _settle(db: Database, channel: Channel, alert: Alert) -> None:
    """Mark a message as sent. Earlier ones on its subject are dropped, being out of date."""
    done = many(each.alert["id"] for each in _owed(db, channel) if _replaces(alert, each.alert))
    db.execute(f"DELETE FROM owed WHERE channel = ? AND alert {ANY}", (channel.key, *done))


def undelivered(db: Database) -> dict[int, list[dict[str, Any]]]:
    """For each message that a channel lacks: `to` whom, the `reason`, and if it is `given_up`."""
    found = defaultdict(list)
    query = f"SELECT alert, name, reason, {_TO_TRY} FROM owed JOIN channels USING (channel)"
    for alert, name, reason, again in db.execute(query):
        found[alert].append({"to": name, "reason": reason or _UNTRIED, "given_up": not again})
    return dict(found)
