"""How class-changes-3.sql was made. It runs on commit 1b25575 only, and the file is never remade.

    python tests/released/make_class_changes_3.py

That release rewrote its log when a class changed. The ids are those of `review_data.make_results`.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from taxasieve.data.class_changes import change_class
from taxasieve.data.decisions import Decisions
from taxasieve.data.group_labels import marks, save_marks

with tempfile.TemporaryDirectory() as folder:
    store = Decisions(folder)

    def decide(number, label, who="A"):
        return store.decide({f"s1/{number}.png": 10**6}, label, who=who)

    def mark(kind, number, label):
        save_marks(store, kind, [(f"s1/{number}.png", None)], label, "A")

    for number, label in enumerate(["Baetis", "Elmis", "bubble", "bubble", "bubble", "Leuctra"]):
        decide(number, label, f"P{number}")
    decide(6, None)
    for number, label in ((7, "Baetis"), (8, "bubble"), (9, "Leuctra")):
        mark("assumed", number, label)
    for number, label in ((10, "Baetis"), (11, "bubble"), (9, "Leuctra")):
        mark("rejected", number, label)
    change_class(store, "Baetis", "Mayfly", "B")
    decide(12, "Baetis")
    change_class(store, "Elmis", "Mayfly", "B")
    change_class(store, "bubble", None, "B")
    decide(3, "Leuctra")
    store.undo(decide(4, "Leuctra"), who="A")
    store.undo_all(change_class(store, "Leuctra", "Stonefly", "B"), who="B")
    store.undo_all(change_class(store, "Leuctra", None, "B"), who="B")
    print(store.states().sort("id").rows(), marks(store, "assumed"), marks(store, "rejected"))
    with closing(sqlite3.connect(store.path)) as db:
        lines = [*db.iterdump(), "PRAGMA user_version = 3;", ""]
    with Path(__file__).with_name("class-changes-3.sql").open("x") as file:
        file.write("\n".join(lines))
