"""What earlier releases stored, and programs written against them, must go on working."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import taxasieve
from taxasieve.core.outputs import file_of
from taxasieve.imaging.synthetic import write_sample
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import is_run

RELEASED = Path(__file__).with_name("released")
KINDS = ["classifier", "detector"]


def assert_same_table(new, expected, columns=None, tolerance=1e-4):
    wanted = pl.read_csv(expected, columns=columns)
    assert_frame_equal(pl.read_csv(new).select(wanted.columns), wanted, abs_tol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_version_1_model_gives_the_same_answers(old, tmp_path, kind):
    taxasieve.predict(old / kind, old / "new", tmp_path / "out", threads=1)
    # Other processors round differently.
    expected = old / f"{kind}-out" / "predictions.csv"
    assert_same_table(tmp_path / "out" / "predictions.csv", expected, tolerance=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_results_give_the_same_counts(old, kind):
    """The intervals of unaudited samples now allow for drift, so they hold those of version 1."""
    before = pl.read_csv(old / "expected" / f"{kind}-counts.csv")
    results = taxasieve.Results.open(old / f"{kind}-out")
    usual, corrected = results.counts(), results.counts(method="corrected")
    assert usual["sample", "label", "count"].equals(before["sample", "label", "count"])
    audited = before["method"] == "audit"
    for column in ("estimate", "low", "high"):
        assert usual[column].filter(audited).equals(before[column].filter(audited))
    new, before = corrected.filter(~audited), before.filter(~audited)
    assert new["estimate"].to_list() == pytest.approx(before["estimate"].to_list(), abs=0.011)
    assert ((new["low"] <= before["low"]) & (before["high"] <= new["high"])).all()


def test_reading_version_1_changes_no_file(old, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in old.glob("*-out/**/*") if path.is_file()}

    before = contents()
    taxasieve.count(old / "classifier-out", tmp_path / "counts.csv")
    assert taxasieve.Results.open(old / "classifier-out").table().height == 169
    assert contents() == before


def test_version_1_results_gain_new_parts_and_keep_their_review(old, tmp_path):
    out = old / "classifier-out"
    manifest = json.loads((out / "manifest.json").read_text()) | {"inputs": []}
    (out / "manifest.json").write_text(json.dumps(manifest))
    write_sample(tmp_path / "more" / "day-4", {"detritus": 30, "needle": 26}, seed=9)
    (out / "parts" / "mine.parquet").write_text("mine")
    assert taxasieve.predict(old / "classifier", tmp_path / "more", out)["images"] == 169 + 56
    hashes = open_results(out).scan().select("pixel_hash").collect()
    assert hashes["pixel_hash"].null_count() == 169
    assert pl.read_csv(out / "predictions.new.csv").height == 225
    assert (out / "parts" / "mine.parquet").read_text() == "mine"
    taxasieve.audit(out, tmp_path / "checks.csv", draw=5, only="more/day-4")
    taxasieve.export(out, tmp_path / "rows.csv")
    assert_same_table(tmp_path / "rows.csv", old / "expected" / "table.csv")


def test_version_1_tables_are_kept_and_called_outdated_until_they_are_deleted(old, caplog):
    def predict():
        caplog.clear()
        taxasieve.predict(old / "classifier", old / "new", out)
        return "not up to date: 'predictions.csv'" in caplog.text

    table = (out := old / "classifier-out") / "predictions.csv"
    before = table.read_bytes()
    write_sample(old / "new" / "day-4", {"needle": 5}, seed=9)
    assert predict() and "no record of which files" in caplog.text
    assert predict() and table.read_bytes() == before
    for name in ("predictions.csv", "samples.csv"):
        (out / name).unlink()
    assert not predict() and not [*out.glob("*.new*")]
    assert pl.read_csv(table).height == 174


def test_version_1_results_give_way_to_another_models(old):
    out = old / "classifier-out"
    taxasieve.predict(old / "detector", old / "new", out, overwrite=True)
    assert open_results(out).validation().equals(open_results(old / "detector-out").validation())
    assert not (out / "summary.new.json").exists()


def test_version_1_results_and_their_review_follow_a_renamed_folder(old, tmp_path):
    out = old / "classifier-out"
    (old / "new" / "day-1").rename(old / "new" / "first day")
    assert taxasieve.predict(old / "classifier", old / "new", out)["images"] == 169
    for format in ("table", "audits"):
        taxasieve.export(out, found := tmp_path / f"{format}.csv", format=format)
        expected = pl.read_csv(old / "expected" / f"{format}.csv")
        expected = expected.with_columns(pl.col("id").str.replace("^day-1/", "first day/"))
        assert any(name.startswith("first day/") for name in expected["id"])
        rows = (each["id", "label"].sort("id").rows() for each in (pl.read_csv(found), expected))
        assert next(rows) == next(rows)


def test_a_version_1_run_is_replaced_but_not_the_files_added_to_it(old, tiny, caplog):
    mine = [old / "detector" / name for name in ("model/notes.txt", "plots/confusion-mine.png")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    taxasieve.train(old / "labelled", old / "detector", config=tiny, overwrite=True, threads=1)
    assert [path.read_text() for path in mine] == ["mine"] * 2
    assert not [*old.glob("detector/model/gate*"), *old.glob("detector/*/*.new*")]
    assert open_results(old / "detector" / "results").manifest.kind == "classifier"
    assert "no record of which files" in caplog.text and "'metrics.new.json'" in caplog.text
    for name in ("metrics.json", "config.toml"):
        (old / "detector" / name).unlink()
    assert is_run(open_results(old / "detector" / "results"))
    assert file_of(old / "detector", "metrics.json").name == "metrics.new.json"


@pytest.mark.parametrize("format", ["table", "audits"])
def test_version_1_decisions_and_audits_open_whole(old, tmp_path, format):
    taxasieve.export(old / "classifier-out", tmp_path / "rows.csv", format=format)
    assert_same_table(tmp_path / "rows.csv", old / "expected" / f"{format}.csv")


def test_version_1_studies_are_resumed_without_training(old):
    network = {"backbone": "test_resnet", "pretrained": False, "size": 32, "cut": 2, "int8": False}
    head = {"hidden": 16, "epochs": 5, "min_steps": 150, "batch": 32, "views": 2, "rate": 0.01}
    shared = {"config": {"network": network, "head": head}, "threads": 1}
    for name, study, options in (
        ("imbalance", taxasieve.study_imbalance, {"splits": 2, "methods": ["focal"]}),
        ("detection", taxasieve.study_detection, {"sets": 1, "seeds": 1, "methods": ["default"]}),
    ):
        before = json.loads((old / name / "study.json").read_text())
        assert study(old / "labelled", old / name, **options, **shared).keys() == before.keys()
        assert not (old / name / "cache").exists()


def test_a_program_written_for_version_1_runs(old, tmp_path):
    command = [sys.executable, RELEASED / "program_version_1.py", old, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
