"""The `.hdr` file of a bin, in any of its three layouts, and the position that it gives."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import polars as pl

from taxasieve.formats.instruments.samples import position
from taxasieve.formats.tables.dates import parse_time

_NUMBER = r"([-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)"
# A receiver that has lost its signal repeats its last fix, while the ship goes on.
_MOST_MINUTES = 10
_HEADER_BYTES = 2**16


@dataclass(frozen=True)
class Header:
    """What a header states. Times are in seconds, and a number that it lacks is NaN."""

    run_time: float = math.nan
    inhibit_time: float = math.nan
    images: float = math.nan
    beads: bool = False
    # How many times faster than usual the water flowed. NaN for a fast run that does not say.
    speed: float = 1.0
    syringe_ml: float = math.nan
    triggers: float = math.nan
    # The last GPS fix, and its time as written. `gps` is whether a receiver was meant to be read.
    latitude: float = math.nan
    longitude: float = math.nan
    fixed: str = ""
    gps: bool = False


def parse_header(text: str) -> Header:
    """Read `key: value` lines, or the 2010 layout's `run time = 1200 s  inhibit time = 30 s`."""
    text = text.lower()
    pairs = (line.partition(":") for line in text.splitlines())
    values = {key.strip(): value.strip() for key, _, value in pairs}

    def number(key: str, spelled_out: str) -> float:
        found = re.fullmatch(_NUMBER, values.get(key, "")) or re.search(
            rf"{spelled_out} ?= {{0,9}}{_NUMBER}", text
        )
        return float(found[1]) if found else math.nan

    def switched_on(key: str) -> bool:
        return values.get(key) in ("true", "1")

    kind = values.get("sampletype", "") + values.get("runtype", "")
    return Header(
        run_time=number("runtime", "run time"),
        inhibit_time=number("inhibittime", "inhibit time"),
        images=number("roicount", "roi count"),
        beads="bead" in kind or switched_on("runbeads"),
        speed=number("runfastfactor", "run fast factor") if switched_on("runsamplefast") else 1.0,
        syringe_ml=number(
            "syringesize" if "syringesize" in values else "syringesamplevolume", "syringe size"
        ),
        triggers=number("triggercount", "trigger count"),
        latitude=number("gpslatitude", "gps latitude"),
        longitude=number("gpslongitude", "gps longitude"),
        fixed=values.get("gpstimefromfix", ""),
        gps=switched_on("gpsfeed") and "gpslatitude" in values,
    )


def position_of(header: Header, start: datetime | None) -> tuple[dict[str, float], str | None]:
    """`latitude` and `longitude` if the GPS fix is sound for a bin's `start`; or else a note."""
    latitude, longitude = header.latitude, header.longitude
    if not _has_fix(header):
        return {}, None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return {}, "the header's GPS position is not understood, and is not used"
    if note := pl.select(position(pl.lit(latitude), pl.lit(longitude))["position_note"]).item():
        return {}, note
    if header.fixed:
        if (fixed := _fix_time(header.fixed)) is None or start is None:
            return {}, "the time of the GPS fix is not understood, so its position is not used"
        if (gap := abs(fixed - start) / timedelta(minutes=1)) > _MOST_MINUTES:
            note = f"the GPS fix is {gap:,.0f} minutes from the bin, so its position is not used"
            return {}, note
    return {"latitude": latitude, "longitude": longitude}, None


@lru_cache(maxsize=2**17)
def states_position(path: str, stamp: str) -> bool:
    """Whether a header gives its bin a position, or a note on one.

    This is part of a bin's stamp, so that stored results which lack the position are redone. It
    runs for every bin at each listing, so it is cached and parses the GPS lines alone.
    """
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if b"gpslatitude" in (text := file.read(_HEADER_BYTES).lower()):
            lines = b"\n".join(re.findall(rb"gps.*", text))
            return _has_fix(parse_header(lines.decode("latin-1")))
    return False


def _has_fix(header: Header) -> bool:
    """Whether a position is meant. Without a receiver, the lines may be blank or zeros."""
    blank = math.isnan(header.latitude) or header.latitude == header.longitude == 0
    return header.gps or not blank


def _fix_time(text: str) -> datetime | None:
    """Usually `May/22/2022 00:04:30.000`, in UTC."""
    with suppress(ValueError):
        whole = text.removesuffix("utc").partition(".")[0].strip()
        return datetime.strptime(whole, "%b/%d/%Y %H:%M:%S").replace(tzinfo=UTC)
    return parse_time(text.upper(), day_first=False)
