"""One round of a station: classify, count, write the table, judge and send.

Each step starts from what is stored, and can be repeated. So a kill loses nothing, and a step that
fails does not hold up the others.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.counting.counts import CountOptions
from taxasieve.station import record, table
from taxasieve.station.alerts import delivery, faults, telling
from taxasieve.station.alerts.channels import Channel
from taxasieve.station.alerts.standing import Policy
from taxasieve.station.arrivals import Arrivals
from taxasieve.station.record import Alert
from taxasieve.station.running_counts import count_what_is_due
from taxasieve.store.results import ResultsFolder


@dataclass
class RoundOutcome:
    # The bins or folders that are still changing.
    unsettled: int = 0
    alerts: list[Alert] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Whether the record could be written.
    judged: bool = False


@dataclass
class Watcher:
    folder: Path
    arrivals: Arrivals
    counting: CountOptions
    counts: Path | None
    policy: Policy
    channels: Sequence[Channel]
    # When the record was last written, and whether readers have heard that it cannot be.
    _judged: float = field(default_factory=time.time, init=False)
    _told_directly: bool = field(default=False, init=False)

    def round(self) -> RoundOutcome:
        found = RoundOutcome()
        steps = [self._take, self._count, self._write, self._judge]
        steps += [partial(self._send, channel) for channel in self.channels]
        for step in steps:
            try:
                step(found)
            except (TaxasieveError, OSError, pl.exceptions.PolarsError) as error:
                log.warning(problem := str(error))
                found.problems.append(problem)
        self._report_the_record(found)
        return found

    def _take(self, found: RoundOutcome) -> None:
        found.unsettled = self.arrivals.take()

    def _count(self, found: RoundOutcome) -> None:
        count_what_is_due(ResultsFolder.unlisted(self.folder), self.counting)

    def _write(self, found: RoundOutcome) -> None:
        if self.counts:
            table.bring_up_to_date(self.folder, self.counts)

    def _judge(self, found: RoundOutcome) -> None:
        now = time.time()
        with record.opened(self.folder) as db:
            alerts = telling.tell(db, self.policy, now)
            alerts += faults.tell(db, self.folder, found.problems, now)
            record.set_fact(db, "policy", asdict(self.policy))
            looked = {"time": now, "problems": found.problems, "held": self.arrivals.held}
            record.set_fact(db, "looked", looked)
        found.alerts, found.judged = alerts, True
        for alert in alerts:
            where = f", in {alert['sample']}" if alert["sample"] else ""
            log.warning(f"Alert {alert['id']}: {alert['title']}{where}")

    def _send(self, channel: Channel, found: RoundOutcome) -> None:
        if reason := delivery.deliver(self.folder, channel):
            found.problems.append(f"Some alerts have not reached {channel.name}: {reason}")

    def _report_the_record(self, found: RoundOutcome) -> None:
        """Tell each channel directly if the record, which queues the alerts, is unwritable."""
        now = time.time()
        if found.judged:
            self._judged = now
        if (lasting := now - self._judged > faults.LASTING) != self._told_directly:
            self._told_directly = lasting
            for channel in self.channels:
                channel.send(faults.worded(self.folder, found.problems if lasting else [], now))
