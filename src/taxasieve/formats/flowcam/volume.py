"""What a run's summary and its `.ctx` file say of the fluid that was imaged."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taxasieve.data.errors import TaxasieveError
from taxasieve.formats.reader import read_file
from taxasieve.formats.text import decoded

_MILLILITRES = {"": 1.0, "ml": 1.0, "l": 1e3, "ul": 1e-3, "\u00b5l": 1e-3, "\u03bcl": 1e-3}
_AMOUNT = re.compile(r"(\d{1,12}(?:[.,]\d*)?)\s*(\S*)")


class Fluid(NamedTuple):
    """`particles` is how many the instrument counted. `dilution` is set where one was entered."""

    volume_ml: float | None
    source: str | None
    particles: int | None
    dilution: float | None


def read_fluid(summary: Path, context: Path) -> Fluid:
    """The volumes aspirated and processed are larger than the one imaged, and are never used."""
    stated, settings = _pairs(summary, ":"), _pairs(context, "=")

    def setting(name: str, otherwise: float = math.nan) -> float:
        return _amount(settings[name]) if name in settings else otherwise

    width = setting("acceptableright") - setting("acceptableleft") + 1
    height = setting("acceptablebottom") - setting("acceptabletop") + 1
    pixel = setting("calibrationconstant", setting("calibconstant"))
    frame = width * height * pixel**2 * setting("flowcelldepth") / 1e12
    volumes = {
        "run summary": _amount(stated.get("fluid volume imaged", "")),
        "ctx file": setting("fluidvolumeimaged_ml"),
        "ctx file, from its frames": frame * setting("rawimagetotal") * setting("volumecf", 1),
    }
    source = next((name for name, volume in volumes.items() if volume > 0), None)
    count = re.sub(r"[\s,.]", "", stated.get("particle count", ""))
    diluted = setting("usedilutioncalculation") == 1 and setting("sampledilution", 1) != 1
    return Fluid(
        volumes[source] if source else None,
        source,
        int(count) if count.isdecimal() and len(count) < 12 else None,
        setting("sampledilution") if diluted else None,
    )


def _pairs(path: Path, mark: str) -> dict[str, str]:
    with suppress(OSError, TaxasieveError):
        lines = (line.partition(mark) for line in decoded(read_file(path, 2**22)).split("\n"))
        return {key.strip().lower(): value.strip() for key, _, value in lines}
    return {}


def _amount(text: str) -> float:
    """A number, in mL if it has a unit. NaN if it is not understood."""
    found = _AMOUNT.fullmatch(text.lower())
    if not found or found[2] not in _MILLILITRES:
        return math.nan
    return float(found[1].replace(",", ".")) * _MILLILITRES[found[2]]
