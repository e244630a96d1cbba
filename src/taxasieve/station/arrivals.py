"""Classifies the bins and folders of an input as they become complete."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.files import digest
from taxasieve.data.items import Dataset, Unit
from taxasieve.data.locks import locked
from taxasieve.data.record import notes_of, read_part
from taxasieve.data.results import ResultsManifest
from taxasieve.formats.ifcb.bins import UNFINISHED
from taxasieve.formats.sources import list_units
from taxasieve.prediction.job import Job, group_of, part_name
from taxasieve.prediction.running import classifier
from taxasieve.station import record

# What looks unfinished is taken as it is once it has not changed for this many seconds.
PATIENCE = 3600
_AT_ONCE = 200


def _is_unfinished(problems: Collection[str]) -> bool:
    return any(UNFINISHED in problem for problem in problems)


class Arrivals:
    """`skipped` are the groups that an earlier model has done."""

    def __init__(self, job: Job, settle: float, threads: int, skipped: Collection[str]) -> None:
        self._job, self._settle, self._threads, self._skipped = job, settle, threads, skipped
        self._parts = job.folder / "parts"

    @cached_property
    def _classify(self) -> Callable[[Unit], tuple[str, int]]:
        model, how = self._job.model, self._job.measuring
        place = model.folder, model.fingerprint, self._parts
        return classifier(*place, "cpu", self._job.embed, how, self._threads)

    def take(self) -> int:
        """Classify what is ready. Return how many have changed too lately to be."""
        job, done = self._job, defaultdict(list)
        for name in ResultsManifest.load(job.folder).parts:
            done[group_of(name)].append(name)
        listed: dict[str, dict[str, Unit]] = defaultdict(dict)
        for unit in map(job.stamped, list_units([*map(Path, job.inputs)], job.options)):
            listed[group_of(name := part_name(unit))][name] = unit
        changed = {
            group: units
            for group, units in listed.items()
            if units.keys() != {*done[group]} and group not in self._skipped
        }
        ages = self._ages({group: digest(*units) for group, units in changed.items()})
        ready = (group for group in changed if ages[group] >= self._settle)
        while some := list(islice(ready, _AT_ONCE)):
            with locked(job.folder, job.lock, wait=True):
                whole = [g for g in some if self._done(changed[g], done[g], ages[g] >= PATIENCE)]
                if whole:
                    job.add([name for group in whole for name in changed[group]])
        return sum(age < self._settle for age in ages.values())

    def _ages(self, stamps: dict[str, str]) -> dict[str, float]:
        """How long each has been seen unchanged. A share's own clock is not relied on."""
        now = time.time()
        with record.opened(self._job.folder) as db:
            known = {name: rest for name, *rest in db.execute("SELECT * FROM waiting")}
            new = [
                (name, stamp, now)
                for name, stamp in stamps.items()
                if known.get(name, [""])[0] != stamp
            ]
            db.execute(
                f"DELETE FROM waiting WHERE name {record.ANY}", record.many(known - stamps.keys())
            )
            db.executemany("REPLACE INTO waiting VALUES (?, ?, ?)", new)
        return {name: now - known.get(name, ("", now))[1] for name in stamps} | {
            name: 0 for name, *_ in new
        }

    def _done(self, units: dict[str, Unit], earlier: list[str], overdue: bool) -> bool:
        """Write a group's parts, unless it is unfinished or went away while it was being read."""
        for name, unit in units.items():
            if name in earlier:
                continue
            if not (path := self._parts / name).exists():
                try:
                    dataset = unit.read()
                except TaxasieveError as error:
                    log.warning(f"{unit.group} is passed over for now: {error}")
                    return False
                if _is_unfinished(dataset.problems) and (not overdue or self._was_whole(earlier)):
                    return False
                self._classify(replace(unit, read=partial(Dataset, **vars(dataset))))
            notes = notes_of(path)
            if not overdue and (notes["retry"] or self._lost_files(path)):
                path.unlink()
                return False
            log.info(f"Classified {unit.group}")
            for problem in notes["problems"]:
                log.warning(problem)
        return True

    def _was_whole(self, earlier: list[str]) -> bool:
        """A bin that is being moved to an archive must not lose its results."""
        problems = (notes_of(self._parts / name)["problems"] for name in earlier)
        return any(not _is_unfinished(each) for each in problems)

    def _lost_files(self, part: Path) -> bool:
        rows = read_part(part, 1, ["path", "error"]).drop_nulls("error")
        return not all(map(os.path.exists, rows["path"].unique()))
