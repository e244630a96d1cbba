"""The `.hdr` file of a bin, in any of its three layouts."""

import math
import re
from dataclasses import dataclass

_NUMBER = r"([-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)"


@dataclass(frozen=True)
class Header:
    """Times are in seconds, and NaN where the header has none, as in the oldest layout."""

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
