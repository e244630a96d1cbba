"""Sends the alerts, in order, to each notification address and command, until each has them."""

import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.files import digest
from taxasieve.station import record
from taxasieve.station.record import ANY, column, many
from taxasieve.station.wording import Alert

_COMMAND_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE, _TRIES = 120, 15, 900, 3


class Channel(NamedTuple):
    """`send` says whether the alert arrived."""

    key: str
    name: str
    send: Callable[[Alert], bool]


def channels(addresses: Sequence[str], command: str | None) -> list[Channel]:
    found = [_notifier(address, number) for number, address in enumerate(addresses, 1)]
    if command is not None:
        found.append(Channel(digest(command), "the command", partial(_run, _words(command))))
    return list({channel.key: channel for channel in found}.values())


def _notifier(address: str, number: int) -> Channel:
    from apprise import Apprise, NotifyFormat

    if not (service := Apprise()).add(address):
        # The address is not repeated, as it may hold a password.
        raise TaxasieveError(
            f"--notify address number {number} is not one that Apprise knows. They look like "
            "mailtos://user:password@example.org, ntfys://topic or jsons://host/path."
        )

    def send(alert: Alert) -> bool:
        return bool(service.notify(alert["body"], alert["title"], body_format=NotifyFormat.TEXT))

    return Channel(digest(address), f"--notify address number {number}", send)


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise TaxasieveError(f"--command cannot be read: {error}. Check its quotes.") from error
    if not words or not shutil.which(words[0]):
        raise TaxasieveError(
            f"--command: there is no program '{(words or [''])[0]}'. Give its full path."
        )
    return words


def _run(words: list[str], alert: Alert) -> bool:
    """No shell is involved, and the alert is no part of the command line."""
    try:
        done = subprocess.run(
            words, input=json.dumps(alert) + "\n", text=True, timeout=_COMMAND_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def enrol(folder: Path, wanted: Sequence[Channel]) -> None:
    """A new channel gets new alerts, and those that a channel now gone was still owed."""
    if not wanted:
        return
    keys = many(channel.key for channel in wanted)
    with record.opened(folder) as db:
        (latest,) = column(db, "SELECT coalesce(max(alert), 0) FROM alerts")
        sent = min(
            [latest, *column(db, f"SELECT sent FROM channels WHERE channel NOT {ANY}", keys)]
        )
        db.execute(f"DELETE FROM channels WHERE channel NOT {ANY}", keys)
        db.executemany(
            "INSERT OR IGNORE INTO channels VALUES (?, ?, 0, 0)", ((c.key, sent) for c in wanted)
        )
        db.execute("UPDATE channels SET retry = 0 WHERE retry")


def deliver(folder: Path, channel: Channel) -> bool:
    """Return whether it has them all. An alert is marked only after it has arrived."""
    with record.opened(folder, write=False) as db:
        (state,) = record.rows(db, "SELECT * FROM channels WHERE channel = ?", [channel.key])
        owed = column(
            db, "SELECT value FROM alerts WHERE alert > ? ORDER BY alert", [state["sent"]]
        )
    if time.time() < state["retry"]:
        return False
    sent, failures = state["sent"], state["failures"]
    for alert in map(json.loads, owed):
        # This write comes first, so that a full disk holds an alert back rather than repeating it.
        pause = min(_FIRST_PAUSE * 2 ** min(failures, 10), _LONGEST_PAUSE)
        _note(folder, channel, sent, failures + 1, time.time() + pause)
        if not _sent(channel, alert):
            log.warning(
                f"Alert {alert['id']} did not reach {channel.name}. It will be tried again."
            )
            return False
        _note(folder, channel, sent := alert["id"], failures := 0, 0)
        log.info(f"Sent alert {sent} to {channel.name}")
    return True


def _sent(channel: Channel, alert: Alert) -> bool:
    for pause in range(_TRIES):
        time.sleep(pause)
        if channel.send(alert):
            return True
    return False


def _note(folder: Path, channel: Channel, sent: int, failures: int, retry: float) -> None:
    with record.opened(folder) as db:
        db.execute(
            "REPLACE INTO channels VALUES (?, ?, ?, ?)", (channel.key, sent, failures, retry)
        )
