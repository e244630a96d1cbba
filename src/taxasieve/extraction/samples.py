"""The samples of an extraction: their volumes, and notes on what their counts lack."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.imaging.extracting.kinds import FLOW
from taxasieve.store.items import SAMPLE_SCHEMA
from taxasieve.store.particles.folder import Stated
from taxasieve.store.record import EMPTY_FRAMES


def describe_samples(frames: pl.DataFrame, stated: Mapping[str, Stated]) -> list[dict[str, Any]]:
    """`frames` also has `sample`, `particles`, `clumps`, and a `folder` if that is `stated`.

    A sample of which no frame could be searched is left out, since it is no zero.
    """
    frames = frames.with_columns(pl.col("time").dt.epoch("us"))
    return [
        _sample(str(name), own, stated)
        for (name,), own in frames.group_by("sample", maintain_order=True)
        if own["searched"].sum()
    ]


def _sample(name: str, frames: pl.DataFrame, stated: Mapping[str, Stated]) -> dict[str, Any]:
    sample, notes, volumes = dict.fromkeys(SAMPLE_SCHEMA), list[str](), []
    for (folder,), own in frames.group_by("folder", maintain_order=True):
        said = stated.get(folder)
        sample |= {n: fact for n, fact in (said.facts if said else {}).items() if fact is not None}
        volumes.append(_volume(said, int(own["searched"].sum()), notes) if said else None)
    if all(volumes):
        sample["volume_ml"] = sum(filter(None, volumes))
    else:
        sample["volume_ml"] = sample["volume_source"] = None
        if len(failed := frames.drop_nulls("error")["name"]):
            notes.append(f"its counts lack what could not be read of {listing(failed, 3)}")
    # A whole flow without a particle is more likely a clog or a dead lamp than an absence.
    if not (frames["particles"].sum() or frames["error"].count() or FLOW.name in frames["kind"]):
        notes.append(EMPTY_FRAMES)
    if clumps := frames["clumps"].sum():
        notes.append(f"{clumps:,} particle(s) may be clumps of several, and count as one each")
    # A time that the user's pattern gives comes before the instrument's.
    time = frames["time"].min() or sample["time"]
    return sample | {"sample": name, "time": time, "note": "; ".join(dict.fromkeys(notes)) or None}


def _volume(stated: Stated, searched: int, notes: list[str]) -> float | None:
    """The share of an acquisition's volume that so many of its frames show."""
    volume, taken = stated.facts.get("volume_ml"), stated.taken
    notes += stated.notes
    if volume is None:
        return None
    if not taken or searched > taken:
        why = f"only {taken:,} were taken" if taken else "it is not stated how many were taken"
        notes.append(f"the volume is not used, as there are {searched:,} frames and {why}")
        return None
    if searched < taken:
        notes.append(f"the volume is that of {searched:,} of the {taken:,} frames that were taken")
    return float(volume * searched / taken)
