"""Labels given to whole groups, and a search's "not this taxon".

Nobody has seen each image of a group, so these are kept apart from the decisions. They are learnt
from, and never count as validated images, test images or checks.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

import polars as pl

from taxasieve.data.decisions import Decisions, Identity, clean_name, decide_in, new_action
from taxasieve.data.decisions_file import transaction

Kind = Literal["assumed", "rejected"]
# An id with its pixel hash as text, if the results have one.
Member = tuple[str, str | None]
STANDS = "action NOT IN (SELECT action FROM ended)"


def save_marks(
    store: Decisions,
    kind: Kind,
    members: Iterable[Member],
    label: str,
    who: str,
    seen: Mapping[str, int] | None = None,
    images: Mapping[str, Identity] | None = None,
) -> list[int]:
    """Mark the members, and decide on those `seen`, all or nothing. Return the actions."""
    actions, members = [], list(members)
    with transaction(store.path, write=True) as db:
        if seen:
            actions.append(decide_in(db, seen, label, who, "group", images or {}))
        if members:
            actions.append(action := new_action(db, clean_name(label, "label"), who, kind, None))
            rows = ((action, *member) for member in members)
            db.executemany(f"INSERT OR IGNORE INTO {kind} VALUES (?, ?, ?)", rows)
    return actions


def standing(store: Decisions, kind: Kind) -> dict[int, str]:
    """The label of each such action that still counts, the oldest first."""
    query = f"""SELECT action, label FROM actions WHERE {STANDS}
        AND EXISTS (SELECT 1 FROM {kind} WHERE {kind}.action = actions.action) ORDER BY action"""
    with transaction(store.path, write=False) as db:
        return dict(db.execute(query).fetchall())


def members_of(store: Decisions, kind: Kind, actions: Iterable[int]) -> pl.DataFrame:
    """`action`, `id` and `pixel_hash`, in the order of the actions."""
    schema = {"action": pl.Int64, "id": pl.String, "pixel_hash": pl.String}
    with transaction(store.path, write=False) as db:
        found = [
            pl.DataFrame(
                db.execute(f"SELECT * FROM {kind} WHERE action = ?", (each,)).fetchall(),
                schema,
                orient="row",
            )
            for each in actions
        ]
    return pl.concat([pl.DataFrame(schema=schema), *found]).cast({"pixel_hash": pl.UInt64})


def marks(store: Decisions, kind: Kind) -> pl.DataFrame:
    """`id`, `pixel_hash` and `label`. An image has one assumed label, and any rejected ones."""
    labels = standing(store, kind)
    rows = members_of(store, kind, labels).with_columns(
        label=pl.col("action").replace_strict(labels, default=None, return_dtype=pl.String)
    )
    key = ["id", "pixel_hash", *["label"] * (kind == "rejected")]
    return rows.unique(key, keep="last", maintain_order=True).drop("action")
