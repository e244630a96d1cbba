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
from taxasieve.core.files import utc_text
from taxasieve.counting.counts import CountOptions
from taxasieve.station import record, table
from taxasieve.station.alerts import announcements, delivery, telling
from taxasieve.station.alerts.channels import Channel
from taxasieve.station.alerts.standing import Policy
from taxasieve.station.alerts.wording import END, START
from taxasieve.station.arrivals import Arrivals
from taxasieve.station.frames import FrameArrivals
from taxasieve.station.record import Alert, Database
from taxasieve.station.running_counts import count_what_is_due
from taxasieve.store.results import ResultsFolder

FAULT = "fault"
# Errors, such as a full disk, are a fault once every look has had one for this many seconds.
LASTING = 1800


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
    frames: FrameArrivals | None = None
    # When the record was last written, and whether readers have heard that it cannot be.
    _judged: float = field(default_factory=time.time, init=False)
    _told_directly: bool = field(default=False, init=False)

    def round(self) -> RoundOutcome:
        found = RoundOutcome()
        steps = [self._extract, self._take, self._count, self._write, self._judge]
        steps += [partial(self._send, channel) for channel in self.channels]
        for step in (*steps, self._announce):
            try:
                step(found)
            except (TaxasieveError, OSError, pl.exceptions.PolarsError) as error:
                log.warning(problem := str(error))
                found.problems.append(problem)
        self._report_the_record(found)
        return found

    def _extract(self, found: RoundOutcome) -> None:
        if self.frames:
            self.frames.extract()

    def _take(self, found: RoundOutcome) -> None:
        if not self.frames or self.frames.has_particles():
            found.unsettled = self.arrivals.take()

    def _count(self, found: RoundOutcome) -> None:
        count_what_is_due(ResultsFolder.unlisted(self.folder), self.counting)

    def _write(self, found: RoundOutcome) -> None:
        if self.counts:
            table.bring_up_to_date(self.folder, self.counts)

    def _announce(self, found: RoundOutcome) -> None:
        """It comes last, since it can be slow and is the least urgent."""
        results = ResultsFolder.unlisted(self.folder)
        _note(found, alerts := announcements.announce(results, self.policy.link, time.time()))
        for channel in self.channels if alerts else ():
            self._send(channel, found)

    def _judge(self, found: RoundOutcome) -> None:
        now = time.time()
        with record.opened(self.folder) as db:
            alerts = telling.tell(db, self.policy, now)
            alerts += _tell_of_fault(db, self.folder, found.problems, now)
            record.set_fact(db, "policy", asdict(self.policy))
            looked = {"time": now, "problems": found.problems, "held": self.arrivals.held}
            record.set_fact(db, "looked", looked)
        found.judged = True
        _note(found, alerts)

    def _send(self, channel: Channel, found: RoundOutcome) -> None:
        if reason := delivery.deliver(self.folder, channel):
            found.problems.append(f"Some alerts have not reached {channel.name}: {reason}")

    def _report_the_record(self, found: RoundOutcome) -> None:
        """Tell each channel directly if the record, which queues the alerts, is unwritable."""
        now = time.time()
        if found.judged:
            self._judged = now
        if (lasting := now - self._judged > LASTING) != self._told_directly:
            self._told_directly = lasting
            for channel in self.channels:
                channel.send(_fault_message(self.folder, found.problems if lasting else [], now))


def _note(found: RoundOutcome, alerts: Sequence[Alert]) -> None:
    found.alerts += alerts
    for alert in alerts:
        where = f", in {alert['sample']}" if alert["sample"] else ""
        log.warning(f"Alert {alert['id']}: {alert['title']}{where}")


def _fault_message(folder: Path, problems: Sequence[str], now: float) -> Alert:
    """The alert that `watch` itself has a lasting fault or, without `problems`, has no more."""
    title = "taxasieve watch " + ("has a fault" if problems else "works again")
    return dict.fromkeys(("taxon", "sample", "site", "link")) | {
        "kind": FAULT,
        "event": START if problems else END,
        "time": utc_text(now),
        "title": title,
        "body": "\n".join([f"{title}, for {folder}.", *problems]),
    }


def _tell_of_fault(db: Database, folder: Path, problems: Sequence[str], now: float) -> list[Alert]:
    """Note whether this look had `problems`, and return the message that is due, if any."""
    fault = record.fact(db, FAULT) or {"since": now, "alert": None}
    lasting, said = bool(problems) and now - fault["since"] > LASTING, []
    if lasting != bool(fault["alert"]) and (lasting or not problems):
        follows = [fault["alert"]] if fault["alert"] else []
        said.append(delivery.post(db, _fault_message(folder, problems, now) | {"follows": follows}))
        fault["alert"] = said[0]["id"]
    record.set_fact(db, FAULT, fault if problems else None)
    return said
