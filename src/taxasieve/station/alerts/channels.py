"""The ways in which an alert can be sent: to one recipient through Apprise, or to a command."""

import copy
import json
import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import digest
from taxasieve.station.record import Alert

if TYPE_CHECKING:
    from apprise import NotifyBase

_COMMAND_SECONDS = 120
# Apprise waits 4 s, and then reports a failure although a slow service may have taken the alert.
_SERVICE_SECONDS = 30
# Apprise gives one answer for all of an address's recipients. Where its plugins list them:
_RECIPIENTS = {"NotifyEmail": "targets", "NotifyNtfy": "topics"}


class Channel(NamedTuple):
    """`send` returns why an alert did not arrive, or None. `name` holds no password."""

    key: str
    name: str
    send: Callable[[Alert], str | None]


def channels_of(addresses: Sequence[str], command: str | None) -> list[Channel]:
    found = [each for pair in enumerate(addresses, 1) for each in _notifiers(*pair)]
    if command is not None:
        found.append(Channel(digest(command), "the command", partial(_run, _words(command))))
    return list({channel.key: channel for channel in found}.values())


def _notifiers(number: int, address: str) -> Iterator[Channel]:
    from apprise import Apprise

    name = f"--notify address number {number}"
    if not (services := Apprise()).add(address):
        # The address is not repeated, as it may hold a password.
        raise TaxasieveError(
            f"{name} is not one that Apprise knows. They look like "
            "mailtos://user:password@example.org, ntfys://topic or jsons://host/path."
        )
    each = [single for service in services for single in _by_recipient(service)]
    for place, service in enumerate(each, 1):
        key = digest(service.url())
        for option, setting in (("cto", "socket_connect_timeout"), ("rto", "socket_read_timeout")):
            if f"{option}=" not in address:
                setattr(service, setting, max(getattr(service, setting), _SERVICE_SECONDS))
        own = name if len(each) == 1 else f"recipient {place} of {name}"
        yield Channel(key, own, partial(_notify, service))


def _by_recipient(service: "NotifyBase") -> Iterator["NotifyBase"]:
    listed = _RECIPIENTS.get(type(service).__name__, "")
    if not (recipients := getattr(service, listed, ())):
        yield service
    for recipient in recipients:
        setattr(single := copy.copy(service), listed, [recipient])
        yield single


def _notify(service: "NotifyBase", alert: Alert) -> str | None:
    from apprise import Apprise, LogCapture, NotifyFormat

    # What it logs below a warning can hold the address, with its password.
    with LogCapture(level=logging.WARNING, fmt="%(message)s") as logged:
        if Apprise(service).notify(alert["body"], alert["title"], body_format=NotifyFormat.TEXT):
            return None
        return " ".join(dict.fromkeys(logged.getvalue().splitlines())) or "Apprise gave no reason."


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


def _run(words: list[str], alert: Alert) -> str | None:
    """No shell is involved, and the alert is no part of the command line."""
    try:
        done = subprocess.run(
            words, input=json.dumps(alert) + "\n", text=True, timeout=_COMMAND_SECONDS
        )
    except OSError as error:
        return f"It could not be started: {error.strerror}."
    except subprocess.TimeoutExpired:
        return f"It took more than {_COMMAND_SECONDS} s."
    return f"It exited with {done.returncode}." if done.returncode else None
