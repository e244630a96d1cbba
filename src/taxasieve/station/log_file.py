"""A station's log: what the terminal shows, with the time, in files of bounded size."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from taxasieve.core.errors import log
from taxasieve.station.record import FOLDER

_REPEAT_SECONDS = 3600


class _File(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by whatever fails next."""


class _OnceAnHour(logging.Filter):
    """Each look at the input would repeat the same warnings."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() - self._since > _REPEAT_SECONDS:
            self._said, self._since = set(), time.monotonic()
        if record.levelno < logging.WARNING:
            return True
        new = (message := record.getMessage()) not in self._said
        self._said.add(message)
        return new


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    (folder / FOLDER).mkdir(exist_ok=True)
    file = _File(folder / FOLDER / "watch.log", maxBytes=5 * 2**20, backupCount=5, encoding="utf-8")
    file.setFormatter(
        lines := logging.Formatter("%(asctime)sZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
    )
    lines.converter = time.gmtime
    level, once = log.level, _OnceAnHour()
    log.addHandler(file)
    log.addFilter(once)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeFilter(once)
        log.removeHandler(file)
        with suppress(OSError):
            file.close()
