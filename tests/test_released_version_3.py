"""What the release with format version 3 stored must go on working."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from station_data import bin_name, write_bin

import taxasieve
from taxasieve.station import record
from taxasieve.station.series import every_series
from taxasieve.station.status import status


def assert_same_table(new, expected, tolerance=1e-4):
    wanted = pl.read_csv(expected)
    assert_frame_equal(pl.read_csv(new).select(wanted.columns), wanted, abs_tol=tolerance)


@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_a_model_gives_the_same_answers_and_its_results_the_same_counts(old_3, tmp_path, kind):
    taxasieve.predict(old_3 / kind, old_3 / "new", tmp_path / "out", threads=1)
    # Other processors round differently.
    expected = old_3 / f"{kind}-out" / "predictions.csv"
    assert_same_table(tmp_path / "out" / "predictions.csv", expected, tolerance=0.02)
    taxasieve.count(old_3 / f"{kind}-out", tmp_path / "counts.csv")
    assert_same_table(tmp_path / "counts.csv", old_3 / "expected" / f"{kind}-counts.csv")


def test_decisions_groups_and_audits_open_whole(old_3, tmp_path):
    for name in ("classifier-out", "tinted-out", "explored"):
        taxasieve.export(old_3 / name, tmp_path / f"{name}.csv")
        assert_same_table(tmp_path / f"{name}.csv", old_3 / "expected" / f"{name}-table.csv")
    taxasieve.export(old_3 / "classifier-out", tmp_path / "audits.csv", format="audits")
    assert_same_table(tmp_path / "audits.csv", old_3 / "expected" / "audits.csv")


def test_results_in_colour_are_doubted_until_they_are_predicted_again(old_3, tmp_path, caplog):
    out, doubt = old_3 / "tinted-out", "a release before 0.4 predicted them"
    taxasieve.count(old_3 / "tinted", tmp_path / "of-the-run.csv")
    assert doubt not in caplog.text
    counts = taxasieve.count(out, tmp_path / "counts.csv")
    assert doubt in caplog.text and counts["note"].str.contains("may be far off").all()
    caplog.clear()
    taxasieve.export(out, tmp_path / "before.csv")
    assert doubt in caplog.text
    with pytest.raises(taxasieve.TaxasieveError, match=doubt):
        taxasieve.publish(old_3 / "tinted", tmp_path / "paper", results=out)

    shutil.move(old_3 / "tinted-new" / "day-3", tmp_path)
    summary = taxasieve.predict(old_3 / "tinted", old_3 / "tinted-new", out, threads=1)
    assert (summary["classified"], summary["images"]) == (96, 144)
    assert "The answers for 'day-3' may be far off" in summary["warnings"][0]
    shutil.move(tmp_path / "day-3", old_3 / "tinted-new")
    caplog.clear()
    assert taxasieve.predict(old_3 / "tinted", old_3 / "tinted-new", out)["classified"] == 48
    counts = taxasieve.count(out, tmp_path / "counts.csv", overwrite=True)
    assert doubt not in caplog.text and "audit" in counts["method"]
    taxasieve.export(out, tmp_path / "rows.csv")
    tables = (tmp_path / "rows.csv", old_3 / "expected" / "tinted-out-table.csv")
    assert_frame_equal(*(pl.read_csv(each)["id", "label"].sort("id") for each in tables))


def test_an_explored_folder_goes_on_with_its_labels(old_3, tmp_path):
    found = taxasieve.explore(old_3 / "new", old_3 / "explored", threads=1)
    assert (found["images"], found["unreadable"]) == (144, 0)
    taxasieve.export(old_3 / "explored", tmp_path / "rows.csv")
    tables = (tmp_path / "rows.csv", old_3 / "expected" / "explored-table.csv")
    assert_frame_equal(*(pl.read_csv(each)["id", "label"].sort("id") for each in tables))


def test_a_migrated_station_has_the_columns_of_a_new_one(old_3, tmp_path):
    def columns(folder):
        query = """SELECT m.name, c.name, c.type
            FROM sqlite_master AS m, pragma_table_info(m.name) AS c
            WHERE m.type = 'table' ORDER BY m.name, cid"""
        with record.opened(folder) as db:
            return db.execute(query).fetchall()

    assert columns(old_3 / "station") == columns(tmp_path)


def test_a_station_goes_on_with_its_series_and_its_alert(old_3):
    def watch():
        given = {"counts": counts, "taxa": old_3 / "taxa.csv", "settle": 0, "overwrite": True}
        folders = old_3 / "classifier", old_3 / "bins", old_3 / "station"
        found = taxasieve.watch(*folders, once=True, **given)
        return [(each["event"], each["sample"]) for each in found if each["kind"] == "level"]

    counts = old_3 / "counts.csv"
    stored = record.path_of(old_3 / "station").read_bytes()
    with record.opened(old_3 / "station", write=False) as db:
        found = status(db, every_series(db))
    on = [(each["taxon"], each["sample"]) for each in found["standing"] if each["kind"] == "level"]
    assert on == [("needle", bin_name(2))] and found["messages"][-1]["event"] == "start"
    assert record.path_of(old_3 / "station").read_bytes() == stored

    assert watch() == []
    # An estimate above its level is now "probably above".
    wanted = (old_3 / "station-counts.csv").read_text().replace("possibly", "probably")
    assert_same_table(counts, wanted.encode(), tolerance=0.02)
    write_bin(old_3 / "bins", 3, {"detritus": 8})
    assert watch() == [("end", bin_name(3))]
