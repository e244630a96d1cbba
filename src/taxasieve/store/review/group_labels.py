"""What is said of images without deciding on them: the label of their group, a search's "not this
taxon", and the group that a person has put them in.

Nobody has seen each image of a group, so its label is learnt from, but never counts as a validated
image, a test image or a check.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

import polars as pl

from taxasieve.store.review.decisions import Decisions, Identity, clean_name, decide_in, new_action
from taxasieve.store.review.decisions_file import STANDS, table_of

Kind = Literal["assumed", "rejected"]
# An id with its pixel hash as text, if the results have one.
Member = tuple[str, str | None]


def save_marks(
    store: Decisions,
    kind: Kind,
    members: Iterable[Member],
    label: str,
    who: str,
    seen: Mapping[str, int] | None = None,
    images: Mapping[str, Identity] | None = None,
) -> None:
    """Mark the members, and decide on those `seen`, all or nothing."""
    with store.transaction(write=True) as db:
        if seen:
            decide_in(db, seen, label, who, "group", images or {})
        if members := list(members):
            action = new_action(db, clean_name(label, "label"), who, kind, None)
            rows = ((action, *member) for member in members)
            db.executemany(f"INSERT OR IGNORE INTO {kind} VALUES (?, ?, ?)", rows)


def save_places(store: Decisions, places: pl.DataFrame, who: str) -> None:
    """`places` has the `id`, `pixel_hash` and new `group` of some images."""
    if places.height:
        rows = places.select("id", pl.col("pixel_hash").cast(pl.String), "group").iter_rows()
        with store.transaction(write=True) as db:
            action = new_action(db, None, who, "groups", None)
            db.executemany(f"INSERT OR IGNORE INTO placed VALUES ({action}, ?, ?, ?)", rows)


def placings(store: Decisions) -> list[int]:
    """The actions that put images in groups and were not undone, the oldest first."""
    query = f"""SELECT action FROM actions WHERE queue = 'groups' AND {STANDS}
        AND EXISTS (SELECT 1 FROM placed WHERE placed.action = actions.action) ORDER BY action"""
    with store.transaction(write=False) as db:
        return [action for (action,) in db.execute(query)]


def places_of(store: Decisions, actions: Iterable[int]) -> pl.DataFrame:
    """What `save_places` was given in these actions, with the `action`."""
    schema = {"action": pl.Int64, "id": pl.String, "pixel_hash": pl.String, "group": pl.Int32}
    query = f"SELECT * FROM placed WHERE action IN ({', '.join(map(str, actions))})"
    with store.transaction(write=False) as db:
        return table_of(db.execute(query), schema).cast({"pixel_hash": pl.UInt64})


def last_group(store: Decisions) -> int:
    """The highest number that any group has had here, also in what was undone."""
    with store.transaction(write=False) as db:
        return max(db.execute("SELECT max(place) FROM placed").fetchone()[0] or 0, 0)
