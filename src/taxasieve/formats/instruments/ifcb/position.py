"""Where a bin was taken, from the GPS fix in its header."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import polars as pl

from taxasieve.formats.instruments.ifcb.header import Header, parse_header
from taxasieve.formats.instruments.ifcb.names import is_old_style
from taxasieve.formats.instruments.positions import position
from taxasieve.formats.tables.dates import parse_time

# A receiver that has lost its signal repeats its last fix, while the ship goes on.
_MOST_MINUTES = 10
_HEADER_BYTES = 2**16


def position_of(name: str, header: Header) -> tuple[dict[str, float], str | None]:
    """`latitude` and `longitude` if the header has a sound fix; or else perhaps a note on why."""
    latitude, longitude = header.latitude, header.longitude
    if not _has_fix(header):
        return {}, None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return {}, "the header's GPS position is not understood, and is not used"
    if note := pl.select(position(pl.lit(latitude), pl.lit(longitude))["position_note"]).item():
        return {}, note
    if header.fixed:
        fixed, start = _fix_time(header.fixed), _start(name)
        if fixed is None or start is None:
            return {}, "the time of the GPS fix is not understood, so its position is not used"
        if (gap := abs(fixed - start) / timedelta(minutes=1)) > _MOST_MINUTES:
            return (
                {},
                f"the GPS fix is {gap:,.0f} minutes from the bin, so its position is not used",
            )
    return {"latitude": latitude, "longitude": longitude}, None


@lru_cache(maxsize=2**17)
def states_position(path: str, stamp: str) -> bool:
    """Whether a header gives its bin a position, or a note on one.

    A station lists all its bins again and again, so each header is looked at only once.
    """
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if b"gpslatitude" in (text := file.read(_HEADER_BYTES)).lower():
            return _has_fix(parse_header(text.decode("latin-1")))
    return False


def _has_fix(header: Header) -> bool:
    """An instrument without a receiver may still write the lines, blank or as zeros."""
    blank = math.isnan(header.latitude) or header.latitude == header.longitude == 0
    return header.gps or not blank


def _fix_time(text: str) -> datetime | None:
    """Usually `May/22/2022 00:04:30.000`, in UTC."""
    with suppress(ValueError):
        whole = text.removesuffix("utc").partition(".")[0].strip()
        return datetime.strptime(whole, "%b/%d/%Y %H:%M:%S").replace(tzinfo=UTC)
    return parse_time(text.upper(), day_first=False)


def _start(name: str) -> datetime | None:
    text, form = (
        (name[-15:], "%Y_%j_%H%M%S") if is_old_style(name) else (name[1:16], "%Y%m%dT%H%M%S")
    )
    with suppress(ValueError):
        return datetime.strptime(text, form).replace(tzinfo=UTC)
    return None
