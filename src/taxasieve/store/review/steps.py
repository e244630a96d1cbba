"""A step is what one key does in the review page: it is saved once, and undone whole.

The page names each step before it sends it. So one whose answer was lost can be sent again, or
undone, without knowing whether it arrived.
"""

import json
import sqlite3
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import ConflictError, Decisions, last_action


class Step(NamedTuple):
    """`class_revision` is the `ClassHistory.revision` that the page had when it was taken."""

    name: str
    who: str
    class_revision: int


class _Joined(Decisions):
    """The same decisions, as part of a transaction that is open already."""

    def __init__(self, store: Decisions, db: sqlite3.Connection) -> None:
        self.path, self._db = store.path, db

    def transaction(self, write: bool) -> AbstractContextManager[sqlite3.Connection]:
        return nullcontext(self._db)


def take_step(
    store: Decisions,
    step: Step,
    labels: Collection[str | None],
    work: Callable[[Decisions], dict[str, Any]],
) -> dict[str, Any]:
    """Save all that `work` does to the store that it is given, or nothing, and return its answer.

    `labels` are the class names that it uses. A step that is known only gets its first answer.
    """
    with store.transaction(write=True) as db:
        if known := db.execute("SELECT answer FROM steps WHERE step = ?", [step.name]).fetchone():
            if known[0] is None:
                raise ConflictError("Nothing was saved: that step was undone before it arrived.")
            return dict(json.loads(known[0]))
        names = {label.strip() for label in labels if label}
        if reason := ClassHistory.read(db).outdated(names, step.class_revision):
            raise ConflictError(f"Nothing was saved: {reason}. Choose the label again.")
        first = last_action(db) + 1
        answer = work(_Joined(store, db))
        values = step.name, first, last_action(db), json.dumps(answer)
        db.execute("INSERT INTO steps VALUES (?, ?, ?, ?, 0)", values)
    return answer


def undo_step(store: Decisions, name: str, who: str) -> bool:
    """Take a step back, unless that was done before. False if it never arrived: now it cannot."""
    with store.transaction(write=True) as db:
        db.execute("INSERT OR IGNORE INTO steps VALUES (?, 1, 0, NULL, 1)", [name])
        query = "SELECT first, last, answer NOT NULL, undone FROM steps WHERE step = ?"
        first, last, arrived, undone = db.execute(query, [name]).fetchone()
        if not undone:
            _Joined(store, db).undo_all(range(first, last + 1), who=who)
            db.execute("UPDATE steps SET undone = 1 WHERE step = ?", [name])
    return bool(arrived)
