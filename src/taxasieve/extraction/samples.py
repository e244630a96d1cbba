"""The samples of an extraction: their volumes, and notes on what their counts lack."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.extraction.units import Unit
from taxasieve.formats.frames.acquisitions import Acquisition
from taxasieve.store.items import SAMPLE_SCHEMA


def describe_samples(units: Sequence[Unit], frames: pl.DataFrame) -> list[dict[str, Any]]:
    """`frames` has a row for each file of the units. What could not be read is no zero.

    A sample of which no frame could be searched is left out.
    """
    stated: dict[str, list[Acquisition | None]] = defaultdict(list)
    for unit in units:
        stated[unit.sample] += [unit.acquisition] * len(unit.files)
    return [
        _sample(str(name), own, stated[str(name)])
        for (name,), own in frames.group_by("sample", maintain_order=True)
        if own["searched"].sum()
    ]


def _sample(name: str, frames: pl.DataFrame, stated: list[Acquisition | None]) -> dict[str, Any]:
    sample, notes = dict.fromkeys(SAMPLE_SCHEMA), list[str]()
    searched: dict[int, int] = defaultdict(int)
    for acquisition, count in zip(stated, frames["searched"], strict=True):
        searched[id(acquisition)] += count
    volumes = []
    for each in {id(each): each for each in stated}.values():
        sample |= {
            fact: value for fact, value in (each.facts if each else {}).items() if value is not None
        }
        volumes.append(each and _volume(each, searched[id(each)], notes))
    sample["volume_ml"] = sum(filter(None, volumes)) if all(volumes) else None
    if sample["volume_ml"] is None:
        sample["volume_source"] = None
    if len(failed := frames.drop_nulls("error")["name"]) and sample["volume_ml"] is None:
        notes.append(f"its counts lack what could not be read of {listing(failed, 3)}")
    if clumps := frames["clumps"].sum():
        notes.append(
            f"{clumps:,} of its particles may be clumps of several, and each counts as one"
        )
    # A time that the user's pattern gives comes before the instrument's.
    time = frames["time"].min() or sample["time"]
    return sample | {
        "sample": name,
        "time": time and pl.Series([time]).dt.epoch("us")[0],
        "note": "; ".join(dict.fromkeys(notes)) or None,
    }


def _volume(acquisition: Acquisition, searched: int, notes: list[str]) -> float | None:
    """The share of the acquisition's volume that these frames show."""
    volume, taken = acquisition.facts.get("volume_ml"), acquisition.taken
    notes += acquisition.notes
    if volume is None:
        return None
    if not taken or searched > taken:
        why = f"only {taken:,} were taken" if taken else "it is not stated how many were taken"
        notes.append(f"the volume is not used, as there are {searched:,} frames and {why}")
        return None
    if searched < taken:
        notes.append(f"the volume is that of {searched:,} of the {taken:,} frames that were taken")
    return float(volume * searched / taken)
