"""How a station is doing, for its page: what stands now, what was sent, and the instrument."""

import json
import time
from typing import Any

import polars as pl

from taxasieve.core.files import utc_text
from taxasieve.counting.outputs.tables import volume_text
from taxasieve.counting.quantities.levels import STATES
from taxasieve.station import record
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.announcements import standing_groups
from taxasieve.station.alerts.standing import DRIFT, LEVEL, Policy, Subject, subjects_of
from taxasieve.station.alerts.wording import BEGUN, Wording, about_the_instrument
from taxasieve.station.record import Alert, Database
from taxasieve.station.series import Series

_MESSAGES, _DAY = 20, 86_400


def status(db: Database, series: dict[str, Series]) -> dict[str, Any]:
    """`series` is from `every_series`. The answer has:

    - `standing`: the alerts that are on, the likeliest first and the instrument's last. Each is
      worded as a message, on its newest alarming sample, and has `since`: when it began.
    - `instrument`: for each series, whether it is `well`, and `sentences` that say so. That is None
      where the images have only drifted, which new taxa cause as well as dirty optics.
    - `new_groups`: the groups of unfamiliar look-alikes that nobody has named.
    - `messages`: the latest that were raised, and any that are `undelivered`; the latest first.
    - `looked`: the `time` of the last look, in Unix seconds, its `problems`, and the bins that
      it `held` back as unfinished; or None.
    """
    looked = record.fact(db, "looked")
    policy = Policy(**(record.fact(db, "policy") or {}))
    wording, now = Wording(db, policy.link), time.time()
    on = {
        name: [subject for subject in subjects_of(each, policy, now) if subject.standing]
        for name, each in series.items()
    }
    standing = [_standing(wording, subject) for own in on.values() for subject in own]
    lacking = delivery.undelivered(db)
    query = f"""SELECT value FROM alerts WHERE alert {record.ANY}
        OR alert > (SELECT max(alert) FROM alerts) - {_MESSAGES} ORDER BY alert DESC"""
    messages = map(json.loads, record.column(db, query, record.many(lacking)))
    return {
        "standing": sorted(standing, key=_likelihood),
        "instrument": {name: _health(series[name], own) for name, own in on.items()},
        "new_groups": standing_groups(db),
        "messages": [each | {"undelivered": lacking.get(each["id"], [])} for each in messages],
        "looked": looked,
    }


def _standing(wording: Wording, subject: Subject) -> Alert:
    began = subject.series.samples["moment"][subject.episodes[-1].first]
    since = utc_text(began)
    return wording.change(subject, BEGUN, subject.latest) | {"since": since}


def _likelihood(alert: Alert) -> tuple[int, float]:
    if alert["kind"] != LEVEL:
        return len(STATES), 0
    return STATES.index(alert["state"]), alert["level"] / (alert["value"] or 1e-30)


def _health(series: Series, standing: list[Subject]) -> dict[str, Any]:
    sentences = [
        "{}. {}".format(*about_the_instrument(subject, subject.latest))
        for subject in standing
        if subject.kind != LEVEL
    ]
    kinds = {subject.kind for subject in standing} - {LEVEL}
    recent = series.samples.filter(pl.col("moment") > pl.col("moment").max() - _DAY)
    size, volume, unreadable = recent.select(
        pl.col("size", "volume_ml").median(), pl.col("unreadable").sum()
    ).row(0)
    water = "" if volume is None else f" in {volume_text(volume)}"
    sentences += ["The instrument seems well."] * (not kinds)
    sentences.append(
        f"In the 24 hours up to its newest sample it took {recent.height:,} sample(s), "
        f"typically of {size:,.0f} individuals{water}."
    )
    if troubled := recent["trouble"].count():
        sentences.append(f"{troubled:,} of them could not tell what is in the water.")
    if unreadable:
        sentences.append(f"{unreadable:,} of their images could not be read.")
    return {"well": None if kinds == {DRIFT} else not kinds, "sentences": sentences}
