"""An alert as its reader gets it: the facts, a title, a few lines and a link."""

from datetime import UTC, datetime
from math import isnan
from typing import Any
from urllib.parse import urlencode

from taxasieve.core.files import utc_text
from taxasieve.counting.outputs.tables import UNITS, number, volume_text
from taxasieve.counting.quantities.levels import CERTAINLY, POSSIBLY, PROBABLY, UNKNOWN
from taxasieve.station import record
from taxasieve.station.alerts.standing import CLOCK, DRIFT, INSTRUMENT, LEVEL, SILENCE, Subject
from taxasieve.station.record import Alert, Database
from taxasieve.station.series import (
    BLIND,
    EMPTY,
    SCANT,
    UNMEASURED,
    UNREADABLE,
    amounts_of,
    place_of,
)

# An alert goes on, or stays on although the sample that it named no longer holds; or it goes off,
# since later samples are fine, or since those that raised it no longer would.
BEGUN, CONTINUED, ENDED, WITHDRAWN = "begun", "continued", "ended", "withdrawn"
START, END = "start", "end"
# An alert's kind, taxon, series and sample.
_About = tuple[str, str, str, str]
_VERBS = {CERTAINLY: "is", PROBABLY: "is probably", POSSIBLY: "may be"}
_ON = {
    INSTRUMENT: (
        "A sample cannot tell what is in the water",
        "Such a sample neither starts nor ends an alert for a taxon.",
    ),
    CLOCK: (
        "The instrument's clock seems wrong",
        "A sample is dated in the future, or well before others that came earlier. It is judged "
        "as of when it came, and may not end an alert. Set the clock, and give the right time in "
        "a --samples table.",
    ),
    DRIFT: (
        "The images have drifted",
        "Three samples in a row differ from the training images, so counts are less sure. "
        "Look for new taxa, check the optics, and audit some images.",
    ),
    SILENCE: (
        "No new samples",
        "Nothing has arrived for longer than usual. Check the instrument and the network.",
    ),
}
_OFF = {
    INSTRUMENT: ("The samples can tell again", "Three samples in a row are in order."),
    CLOCK: ("The instrument's clock seems right again", "Three samples in a row follow in order."),
    DRIFT: ("The images are familiar again", "Six samples in a row are like the training images."),
    SILENCE: ("Samples are arriving again", ""),
}
_TROUBLES = {
    EMPTY: "It holds no images. Check the flow and the camera.",
    BLIND: "It holds a hundredth of the usual images or less. Check the camera and its light.",
    UNREADABLE: "None of its images can be read. Check its files.",
    SCANT: "Only {} was analysed, which is far too little. Check for a clog.",
    UNMEASURED: "It has no volume or area, so no concentration. Give that in a --samples table.",
}


