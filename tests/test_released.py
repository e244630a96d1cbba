"""What earlier releases stored, and programs written against them, must go on working."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import taxasieve

RELEASED = Path(__file__).with_name("released")
KINDS = ["classifier", "detector"]


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(RELEASED / "version-1.zip") as archive:
        archive.extractall(tmp_path / "old")
    return tmp_path / "old"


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
def test_version_1_results_give_the_same_counts(old, tmp_path, kind):
    taxasieve.count(old / f"{kind}-out", tmp_path / "counts.csv")
    expected = old / "expected" / f"{kind}-counts.csv"
    assert_same_table(tmp_path / "counts.csv", expected, tolerance=0.011)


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
