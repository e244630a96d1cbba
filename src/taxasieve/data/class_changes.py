"""Classes that were merged, renamed or dropped in a review.

A change is applied at once to the labels given so far, which keep their reviewer and time. It is
also kept as a rule, for the labels that the images came with and for a model's classes.
"""

import sqlite3
from collections.abc import Iterable, Mapping

import polars as pl

from taxasieve.data.decisions import Decisions, clean_name, move, new_action
from taxasieve.data.decisions_file import transaction
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.group_labels import STANDS

# From a class's old name to its new one, or to None if it is dropped.
Changes = Mapping[str, str | None]


def change_class(store: Decisions, old: str, new: str | None, who: str) -> list[int]:
    """Return the actions, which `Decisions.undo_all` takes back together."""
    new = None if new is None else clean_name(new, "label")
    if old == new:
        raise TaxasieveError(f"'{old}' already has that name.")
    with transaction(store.path, write=True) as db:
        actions = [change := new_action(db, new, who, "classes", None)]
        db.execute("INSERT INTO class_changes VALUES (?, ?)", (change, old))
        query = f"SELECT action FROM actions WHERE label = ? AND action < ? AND {STANDS}"
        for (earlier,) in db.execute(query, (old, change)).fetchall():
            actions += _carry_over(db, earlier, change, new)
    return actions


def _carry_over(db: sqlite3.Connection, earlier: int, change: int, new: str | None) -> list[int]:
    """Repeat what still stands of an action under the new label."""
    query = "SELECT id FROM history JOIN current USING (id) WHERE action = ?1 AND origin = ?1"
    ids = [name for (name,) in db.execute(query, (earlier,))]
    marked = [
        kind
        for kind in ("assumed", "rejected")
        if db.execute(f"SELECT 1 FROM {kind} WHERE action = ?", (earlier,)).fetchone()
    ]
    if marked:
        db.execute("INSERT INTO ended VALUES (?, ?)", (earlier, change))
    # What is not one taxon may well be the one that it is merged with.
    merged = db.execute("SELECT 1 FROM actions WHERE label = ? AND action < ?", (new, change))
    if new is None or not (ids or marked) or (marked == ["rejected"] and merged.fetchone()):
        for name in ids:
            move(db, name, change, earlier, None)
        return []
    copy = (
        "INSERT INTO actions SELECT NULL, ?, who, time, queue, NULL FROM actions WHERE action = ?"
    )
    action = db.execute(copy, (new, earlier)).lastrowid or 0
    for name in ids:
        move(db, name, action, earlier, action)
    for table, columns in (("identities", "width, height"), *((kind, "") for kind in marked)):
        rest = ", ".join(filter(None, ("id, pixel_hash", columns)))
        db.execute(
            f"INSERT INTO {table} SELECT ?, {rest} FROM {table} WHERE action = ?", (action, earlier)
        )
    return [action]


def class_changes(store: Decisions) -> dict[str, str | None]:
    """What has become of each class that was changed."""
    query = f"SELECT old, label FROM class_changes JOIN actions USING (action) WHERE {STANDS}"
    with transaction(store.path, write=False) as db:
        return composed({old: new} for old, new in db.execute(f"{query} ORDER BY action"))


def composed(steps: Iterable[Changes]) -> dict[str, str | None]:
    """One change after another."""
    whole: dict[str, str | None] = {}
    for step in steps:
        whole = {**step, **{old: new and step.get(new, new) for old, new in whole.items()}}
    return {old: new for old, new in whole.items() if old != new}


def changed(labels: pl.Expr, changes: Changes) -> pl.Expr:
    """Null for a class that was dropped."""
    return labels.replace(dict(changes)) if changes else labels
