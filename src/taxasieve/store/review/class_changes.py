"""Classes that were merged, renamed or dropped in a review.

A change is one entry in the log, and rewrites nothing. `ClassHistory` says what it does to a name.
"""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import Decisions, clean_name, names_given, new_action

# From a class's old name to its new one, or to None if it is dropped.
Changes = Mapping[str, str | None]


def change_class(
    store: Decisions, old: str, new: str | None, who: str, classes: Collection[str] = ()
) -> int:
    """Return the action. It is a merge if `new` is among today's `classes`, or those of the log."""
    new = None if new is None else clean_name(new, "label")
    if old == new:
        raise TaxasieveError(f"'{old}' already has that name.")
    with store.transaction(write=True) as db:
        in_use = ClassHistory.read(db).applied(names_given(db, undone=False))["label"]
        action = new_action(db, new, who, "classes", None)
        db.execute("INSERT INTO class_changes VALUES (?, ?)", (action, old))
        if new is not None and (new in classes or new in in_use):
            db.execute("INSERT INTO merges VALUES (?)", (action,))
    return action


def class_changes(store: Decisions) -> dict[str, str | None]:
    """What has become of each of a model's or an input's classes that was changed."""
    with store.transaction(write=False) as db:
        return changes_in(ClassHistory.read(db))


def changes_in(history: ClassHistory) -> dict[str, str | None]:
    today = {each.old: history.fate(each.old).name for each in history.changes}
    return {old: new for old, new in today.items() if old != new}


def composed(steps: Iterable[Changes]) -> dict[str, str | None]:
    """One change after another."""
    whole: dict[str, str | None] = {}
    for step in steps:
        whole = {**step, **{old: new and step.get(new, new) for old, new in whole.items()}}
    return {old: new for old, new in whole.items() if old != new}


def changed(labels: pl.Expr, changes: Changes) -> pl.Expr:
    """Null for a class that was dropped."""
    return labels.replace(dict(changes)) if changes else labels
