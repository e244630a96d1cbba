import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest
from review_data import audit_estimates, current_decisions, decide, make_results

from taxasieve.core.errors import TaxasieveError
from taxasieve.store.items import ITEM_SCHEMA
from taxasieve.store.review.decisions import ConflictError, Decisions
from taxasieve.store.review.reviewed import items_with


def standing(store):
    return {
        row[0]: row[1:] for row in store.states().filter("decided")["id", "label", "who"].rows()
    }


def test_undo_restores_the_earlier_label_and_its_author(tmp_path):
    store = Decisions(tmp_path)
    (first,) = store.decide_all({" Elmis ": {"a": 0, "b": 0}}, who="Ann")
    (second,) = store.decide_all({None: {"a": first, "c": 0}}, who="Bo")
    assert standing(store) == {"a": (None, "Bo"), "b": ("Elmis", "Ann"), "c": (None, "Bo")}
    with pytest.raises(ConflictError, match="Bo marked it 'unsure'"):
        store.undo_all([first], who="Ann")
    store.undo_all([second], who="Bo")
    assert standing(store) == {"a": ("Elmis", "Ann"), "b": ("Elmis", "Ann")}
    store.undo_all([first], who="Ann")
    assert standing(store) == {}


def test_of_two_writers_one_wins_and_the_other_saves_nothing(tmp_path):
    def attempt(number):
        try:
            return Decisions(tmp_path).decide_all({"x": {f"own{number}": 0, "a": 0}}, who="Ann")
        except ConflictError:
            return None

    with ThreadPoolExecutor(6) as pool:
        assert sum(action is not None for action in pool.map(attempt, range(6))) == 1
    assert len(standing(Decisions(tmp_path))) == 2


@pytest.mark.parametrize("label", ["", "  ", "a\tb", "x" * 201, "\ud800"])
def test_a_label_is_one_short_line(tmp_path, label):
    with pytest.raises(TaxasieveError, match="label must"):
        Decisions(tmp_path).decide_all({label: {"a": 0}}, who="Ann")


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    store = Decisions(tmp_path)
    store.create()
    with closing(sqlite3.connect(store.path)) as db:
        db.execute("PRAGMA user_version = 6")
    with pytest.raises(TaxasieveError, match="format version 6"):
        store.states()
    store.path.write_text("not a database" * 100)
    with pytest.raises(TaxasieveError, match="restore it"):
        store.states()


def test_unreviewed_results_give_empty_tables_and_stay_untouched(tmp_path):
    results, _ = make_results(tmp_path / "out")
    assert current_decisions(results).is_empty()
    assert audit_estimates(results) == []
    assert items_with(results, current_decisions(results)).columns == [
        *ITEM_SCHEMA,
        "pixel_hash",
        "rejected_detection",
    ]
    assert not (results.folder / "review").exists()


def test_decisions_say_who_and_when_and_lost_images_are_named(tmp_path, caplog):
    results, _ = make_results(tmp_path / "out")
    decide(results, {"s1/0.png": "Elmis", "gone.png": "Elmis"}, who="Åsa")
    (row,) = current_decisions(results).to_dicts()
    assert abs((datetime.now(UTC) - row.pop("time")).total_seconds()) < 600
    assert row == {
        "id": "s1/0.png",
        "label": "Elmis",
        "unsure": False,
        "who": "Åsa",
    }
    assert "gone.png" in caplog.text


def test_training_gets_every_view_and_the_rejected_detections(tmp_path):
    def two_views(rows):
        return pl.concat([rows, rows.with_columns(view=pl.col("view") + 1)])

    classes = ["Baetis", "Elmis", "other"]
    results, _ = make_results(tmp_path / "out", classes=classes, kind="detector", edit=two_views)
    rows = results.scan().filter(view=0).collect()
    found, missed = (rows.filter(prediction=name)["id"] for name in ("Baetis", "other"))
    labels = {found[0]: "Baetis", found[1]: "Elmis", found[2]: "detritus", missed[0]: "other"}
    decide(results, labels | {found[3]: None})
    items = items_with(results, current_decisions(results).drop_nulls("label"))
    assert items.height == 8
    assert dict(items["id", "label"].rows()) == labels
    assert set(items.filter("rejected_detection")["id"]) == {found[2]}
