"""An alert as its reader gets it: the facts, a title, a few lines and a link."""

import time
from datetime import UTC, datetime
from math import isnan
from typing import Any
from urllib.parse import urlencode

from taxasieve.counting.tables import UNITS, number
from taxasieve.data.files import TIME_FORMAT
from taxasieve.station import record
from taxasieve.station.record import Database
from taxasieve.station.running_counts import DRIFT, LEVEL, amounts_of

Alert = dict[str, Any]
SILENCE = "silence"
START, END = "start", "end"
_DRIFT = {
    START: (
        "The images have drifted",
        "Three samples in a row differ from the training images, so counts are less sure. "
        "Check the optics, and audit some images.",
    ),
    END: ("The images are familiar again", "Six samples in a row are like the training images."),
}
_SILENCE = {
    START: (
        "No new samples",
        "Nothing has arrived since the sample below. Check the instrument and the network.",
    ),
    END: ("Samples are arriving again", ""),
}


def worded(
    db: Database, key: tuple[str, ...], event: str, sample: str, withdrawn: bool, page: str
) -> Alert:
    kind, taxon, series = key
    query = "SELECT * FROM samples JOIN counts USING (sample) WHERE sample = ?"
    facts = next(iter(record.rows(db, query, [sample])), {"moment": time.time()})
    when = datetime.fromtimestamp(facts["moment"], UTC)
    view = {"queue": "all", "taxon": taxon} if kind == LEVEL else {"queue": "novel"}
    link = (
        page.rstrip("/")
        + "/"
        + ("station.html" if kind == SILENCE else f"#{urlencode(view | {'sample': sample})}")
    )
    alert: Alert = {"kind": kind, "event": event, "taxon": taxon or None, "sample": sample}
    alert |= {"site": series or None, "time": when.strftime(TIME_FORMAT), "link": link}
    if kind == LEVEL:
        alert |= (amounts := _amounts(db, facts, taxon))
        title, said = _of_a_level(taxon, event, amounts)
    elif kind == DRIFT:
        alert |= {"familiar": facts.get("familiar"), "drift": facts.get("drift")}
        title, said = _DRIFT[event]
    else:
        title, said = _SILENCE[event]
    if withdrawn:
        title, said = (
            f"Withdrawn: {taxon or kind}",
            f"After a review or a recount, the alert no longer holds. {said}",
        )
    title = " ".join(f"{title}{f' at {series}' if series else ''}".split())
    lines = [
        said,
        f"Sample {sample}, {when:%Y-%m-%d %H:%M} UTC.",
        facts.get("note") and f"Note: {facts['note']}.",
        link,
    ]
    return alert | {
        "title": title,
        "body": "\n".join(str(line) for line in (f"{title}.", *lines) if line),
    }


def _amounts(db: Database, facts: dict[str, Any], taxon: str) -> dict[str, Any]:
    taxa = record.layouts(db).get(facts.get("layout", 0), {}).get("taxa", [])
    for place, (label, measure, level) in enumerate(taxa):
        if label == taxon:
            values = amounts_of(facts["amounts"])[place, 0].tolist()
            found = (None if isnan(value) else float(f"{value:.6g}") for value in values)
            return dict(zip(("value", "low", "high"), found, strict=True)) | {
                "unit": UNITS[measure],
                "level": level,
            }
    return {}


def _of_a_level(taxon: str, event: str, amounts: dict[str, Any]) -> tuple[str, str]:
    if amounts.get("value") is None or amounts["level"] is None:
        return f"{taxon} is no longer watched", ""
    value, low, high, unit, level = (amounts[n] for n in ("value", "low", "high", "unit", "level"))
    interval = (
        f"95% interval {number(low)} to {number(high)}"
        if high is not None
        else f"at least {number(low)}"
        if low is not None
        else "no interval"
    )
    said = f"{number(value)} {unit} ({interval}). The level is {number(level)}."
    if event == END:
        return f"The alert for {taxon} has ended", said
    verb = "is" if (low or 0) > level else "is probably" if value > level else "may be"
    return f"{taxon} {verb} above its level", f"{said} Confirm or correct the images at the link."