class Wording:
    """Words the messages. `page` is the address of the review page."""

    def __init__(self, db: Database, page: str) -> None:
        self._db, self._page = db, page.rstrip("/") + "/"

    def change(self, subject: Subject, outcome: str, row: int) -> Alert:
        """What to say of this outcome in the sample of this row, with that sample's figures now."""
        sample = subject.series.samples.row(row, named=True)
        kind, on = subject.kind, outcome in (BEGUN, CONTINUED)
        facts: dict[str, Any] = {}
        if kind == LEVEL:
            facts = self._figures(subject, row)
            title, lines = self._of_a_level(subject, outcome, row, facts)
        else:
            title, said = about_the_instrument(subject, row) if on else _OFF[kind]
            if outcome == WITHDRAWN and kind != SILENCE:
                title, said = f"Withdrawn: {_ON[kind][0]}", "After a recount, it no longer holds."
            if kind == DRIFT:
                facts = {"familiar": sample["familiar"], "drift": sample["drift"]}
            lines = [said]
        when = sample["arrived"] if sample["time"] is None else sample["time"]
        lines += [f"Sample {sample['sample']}, {_date(when)}."]
        lines += [f"Note: {sample['note']}."] * bool(sample["note"])
        about = kind, subject.taxon, subject.series.name, sample["sample"]
        return self._alert(about, START if on else END, when, title, lines) | facts

    def unwatched(self, kind: str, taxon: str, series: str, sample: str, now: float) -> Alert:
        """For an alert that is on when its level, its class or its whole series has gone."""
        title = f"{taxon} is no longer watched" if taxon else f"No longer watched: {_ON[kind][0]}"
        why = "It has no level now, or no samples. This says nothing about the water."
        return self._alert((kind, taxon, series, sample), END, now, title, [why])

    def _alert(self, about: _About, event: str, when: float, title: str, lines: list[str]) -> Alert:
        kind, taxon, series, sample = about
        view = {"queue": "all", "taxon": taxon} if kind == LEVEL else {"queue": "novel"}
        images = f"#{urlencode(view | {'sample': sample})}"
        link = self._page + (images if kind in (LEVEL, DRIFT) else "station.html")
        title = " ".join(f"{title}{f' at {series}' if series else ''}".split())
        return {
            "kind": kind,
            "event": event,
            "taxon": taxon or None,
            "sample": sample,
            "site": series or None,
            "time": utc_text(when),
            "link": link,
            "title": title,
            "body": "\n".join(filter(None, [f"{title}.", *lines, link])),
        }

    def _figures(self, subject: Subject, row: int) -> dict[str, Any]:
        series, figures = subject.series, dict.fromkeys(("value", "low", "high", "unit", "level"))
        name, layout = series.samples["sample", "layout"].row(row)
        state = series.states(subject.taxon)[row] or UNKNOWN
        if (place := place_of(subject.taxon, subject.names, series.layouts[layout])) is not None:
            _, measure, level = series.layouts[layout]["taxa"][place]
            (packed,) = record.column(
                self._db, "SELECT amounts FROM counts WHERE sample = ?", [name]
            )
            values = amounts_of(packed)[place, 0].tolist()
            found = [None if isnan(value) else float(f"{value:.6g}") for value in values]
            figures = dict(zip(figures, [*found, UNITS[measure], level], strict=True))
        return figures | {"state": state}

    def _of_a_level(
        self, subject: Subject, outcome: str, row: int, figures: dict[str, Any]
    ) -> tuple[str, list[str]]:
        taxon, samples, said = subject.taxon, subject.series.samples, _amount(figures)
        if outcome == ENDED:
            return f"The alert for {taxon} has ended", [said]
        if outcome == WITHDRAWN:
            why = "After a review, a recount or a change of the level, the alert no longer holds."
            return f"Withdrawn: {taxon}", [f"{why} {said}"]
        lines = [f"{said} Confirm or correct the images at the link."]
        if figures["state"] == PROBABLY and figures["value"] <= figures["level"]:
            lines.append("It is above only with the unfamiliar images that got this name.")
        if outcome == CONTINUED:
            lines.insert(0, "The sample of the last message was counted again. The alert stays on.")
        if (standing := subject.standing) and standing.first <= row:
            if (latest := subject.latest) > row:
                amount = _amount(self._figures(subject, latest))
                lines.append(f"The newest that is above is {samples['sample'][latest]}: {amount}")
            if subject.series.states(taxon)[-1] == UNKNOWN:
                lines.append("The newest sample cannot tell whether that is still so.")
        return f"{taxon} {_VERBS[figures['state']]} above its level", lines


def about_the_instrument(subject: Subject, row: int) -> tuple[str, str]:
    """The title of an alert that is not for a taxon, and what to do, by the sample in this row."""
    title, advice = _ON[subject.kind]
    if subject.kind != INSTRUMENT:
        return title, advice
    trouble, volume = subject.series.samples["trouble", "volume_ml"].row(row)
    return title, f"{_TROUBLES[trouble].format(volume_text(volume or 0))} {advice}"


def _amount(figures: dict[str, Any]) -> str:
    if figures["state"] == UNKNOWN:
        return "The sample cannot tell whether it is above its level."
    value, low, high, unit, level = (figures[n] for n in ("value", "low", "high", "unit", "level"))
    if high is not None:
        interval = f"95% interval {number(low)} to {number(high)}"
    else:
        interval = "no interval" if low is None else f"at least {number(low)}"
    return f"{number(value)} {unit} ({interval}). The level is {number(level)}."


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
