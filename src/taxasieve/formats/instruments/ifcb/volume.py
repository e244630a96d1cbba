"""The volume that a bin analysed: its flow, usually 0.25 mL a minute, while it was ready."""

import math

import numpy as np
import polars as pl

from taxasieve.formats.instruments.ifcb.header import Header
from taxasieve.formats.instruments.ifcb.names import is_old_style

_ML_PER_SECOND = 0.25 / 60
# A run lasts a little longer than its syringe, which usually holds 5 mL. Far more means a broken
# clock. The second bound serves where the header does not give the syringe.
_MOST_SYRINGES, MOST_ML = 1.15, 10.0
_SOURCES = {
    (True, True): "header",
    (False, False): "adc",
    (True, False): "run time from header, inhibit time from adc",
    (False, True): "run time from adc, inhibit time from header",
}


def analysed_volume(name: str, adc: pl.DataFrame, header: Header) -> tuple[float, str] | None:
    """The volume in mL and its source, from the sound lines of `parse_adc`; None if unknown."""
    if is_old_style(name):
        seconds, source = _old_look_time(name, adc), "adc"
    else:
        from_adc = _adc_times(adc.drop_nulls(["clock", "run", "inhibit"]))
        run, run_kept = _two_percent_rule(header.run_time, from_adc[0])
        inhibit, inhibit_kept = _two_percent_rule(header.inhibit_time, from_adc[1])
        seconds, source = run - inhibit, _SOURCES[run_kept, inhibit_kept]
    volume = float(seconds) * _ML_PER_SECOND * header.speed
    most = _MOST_SYRINGES * header.syringe_ml if header.syringe_ml > 0 else MOST_ML
    source += f", at {header.speed:g} times the usual flow" if header.speed != 1 else ""
    return (volume, source) if 0 < volume <= most else None


def early_end(adc: pl.DataFrame, header: Header) -> float | None:
    """The second at which a new bin's sound lines end, if its header shows that lines are lost.

    In clear water the last trigger can be long before the end, so the time alone proves nothing.
    """
    last = adc.tail(1).fill_null(math.nan).to_dicts() or [dict.fromkeys(adc.columns, 0)]
    clock, inhibit, trigger = (last[0][name] for name in ("clock", "inhibit", "trigger"))
    gap = header.run_time - clock
    signs = (
        adc.height and gap > 12 * clock / adc.height,
        adc.height > 1 and gap > clock,
        header.inhibit_time > 1.2 * inhibit + 0.5 and (inhibit > 0 or not adc.height),
        header.triggers > trigger + 2,
    )
    return clock if gap > 0.02 * header.run_time and any(signs) else None


def _two_percent_rule(in_header: float, in_adc: float) -> tuple[float, bool]:
    """The header's time and True, unless it is more than 2% off the ADC's."""
    if math.isnan(in_adc) or 0.98 * in_adc <= in_header <= 1.02 * in_adc:
        return in_header, True
    return in_adc, False


def _old_look_time(name: str, adc: pl.DataFrame) -> float:
    """Seconds from the start to the last frame, less the dead time after each trigger."""
    triggers = adc.drop_nulls(["opened", "grabbed"]).unique(
        "trigger", keep="first", maintain_order=True
    )
    if triggers.is_empty():
        return math.nan
    clocks = triggers.select("opened", "grabbed").to_numpy()
    opened, grabbed = np.where(clocks < 0, clocks + 86_400, clocks).T  # The run crossed midnight.
    # Instrument 5 has processed a frame faster since 1 June 2015, day 152.
    shortest = 0.050 if name.startswith("IFCB5_") and name >= "IFCB5_2015_152" else 0.073
    return grabbed[-1] - np.maximum(opened[1:] - grabbed[:-1], shortest).sum() - shortest


def _adc_times(adc: pl.DataFrame) -> tuple[float, float]:
    """Run time and inhibit time from the ADC's running totals, repairing glitches in them."""
    clock, run, inhibit = adc.select("clock", "run", "inhibit").to_numpy().T
    if len(clock) < 2 or not inhibit.any():
        return math.nan, math.nan
    steps = np.diff(inhibit)
    good = np.r_[True, (inhibit[1:] > 0) & (steps > -0.1) & (steps < 5)]
    if good.sum() < 2:
        return math.nan, math.nan
    values, frequencies = np.unique(np.diff(inhibit[good]).round(4), return_counts=True)
    usual_step = values[frequencies.argmax()]
    run_offset = inhibit_offset = 0.0
    if run[1] - clock[1] > 10:  # The totals were not reset when the run began.
        run_offset, inhibit_offset = run[1] - clock[1], inhibit[1] + 2 * usual_step
    by_clock = clock[-1] + np.median(run[:50] - clock[:50])
    end = by_clock if abs(run[-1] - by_clock) > 0.2 else run[-1]
    inhibited = inhibit[good][-1] + usual_step * np.count_nonzero(~good)
    return end - run_offset, inhibited - inhibit_offset
