"""Works out what to say: the difference between the alerts that stand and what was last said."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from math import inf

from taxasieve.station import record
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.standing import SILENCE, Episode, Policy, Subject, subjects_of
from taxasieve.station.alerts.wording import BEGUN, CONTINUED, ENDED, WITHDRAWN, Wording
from taxasieve.station.record import Alert, Database
from taxasieve.station.series import Series, every_series

# An episode that ended this long before the newest sample is history and not news.
_NEWS = 7 * 86_400


@dataclass
class Told:
    """An episode as its readers know it: a row of the record's table `told`.

    The message `alert` gave `sample` as its ground, and it lasted `through` another. Samples are
    named, not dated, so that this holds when their times or sites are corrected. `names` is a
    JSON list of the names that the taxon had had by then.
    """

    alert: int
    kind: str
    taxon: str
    names: str
    series: str
    sample: str
    through: str
    ended: bool

    def covers(self, episode: Episode, series: Series) -> bool:
        rows = [series.rows[name] for name in (self.sample, self.through) if name in series.rows]
        end = inf if episode.end is None else episode.end
        return bool(rows) and episode.first <= max(rows) and min(rows) < end


@dataclass
class Change:
    """One of wording.py's outcomes, in the sample of this `row`.

    `told` is what readers know of its episode. The start and the end of one episode share the list.
    """

    subject: Subject
    outcome: str
    row: int
    told: list[Told]

    @property
    def order(self) -> tuple[bool, bool, float]:
        """What stands comes after what is over, so that no all-clear follows a new alarm."""
        standing, moments = self.subject.standing, self.subject.series.samples["moment"]
        stands = self.outcome in (BEGUN, CONTINUED) and standing == (self.row, None)
        return self.subject.kind == SILENCE, stands, moments[self.row]


def tell(db: Database, policy: Policy, now: float) -> list[Alert]:
    """Save the messages that are due, in one transaction with what they tell, and return them."""
    series = every_series(db)
    subjects = {name: list(subjects_of(each, policy, now)) for name, each in series.items()}
    homes = {sample: name for name, each in series.items() for sample in each.rows}
    known: dict[Subject | None, list[Told]] = defaultdict(list)
    for told in (Told(*row) for row in db.execute("SELECT * FROM told ORDER BY alert")):
        home = homes.get(told.sample, told.series)
        known[_subject_of(told, subjects.get(home, []))].append(told)
    wording, said = Wording(db, policy.link), []
    for told in (each for each in known[None] if not each.ended):
        alert = wording.unwatched(told.kind, told.taxon, told.series, told.sample, now)
        said.append(delivery.post(db, alert | {"follows": [told.alert]}))
        db.execute("DELETE FROM told WHERE alert = ?", [told.alert])
    every = [subject for own in subjects.values() for subject in own]
    seen = record.fact(db, "judged") or 0
    changes = [change for subject in every for change in _changes(subject, known[subject], seen)]
    said += [_say(db, wording, each) for each in sorted(changes, key=lambda each: each.order)]
    _extend(db, series, homes)
    turns = (each.samples["turn"][each.last_to_come] for each in series.values())
    record.set_fact(db, "judged", max(turns, default=seen))
    return said


def _subject_of(told: Told, subjects: Sequence[Subject]) -> Subject | None:
    """The one of its series that it is about, though the class may have another name by now."""
    names = json.loads(told.names)
    alike = [each for each in subjects if each.kind == told.kind and each.names.intersection(names)]
    return max(alike, key=lambda each: each.taxon == told.taxon, default=None)


def _changes(subject: Subject, known: Sequence[Told], seen: int) -> Iterator[Change]:
    """`seen` is the turn of the last sample that had come by the look before."""
    series, standing = subject.series, subject.standing
    newest = series.samples.height - 1
    if on := [told for told in known if not told.ended]:
        own = [e for e in subject.episodes if any(told.covers(e, series) for told in on)]
        grounds = [series.rows[told.sample] for told in on if told.sample in series.rows]
        if standing and (standing in own or not own):
            if not (own and subject.alarming[grounds].any()):
                yield Change(subject, CONTINUED, standing.first, on)
            return
        if own:
            yield Change(subject, ENDED, own[-1].end or newest, on)
        else:
            row = grounds[-1] if grounds and subject.kind != SILENCE else newest
            yield Change(subject, WITHDRAWN, row, on)
    for episode in subject.episodes:
        if episode.end is None:
            yield Change(subject, BEGUN, episode.first, [])
        elif _is_news(subject, episode.first, episode.end, seen) and not any(
            told.covers(episode, series) for told in known
        ):
            shared: list[Told] = []
            yield Change(subject, BEGUN, episode.first, shared)
            yield Change(subject, ENDED, episode.end, shared)


def _is_news(subject: Subject, first: int, end: int, seen: int) -> bool:
    """Whether an episode that is already over has only now come to light, and still matters."""
    series, moments = subject.series, subject.series.samples["moment"]
    if moments[end] < moments[-1] - _NEWS and not first <= series.last_to_come < end:
        return False
    turns = series.samples["turn"][first:end].to_numpy()
    return bool((turns[subject.alarming[first:end]] > seen).any())


def _say(db: Database, wording: Wording, change: Change) -> Alert:
    subject, earlier = change.subject, [told.alert for told in change.told]
    alert = wording.change(subject, change.outcome, change.row)
    alert = delivery.post(db, alert | {"follows": earlier})
    sample = alert["sample"]
    if change.outcome == ENDED:
        query = "UPDATE told SET ended = 1, through = ? WHERE alert = ?"
        db.executemany(query, ((sample, number) for number in earlier))
        return alert
    db.execute(f"DELETE FROM told WHERE alert {record.ANY}", record.many(earlier))
    if change.outcome != WITHDRAWN:
        about = subject.kind, subject.taxon, json.dumps(sorted(subject.names)), subject.series.name
        change.told[:] = [told := Told(alert["id"], *about, sample, sample, False)]
        db.execute("INSERT INTO told VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(told))
    return alert


def _extend(db: Database, series: Mapping[str, Series], homes: Mapping[str, str]) -> None:
    """Extend each alert that is on through the newest sample, as its readers will assume."""
    query = "SELECT alert, sample, through FROM told WHERE NOT ended"
    for alert, sample, through in db.execute(query).fetchall():
        if sample in homes and (newest := series[homes[sample]].samples["sample"][-1]) != through:
            db.execute("UPDATE told SET through = ? WHERE alert = ?", (newest, alert))
