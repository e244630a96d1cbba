"""The ways to write a date and a time of day that are understood."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

import polars as pl

# Nobody writes the month first with dots. 13-05-24 is left out, as its year could be at either end.
_CLEAR = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y")
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y")
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_TIME = re.compile(
    r"(?P<date>\d{8}|\w+(?:[-/ ]|\. ?)\w+(?:[-/ ]|[.,] ?)\d+)\.?"
    # 0.25 is a quarter of a day in a spreadsheet.
    r"(?:(?:T|,? )(?!0\.\d+$)(?P<hour>\d\d?)[:.H]?(?P<minute>\d\d)"
    r"(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?P<zone>(?:\+(?:0\d|1[0-4])|-(?:0\d|1[0-2]))(?::?\d\d)?)?)?"
)
# Without seconds or ISO's T, what follows a hyphen is more often the end of a span than a zone.
_SPAN = re.compile(r" \d\d?[:.H]?\d\d ?([AP]M ?)?-")


def parse_time(text: str, day_first: bool) -> datetime | None:
    """A date or time in UTC, or None if it is not one. Without a zone, it is taken as UTC."""
    text = " ".join(text.upper().split())
    if not (found := _TIME.fullmatch(text)) or _SPAN.search(text):
        return None
    day, hour = _date(found["date"], day_first), int(found["hour"] or 0)
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "PM")
    clock = f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}"
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(f"{day}T{clock}{found['zone'] or 'Z'}").astimezone(UTC)
    return None


def clear_time(text: str) -> datetime | None:
    """As `parse_time`, but None if the day and the month could be either way round."""
    readings = {parse_time(text, day_first) for day_first in (True, False)} - {None}
    return readings.pop() if len(readings) == 1 else None


def parse_column(texts: pl.Series, parse: Callable[[str], datetime | None]) -> pl.Series:
    """A column of text as UTC times. Each distinct cell is parsed once."""
    times = {text: parse(text) for text in texts.drop_nulls().unique()}
    return texts.replace_strict(times, default=None, return_dtype=pl.Datetime("us", "UTC"))


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool) -> date | None:
    for layout in (*_CLEAR, *_NAMED, *(_DAY_FIRST if day_first else _MONTH_FIRST)):
        with suppress(ValueError):
            day = datetime.strptime(text.replace(". ", "."), layout).date()
            # A year of two digits that would lie in the future is of some other century.
            latest = date.today().year if "%y" in layout else 2200
            return day if 1900 <= day.year <= latest else None
    return None
