"""Copies a review to the results that another model is to give for the same images."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from taxasieve.core.files import atomic
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import changes_in
from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import MATCHER, Decisions, last_action, names_given
from taxasieve.store.review.following import anchor_audits
from taxasieve.store.review.reviewed import match_decisions


class ReviewState(NamedTuple):
    """The last action, and whether each audit was abandoned."""

    revision: int
    audits: list[bool]


def state_of(folder: Path) -> ReviewState:
    with (store := Decisions(folder)).transaction(write=False) as db:
        revision = last_action(db)
    return ReviewState(revision, [each.abandoned for each in store.audits()])


def has_own_work(folder: Path, copied: ReviewState) -> bool:
    """Whether a person has done anything in a review since it was `copied`."""
    if not (store := Decisions(folder)).path.exists():
        return False
    query = "SELECT 1 FROM actions WHERE action > ? AND who != ?"
    with store.transaction(write=False) as db:
        acted = db.execute(query, (copied.revision, MATCHER)).fetchone() is not None
    return acted or state_of(folder).audits != copied.audits


def reused_names(results: ResultsFolder) -> list[str]:
    """Today's classes whose name once was another's.

    A review takes a model's classes by their first meaning, so it cannot serve one that has these.
    """
    with Decisions(results.folder).transaction(write=False) as db:
        history = ClassHistory.read(db)
        given = history.applied(names_given(db, undone=False))["label"]
    changes = changes_in(history)
    today = {*given, *(changes.get(name, name) for name in results.manifest.classes)}
    return sorted(changes.keys() & today)


def hand_over(results: ResultsFolder, folder: Path) -> ReviewState:
    """Each decision and check keeps its image's hash, by which `predict` finds its id there."""
    with (
        Decisions(results.folder).transaction(write=False) as db,
        atomic(Decisions(folder).path) as temporary,
        closing(sqlite3.connect(temporary)) as copy,
    ):
        db.backup(copy)
    match_decisions(as_there := replace(results, folder=folder))
    anchor_audits(as_there)
    return state_of(folder)
