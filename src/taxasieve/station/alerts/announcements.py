"""Tells a station's readers, once, of each group of unfamiliar look-alikes."""

from typing import Any

import polars as pl

from taxasieve.core.files import digest, utc_text
from taxasieve.prediction.newcomers import NewGroup, announcement, new_groups
from taxasieve.station import record
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.wording import START
from taxasieve.station.record import Alert, Database
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.handover import state_of

NEW = "new"
# Forming the groups reads every part, so it waits until the parts have grown by this share. With a
# year of IFCB bins, that is a day. After a review, which may have named a group, it waits for
# these seconds at most.
_GROWTH, _AFTER_A_REVIEW = 0.003, 900
# A group is remembered by its most typical members. One that has this share of them is the same.
_REMEMBERED, _SAME = 50, 0.2


def standing_groups(db: Database) -> list[dict[str, Any]]:
    """The groups of the last look, as `NewGroup.facts` with a `story`."""
    return list((record.fact(db, NEW) or {}).get("standing", ()))


def announce(results: ResultsFolder, page: str, now: float) -> list[Alert]:
    """Save and return the message that is due, if any. `page` is the review page's address."""
    if results.manifest.sketch_spread is None:
        return []
    parts = results.manifest.parts
    look = {"model": results.manifest.model_fingerprint, "parts": len(parts), "time": now}
    look |= {"names": digest(*parts), "revision": state_of(results.folder).revision}
    with record.opened(results.folder, write=False) as db:
        last = record.fact(db, NEW)
    if not last or last["model"] != look["model"]:
        last = {"told": []}
    elif not _is_due(last, look):
        return []
    groups = new_groups(results.named(parts))
    fresh = [each for each in groups if not any(_is_same(each, ids) for ids in last["told"])]
    found = {
        "told": last["told"] + [each.ids.head(_REMEMBERED).to_list() for each in fresh],
        "standing": [each.facts() | {"story": each.story} for each in groups],
    }
    with record.opened(results.folder) as db:
        record.set_fact(db, NEW, look | found)
        return [delivery.post(db, _message(fresh, page, now))] if fresh else []


def _is_due(last: dict[str, Any], now: dict[str, Any]) -> bool:
    quick = _GROWTH * last["parts"] < 1
    grown = abs(now["parts"] - last["parts"]) > _GROWTH * last["parts"]
    if now["names"] != last["names"] and (quick or grown):
        return True
    reviewed = last["standing"] and now["revision"] != last["revision"]
    return bool(reviewed and (quick or now["time"] - last["time"] > _AFTER_A_REVIEW))


def _is_same(group: NewGroup, remembered: list[str]) -> bool:
    return bool(pl.Series(remembered).is_in(group.ids.implode()).sum() >= _SAME * len(remembered))


def _message(groups: list[NewGroup], page: str, now: float) -> Alert:
    link = f"{page.rstrip('/')}/station.html"
    return dict.fromkeys(("taxon", "sample", "site")) | {
        "kind": NEW,
        "event": START,
        "time": utc_text(now),
        "link": link,
        "title": f"Something new is here: {groups[0].story.rstrip('.')}",
        "body": f"{announcement(groups)}\n{link}",
        "follows": [],
        "groups": [each.facts() for each in groups],
    }
