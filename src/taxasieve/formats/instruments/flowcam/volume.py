"""What a run's summary and its `.ctx` file say of the fluid that was imaged."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.reader import read_file
from taxasieve.formats.text import decoded

_MILLILITRES = {"": 1.0, "ml": 1.0, "l": 1e3, "ul": 1e-3, "\u00b5l": 1e-3, "\u03bcl": 1e-3}
_AMOUNT = re.compile(r"(\d{1,12}(?:[.,]\d*)?)\s*(\S*)")
_DILUTION = re.compile(r"(sample )?dilution( ratio| factor)?")
_PER_ML = re.compile(r"particles ?(/|per) ?ml")
_SIDES = ("left", "top", "right", "bottom")


class Fluid(NamedTuple):
    """A run's volume, the `particles` that the instrument counted, and the summary's lines.

    A diluted sample's volume is that of the undiluted water. `dilution` is then a clause on what
    was done, or on why there is no volume.
    """

    volume_ml: float | None
    source: str | None
    particles: int | None
    dilution: str | None
    stated: dict[str, str]

    def facts(self, whole: bool) -> dict[str, Any]:
        """The run's columns as a sample. The volume holds only for the `whole` of its particles."""
        volume = {"volume_ml": self.volume_ml, "volume_source": self.source} if whole else {}
        return {"instrument": "flowcam", **volume}


class Camera(NamedTuple):
    """A pixel's side, how many frames were taken, and the box in them that the volume is of."""

    pixel_um: float | None
    frames: int | None
    region: tuple[int, int, int, int] | None


def read_fluid(summary: Path, context: Path) -> Fluid:
    """Read the volume that was imaged, and never the larger ones aspirated and processed."""
    # An exported summary has the separator of a CSV file, where the run's own has a colon.
    stated, settings = _pairs(summary, "[:,;\t]"), _pairs(context, "=")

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
    particles = int(count) if count.isdecimal() and len(count) < 12 else None
    if source is None:
        return Fluid(None, None, particles, None, stated)
    ratios = [_amount(value) for key, value in stated.items() if _DILUTION.fullmatch(key)]
    if setting("usedilutioncalculation") == 1:
        ratios = [setting("sampledilution", 1)]
    ratio = next((each for each in ratios if each not in (0, 1)), None)
    per_ml = next((value for key, value in stated.items() if _PER_ML.fullmatch(key)), "")
    # An export's concentration is that of the particles that were left after editing.
    shown = int(left) if (left := stated.get("count", "")[:11]).isdecimal() else particles
    volume, dilution = _undiluted(volumes[source], ratio, shown, per_ml)
    source += ", undiluted" * bool(dilution)
    return Fluid(volume, source if volume else None, particles, dilution, stated)


def read_camera(context: Path) -> Camera:
    settings = {name: _amount(text) for name, text in _pairs(context, "=").items()}
    sides = [settings.get(f"acceptable{side}", math.nan) for side in _SIDES]
    left, top, right, bottom = (int(each) if each >= 0 else 0 for each in sides)
    pixel = settings.get("calibrationconstant", settings.get("calibconstant", math.nan))
    frames = settings.get("rawimagetotal", math.nan)
    return Camera(
        pixel if pixel > 0 else None,
        int(frames) if frames > 0 else None,
        (left, top, right - left + 1, bottom - top + 1) if left < right and top < bottom else None,
    )


def _undiluted(
    imaged: float, ratio: float | None, particles: int | None, per_ml: str
) -> tuple[float | None, str | None]:
    """The mL of sampled water, and a clause on its dilution.

    Nothing says whether a ratio of 10 is for a thinner or a thicker sample, except the instrument's
    own concentration. That also gives away a dilution whose ratio was not exported.
    """
    readings = {_amount(per_ml), _amount(re.sub(r"[\s,.](?=\d{3}\b)", "", per_ml))}
    readings = {each for each in readings if each > 0}

    def fits(factor: float) -> bool:
        """Allowing for the rounding of the concentration and the volume."""
        expected = (particles or 0) / imaged / factor
        return any(
            abs(each - expected) <= 1 + expected * (0.02 + 1e-4 / imaged) for each in readings
        )

    ask = "so give the volume of undiluted water in a sample table"
    if ratio is None:
        if not (particles and readings) or fits(1):
            return imaged, None
        return None, f"its summary's {per_ml} particles a mL imply an unstated dilution, {ask}"
    if len(fitting := [each for each in (ratio, 1 / ratio) if particles and fits(each)]) == 1:
        return imaged * fitting[0], f"its dilution of {ratio:g} is applied, as in its summary"
    shown = "" if math.isnan(ratio) else f" of {ratio:g}"
    doubt = f"its dilution{shown} could mean a thinner or a thicker sample"
    return None, f"{doubt} ({imaged:g} mL were imaged), {ask}"


def _pairs(path: Path, mark: str) -> dict[str, str]:
    with suppress(OSError, TaxasieveError):
        lines = decoded(read_file(path, 2**22)).replace('"', "").split("\n")
        pairs = ([*re.split(mark, line.strip(), maxsplit=1), ""] for line in lines)
        return {key.strip().lower(): value.strip(" \t,;") for key, value, *_ in pairs}
    return {}


def _amount(text: str) -> float:
    """A number, in mL if it has a unit. NaN if it is not understood."""
    found = _AMOUNT.fullmatch(text.lower())
    if not found or found[2] not in _MILLILITRES:
        return math.nan
    return float(found[1].replace(",", ".")) * _MILLILITRES[found[2]]


def coverage(numbers: pl.Series, fluid: Fluid) -> tuple[list[str], bool]:
    """From particles' numbers: a clause if some lack, and whether they reach the run's end."""
    if fluid.particles in (None, len(numbers)):
        return [], True
    # Particles that someone deleted, such as bubbles, leave gaps all along it.
    last = numbers.cast(pl.Int64, strict=False).fill_null(0).to_numpy().max(initial=0)
    note = f"the list has {len(numbers):,} of the run's {fluid.particles:,} particles"
    return [note], bool(last >= 0.95 * (fluid.particles or 0))


def volume_notes(fluid: Fluid, whole: bool, unstated: str) -> list[str]:
    """A clause if the volume is not simply the one imaged. `unstated` says where it was sought."""
    if not whole:
        return ["it ends early, so the volume is not used"]
    if fluid.dilution:
        return [fluid.dilution]
    return [unstated] if fluid.volume_ml is None else []
