"""Classifies the bins and folders of an input as they become complete."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import digest
from taxasieve.core.locks import locked
from taxasieve.formats.images.folders import is_empty_folder
from taxasieve.prediction.doubts import copies_in
from taxasieve.prediction.jobs.job import Job, part_name
from taxasieve.prediction.jobs.listing import units_of
from taxasieve.prediction.jobs.running import classifier
from taxasieve.station import record
from taxasieve.station.inheritance import Inheritance, remainder
from taxasieve.store.items import Dataset, Unit
from taxasieve.store.record import group_of, notes_of, read_part
from taxasieve.store.results import ResultsFolder, ResultsManifest

# What looks unfinished is taken as it is once it has not changed for this many seconds.
PATIENCE = 3600
# After this many seconds, people are told that it waits.
_HELD = 300
_AT_ONCE = 200


class Arrivals:
    """Watches a job's inputs. Create it after `take_over`, to skip what earlier models counted."""

    def __init__(self, job: Job, settle: float, threads: int) -> None:
        self._job, self._settle, self._threads = job, settle, threads
        self._inherited = Inheritance(job.folder)
        self._parts = job.folder / "parts"
        # The bins and folders that the last look left waiting, though they have stopped changing.
        self.held: list[str] = []

    @cached_property
    def _classify(self) -> Callable[[Unit], tuple[str, int]]:
        model, how = self._job.model, self._job.measuring
        place = model.folder, model.fingerprint, self._parts
        return classifier(*place, "cpu", self._job.embed, how, self._threads)

    def take(self) -> int:
        """Classify what is ready. Return how many bins or folders are still changing."""
        job, done = self._job, defaultdict(list)
        self.held = []
        manifest = ResultsManifest.load(job.folder)
        archived = set(manifest.archived)
        for name in manifest.parts:
            if name not in archived:
                done[group_of(name)].append(name)
        listed = self._listed(done)
        gone = done.keys() - listed.keys()
        changed = {
            group: units for group, units in listed.items() if units.keys() != {*done[group]}
        }
        ages = self._ages({group: digest(*units) for group, units in changed.items()})
        settled = (group for group in changed if ages[group] >= self._settle)
        ready = iter(sorted(settled, key=lambda group: _written(changed[group])))
        unsettled = sum(age < self._settle for age in ages.values())
        # A folder that has gone may be among those that have yet to settle, under another name.
        while (some := list(islice(ready, _AT_ONCE))) or (gone and not unsettled):
            with locked(job.folder, job.lock, wait=True):
                parts = {g: self._done(changed[g], done[g], ages[g] >= PATIENCE) for g in some}
                names = [name for each in parts.values() for name in each]
                if names or gone:
                    job.add(names, gone)
            gone = set()
            for group in (each for each in some if not parts[each] and ages[each] >= _HELD):
                self.held.append(name := next(iter(changed[group].values())).group)
                log.warning(f"{name} looks unfinished, so it is not counted for up to an hour.")
            if any(unit.size for group in some if parts[group] for unit in changed[group].values()):
                self._report_copies()
        return unsettled

    def _listed(self, done: Mapping[str, list[str]]) -> dict[str, dict[str, Unit]]:
        """Each group's units by the names of their parts, without those of an earlier model."""
        listed: dict[str, dict[str, Unit]] = defaultdict(dict)
        for unit in units_of(self._job):
            name = part_name(unit)
            own = done.get(group_of(name), ())
            if own and name not in own and part_name(remainder(unit)) in own:
                name = part_name(remainder(unit))
            if name in own or not self._inherited.covers(name, unit):
                listed[group_of(name)][name] = unit
        return listed

    def _report_copies(self) -> None:
        results = ResultsFolder.unlisted(self._job.folder)
        present = set(results.manifest.parts).difference(results.manifest.archived)
        for warning in copies_in(results.named(sorted(present))):
            log.warning(warning)

    def _ages(self, stamps: dict[str, str]) -> dict[str, float]:
        """Seconds for which each group has had its stamp. A network share's clock may be wrong."""
        now = time.time()
        with record.opened(self._job.folder) as db:
            db.execute(f"DELETE FROM waiting WHERE name NOT {record.ANY}", record.many(stamps))
            db.executemany(
                """INSERT INTO waiting VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE
                SET stamp = excluded.stamp, since = excluded.since WHERE stamp != excluded.stamp""",
                ((name, stamp, now) for name, stamp in stamps.items()),
            )
            return dict(db.execute("SELECT name, ? - since FROM waiting", [now]))

    def _done(self, units: dict[str, Unit], earlier: list[str], overdue: bool) -> list[str]:
        """Write a group's parts, and name them: none if it is unfinished or went away meanwhile."""
        names = []
        for name, unit in units.items():
            if name in earlier:
                names.append(name)
                continue
            if not (self._parts / name).exists():
                try:
                    dataset = unit.read()
                except TaxasieveError as error:
                    log.warning(f"{unit.group} is passed over for now: {error}")
                    return []
                if dataset.unfinished and not overdue:
                    return []
                if rest := self._inherited.rest_of(dataset):
                    unit, dataset = remainder(unit), rest
                name, _ = self._classify(replace(unit, read=partial(Dataset, **vars(dataset))))
            notes = notes_of(path := self._parts / name)
            if not overdue and (notes["retry"] or self._lost_files(path)):
                path.unlink()
                return []
            if notes["samples"] and not is_empty_folder(unit):
                log.info(f"Classified {unit.group}")
            for problem in notes["problems"]:
                log.warning(problem)
            names.append(name)
        return names

    def _lost_files(self, part: Path) -> bool:
        rows = read_part(part, 1, ["path", "error"]).drop_nulls("error")
        return not all(map(os.path.exists, rows["path"].unique()))


def _written(units: Mapping[str, Unit]) -> int:
    """When a group's files were written, which tells in what order those of one look came."""
    path = next(iter(units.values())).path
    with suppress(OSError):
        return os.stat(path).st_mtime_ns if path else 0
    return 0
