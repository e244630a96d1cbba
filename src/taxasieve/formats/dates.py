"""Dates and times as people type them, and as spreadsheets save them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_REST = r"(?!\d)(?:,? +|T|,|$)(.*)"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)" + _REST)
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d{1,2})[/.-](\d{1,2})" + _REST)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)[ T_]?(.*)")
_MONTH_NAME = re.compile(
    r"(?:[a-z]{3,9}day,? |[a-z]{3}, )?"
    r"(?:(\d{1,2})(?:\.|st|nd|rd|th)?[ /-]?([a-z]{3})[a-z]*"
    r"|([a-z]{3})[a-z]*\.? (\d{1,2})(?:st|nd|rd|th)?)"
    r"[ ,./-]*(\d{4}|(?<=[ ,./-])\d\d)" + _REST,
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.H]?(\d\d)(?:[:.]?(\d\d)([.,]\d+)?)?|H)? ?([AP]M)?"
    r" ?(?:UTC|GMT|Z)? ?([+-]\d\d:?(?:\d\d)?)?"
)
# Excel counts days from here. As dates, these numbers lie between 1954 and 2064.
_DAY_ZERO, _SERIAL = datetime(1899, 12, 30, tzinfo=UTC), re.compile(r"[2-5]\d{4}([.,]\d+)?")
# A cell with only a time lies on Excel's first day, and one with only a date at midnight.
NO_DATE, NO_CLOCK = r"^1899-12-3[01][ T]", r"[ T]00:00(:00(\.0+)?)?$"


def parse_time(text: str, day_first: bool) -> datetime | None:
    """In UTC, which a time without a zone is taken to be. None if it is no time."""
    text = " ".join(text.split())
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(_as_iso(text, day_first))
        if time.year > 1899:
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def from_serial(text: str, day_first: bool = True) -> datetime | None:
    """From a number of days, which is what Excel shows of a date that has lost its format."""
    if not _SERIAL.fullmatch(text):
        return None
    return _DAY_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))


def _as_iso(text: str, day_first: bool) -> str:
    if found := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        year, month, day, clock = found.groups()
    elif found := _DAY_AND_MONTH.fullmatch(text):
        day, mark, month, year, clock = found.groups()
        if mark == "-" and len(year) == 2:
            raise ValueError("the year could be first or last")
        # Nobody writes the month first with dots.
        if not day_first and mark != ".":
            day, month = month, day
    elif found := _MONTH_NAME.fullmatch(text):
        day, year, clock = found[1] or found[4], found[5], found[6]
        month = str(_MONTHS.index((found[2] or found[3]).lower()) + 1)
    else:
        raise ValueError("no date")
    if len(year) == 2:
        year = str(datetime.strptime(year, "%y").year)
    return f"{year}-{month:0>2}-{day:0>2}T{_as_clock(clock, iso=f'T{clock}' in text)}"


def _as_clock(clock: str, iso: bool) -> str:
    if not (found := _CLOCK.fullmatch(clock.upper() or "0")):
        raise ValueError("no time of day")
    hour, minute, second, fraction, half, zone = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "PM") if half and int(hour) <= 12 else int(hour)
    if zone.startswith("-"):
        behind = zone[1:3], zone[3:].lstrip(":")
        later = behind > (f"{hours:02}", minute) and not (iso or second)
        if later or behind > ("12", "00"):
            raise ValueError("a span such as 13:00-14:00, and no zone")
    return f"{hours:02}:{minute or '00'}:{second or '00'}{fraction}{zone}"
