"""Copies a review to the results that another model is to give for the same images."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from taxasieve.core.files import atomic
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import changes_in
from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import MATCHER, Decisions, last_action, names_given
from taxasieve.store.review.following import anchor_audits
from taxasieve.store.review.reviewed import match_decisions


def revision_of(results: ResultsFolder) -> int:
    with Decisions(results.folder).transaction(write=False) as db:
        return last_action(db)


def has_own_work(folder: Path, revision: int) -> bool:
    """Whether a person has done anything in a review since it was copied at this revision."""
    query = "SELECT 1 FROM actions WHERE action > ? AND who != ?"
    with Decisions(folder).transaction(write=False) as db:
        return db.execute(query, (revision, MATCHER)).fetchone() is not None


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


def hand_over(results: ResultsFolder, folder: Path) -> None:
    """Each decision and check keeps its image's hash, by which `predict` finds its id there."""
    with (
        Decisions(results.folder).transaction(write=False) as db,
        atomic(Decisions(folder).path) as temporary,
        closing(sqlite3.connect(temporary)) as copy,
    ):
        db.backup(copy)
    match_decisions(as_there := replace(results, folder=folder))
    anchor_audits(as_there)
