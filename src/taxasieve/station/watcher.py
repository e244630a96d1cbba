"""One round of a station: classify, count, write the table, judge and send.

Each step starts from what is stored, and can be repeated. So a kill loses nothing, and a step that
fails does not hold up the others.
"""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.counting.counts import CountOptions
from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.files import atomic
from taxasieve.data.results import ResultsFolder, ResultsManifest
from taxasieve.prediction.job import group_of
from taxasieve.station import alerts, delivery, record, table
from taxasieve.station.arrivals import Arrivals
from taxasieve.station.running_counts import count_what_is_due
from taxasieve.station.wording import Alert


@dataclass
class Round:
    # The bins or folders that are still changing.
    unsettled: int = 0
    alerts: list[Alert] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Watcher:
    folder: Path
    arrivals: Arrivals
    counting: CountOptions
    counts: Path | None
    policy: alerts.Policy
    channels: Sequence[delivery.Channel]

    def round(self) -> Round:
        found = Round()
        steps: list[Callable[[Round], None]] = [self._take, self._count, self._write, self._judge]
        steps += [partial(self._send, channel) for channel in self.channels]
        for step in steps:
            try:
                step(found)
            except (TaxasieveError, OSError, pl.exceptions.PolarsError) as error:
                log.warning(problem := str(error))
                found.problems.append(problem)
        return found

    def _take(self, found: Round) -> None:
        found.unsettled = self.arrivals.take()

    def _count(self, found: Round) -> None:
        # Counting picks the parts that it needs from the manifest.
        results = ResultsFolder(self.folder, ResultsManifest.load(self.folder), [])
        count_what_is_due(results, self.counting)

    def _write(self, found: Round) -> None:
        if self.counts:
            table.bring_up_to_date(self.folder, self.counts)

    def _judge(self, found: Round) -> None:
        found.alerts = alerts.judge(self.folder, self.policy)
        with record.opened(self.folder) as db:
            record.set_fact(db, "looked", {"time": time.time(), "problems": found.problems})

    def _send(self, channel: delivery.Channel, found: Round) -> None:
        if not delivery.deliver(self.folder, channel):
            found.problems.append(f"Some alerts have not reached {channel.name} yet.")


def take_over(earlier: Path, folder: Path) -> None:
    """Continue another model's series and alerts, and leave its bins to it."""
    if record.path_of(folder).exists():
        return
    if not record.path_of(earlier).exists():
        raise TaxasieveError(
            f"`watch` has not run on {earlier}. Run it there once, or check --after."
        )
    groups = set(map(group_of, ResultsManifest.load(earlier).parts))
    scratch = folder / ".taking-over"
    shutil.rmtree(scratch, ignore_errors=True)
    with record.opened(earlier, write=False) as db:
        if record.column(db, "SELECT count(*) FROM due")[0]:
            raise TaxasieveError(
                f"{earlier} has samples still to count. Run its `watch` once more."
            )
        with atomic(record.path_of(scratch)) as copy:
            shutil.copyfile(record.path_of(earlier), copy)
    with record.opened(scratch) as db:
        record.set_fact(db, "skipped", sorted({*groups, *(record.fact(db, "skipped") or ())}))
        db.execute("DELETE FROM members")
        db.execute("DELETE FROM facts WHERE name IN ('audits', 'basis', 'revision')")
    record.path_of(folder).parent.mkdir(exist_ok=True)
    record.path_of(scratch).replace(record.path_of(folder))
    shutil.rmtree(scratch)
