"""Leaves to earlier models the images that they have counted, wherever those lie by now."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.core.files import digest
from taxasieve.formats.naming import samples_of
from taxasieve.formats.pixels import Loaded, load_identified
from taxasieve.prediction.jobs.job import part_name
from taxasieve.station import record
from taxasieve.station.predecessors import predecessors
from taxasieve.store.items import Dataset, Unit
from taxasieve.store.record import group_of
from taxasieve.store.results import ResultsFolder


def remainder(unit: Unit) -> Unit:
    """The unit under the stamp that its part has if some of its images are left out."""
    return replace(unit, stamp=digest(unit.stamp, "remainder"))


class Inheritance:
    """What the predecessors of the station in a folder have done."""

    def __init__(self, folder: Path) -> None:
        with record.opened(folder, write=False) as db:
            self._groups = set(record.fact(db, "skipped") or ())
        self._earlier = [each.named(each.manifest.parts) for each in predecessors(folder)]
        self._parts = {part.name for results in self._earlier for part in results.parts}
        self._at_hand = set(map(group_of, self._parts))

    def covers(self, part: str, unit: Unit) -> bool:
        """Whether they have counted a whole unit. A bin's name tells, but a folder may grow."""
        if (group := group_of(part)) not in self._groups:
            return False
        return unit.size is None or part in self._parts or group not in self._at_hand

    def left_of(self, units: Sequence[Unit], done: Collection[str]) -> list[Unit]:
        """The units as `watch` would do them, given the names of the parts that are `done`."""
        left = []
        for unit in units:
            if (name := part_name(unit)) in done:
                left.append(unit)
            elif self.covers(name, unit):
                continue
            elif self._earlier and unit.size is not None and (rest := self.rest_of(unit.read())):
                left.append(replace(remainder(unit), read=partial(Dataset, **vars(rest))))
            else:
                left.append(unit)
        return left

    def rest_of(self, dataset: Dataset) -> Dataset | None:
        """The dataset without the images that they have counted; None if it is unchanged.

        Two models cannot share a sample, so what is added to one of theirs becomes another.
        """
        if not self._earlier or "ifcb" in dataset.items["reader"]:
            return None
        hashes, unhashed, theirs = self._stored
        images = load_identified(items := dataset.items, grey=True)
        found = [each.pixel_hash if isinstance(each, Loaded) else None for each in images]
        known = pl.Series(found, dtype=pl.UInt64).is_in(hashes.implode()).fill_null(False)
        known |= items["id"].is_in(unhashed.implode())
        changed = {*items["sample"].filter(known), *theirs.intersection(dataset.samples["sample"])}
        if not changed:
            return None
        if known.any():
            log.info(
                f"An earlier model has counted {known.sum():,} image(s) of "
                f"{listing(items['sample'].filter(known).unique(maintain_order=True), 3)}. They "
                "stay in the samples that they had then."
            )
        items = items.filter(~pl.col("id").is_in(items["id"].filter(known).implode()))
        names = {name: f"{name} (continued)" for name in theirs.intersection(items["sample"])}
        for name in names:
            while names[name] in theirs:
                names[name] += " (continued)"
        if names:
            log.warning(
                f"An earlier model has counted {listing(names, 3)}. The images that were added "
                f"since count as {listing(names.values(), 3)}."
            )
        items = items.with_columns(pl.col("sample").replace(names))
        same = dataset.samples.filter(~pl.col("sample").is_in(changed))
        samples = pl.concat([same, samples_of(items).join(same, "sample", "anti")])
        return Dataset(items, samples, dataset.problems, unfinished=dataset.unfinished)

    @cached_property
    def _stored(self) -> tuple[pl.Series, pl.Series, set[str]]:
        """Their images' hashes, the ids of those that have none, and their samples; bins aside."""
        rows = pl.concat(map(ResultsFolder.scan, self._earlier)).filter(pl.col("reader") != "ifcb")
        return (
            rows.select("pixel_hash").drop_nulls().collect().to_series(),
            rows.filter(pl.col("pixel_hash").is_null()).select("id").collect().to_series(),
            set(rows.select("sample").unique().collect().to_series()),
        )
