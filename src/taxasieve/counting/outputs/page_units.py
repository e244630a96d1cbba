"""The units in which the pages show volumes and concentrations, so that their figures are short."""

from collections.abc import Iterable
from typing import NamedTuple

from taxasieve.counting.outputs.tables import number


class VolumeUnit(NamedTuple):
    name: str
    millilitres: float
    # The column of the counts that has individuals in this much water.
    column: str


_UNITS = (
    VolumeUnit("m\u00b3", 1e6, "per_m3"),
    VolumeUnit("litres", 1e3, "per_l"),
    VolumeUnit("mL", 1.0, "per_ml"),
)
MILLILITRES = {each.column: each.millilitres for each in _UNITS}


def fitting_unit(millilitres: float | None) -> VolumeUnit:
    """The largest that this volume fills. A net's counts per mL would be all zeros."""
    return next((each for each in _UNITS if (millilitres or 0) >= each.millilitres), _UNITS[-1])


def common_unit(alert_columns: Iterable[str], usual_ml: float | None) -> VolumeUnit:
    """For taxa without a level: the volume that the levels share, or else one that fits."""
    used = {name.removeprefix("cells_") for name in alert_columns}
    shared = [each for each in _UNITS if each.column in used]
    return shared[0] if len(shared) == 1 else fitting_unit(usual_ml)


def volume_text(millilitres: float) -> str:
    unit = fitting_unit(millilitres)
    figure = number(millilitres / unit.millilitres)
    return f"{figure} {unit.name.removesuffix('s') if figure == '1' else unit.name}"
