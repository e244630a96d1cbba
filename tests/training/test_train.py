import json
import os
import shutil
import socket
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.synthetic import write_classes
from taxasieve.networks.features import FeatureCache
from taxasieve.prediction.model_folder import open_model
from taxasieve.reviewing.session import Session
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import open_reviewed
from taxasieve.training import cross_fitting
from taxasieve.training.heads.tasks import TrainingTask


def fingerprint(run):
    return open_model(run).manifest.fingerprint


def test_a_run_has_the_promised_files_and_has_learnt(run):
    metrics = json.loads((run / "metrics.json").read_text())
    predictions, split = (pl.read_csv(run / name) for name in ("predictions.csv", "split.csv"))
    assert set(predictions["id"]) == set(split.filter(split="test")["id"])
    assert metrics["accuracy"] == (predictions["label"] == predictions["prediction"]).mean() > 0.75
    assert predictions.select(pl.sum_horizontal("^score_.*$")).to_numpy() == pytest.approx(1, 1e-4)
    assert split.filter(label="star")["split"].to_list() == ["train", "train"]
    assert metrics["per_class"]["star"]["verdict"] == "not enough data"
    assert "drawn at random within each class" in (run / "report.html").read_text()
    assert open_results(run / "results").scan().collect().height == 282
    assert str(run.parent.parent) not in (run / "model" / "manifest.json").read_text()


def test_an_interrupted_run_resumes_from_its_features_to_the_same_model(run, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("taxasieve.training.run.writer.RunWriter.write_report", interrupt)
        taxasieve.train(None, tmp_path / "again", config=run / "config.toml", threads=1)
    assert not (tmp_path / "again" / "model").exists()
    monkeypatch.setattr(FeatureCache, "_extract", interrupt)
    taxasieve.train(None, tmp_path / "again", config=run / "config.toml", threads=1)
    assert fingerprint(tmp_path / "again") == fingerprint(run)


def test_a_finished_run_is_replaced_only_when_asked_and_keeps_its_reviews(
    run, shapes, tiny, tmp_path
):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "results" / "review").mkdir(exist_ok=True)
    (copy / "results" / "review" / "work").write_text("kept")
    with pytest.raises(TaxasieveError, match="--overwrite"):
        taxasieve.train(shapes, copy, config=tiny)
    # A table with a split that has no test rows, and with one image that is broken.
    split = pl.read_csv(run / "split.csv").filter(pl.col("split") != "test")
    table = split.select("label", "split", image=f"{shapes}/" + pl.col("id"))
    broken = pl.DataFrame({"label": ["chain"], "split": ["train"], "image": ["gone.png"]})
    pl.concat([table, broken]).write_csv(tmp_path / "labels.csv")
    metrics = taxasieve.train(tmp_path / "labels.csv", copy, config=tiny, overwrite=True, threads=1)
    assert metrics["scored_on"] == "validation"
    assert "validation images" in metrics["warnings"][0]
    assert any("the file is missing" in warning for warning in metrics["warnings"])
    assert pl.read_csv(copy / "split.csv").filter(id="gone.png")["split"].item() == "left out"
    assert (copy / "results" / "review" / "work").read_text() == "kept"


def test_a_failed_overwrite_leaves_the_earlier_run(run, shapes, tiny, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    monkeypatch.setattr(cross_fitting, "fit", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        taxasieve.train(shapes, copy, config=tiny, seed=9, overwrite=True)
    assert fingerprint(copy) == fingerprint(run)
    with pytest.raises(TaxasieveError, match="--overwrite"):
        taxasieve.train(shapes, copy, config=tiny)
    assert (copy / "config.toml").read_text() == (run / "config.toml").read_text()


def test_bad_data_gets_advice_and_leaves_nothing(shapes, tmp_path, cli):
    shutil.copytree(shapes / "chain", tmp_path / "one" / "chain")
    assert "only one class" in cli("train", tmp_path / "one", "-o", tmp_path / "r", ok=False).stderr
    for data, options, message in [
        (shapes / "chain", {}, "one folder per taxon"),
        (tmp_path / "nowhere", {}, "does not exist"),
        (shapes, {"specimen": "xyz(\\d)"}, "matches no path"),
        (shapes, {"recall": 0.9}, "--target"),
        (tmp_path, {}, "inside the data"),
        (shapes, {"previous": shapes}, "not a finished training run"),
    ]:
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.train(data, tmp_path / "r", **options)
    assert not (tmp_path / "r").exists()


def test_an_unreachable_hub_names_the_way_out(shapes, tmp_path, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        hub |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        hub |= {"HF_HUB_OFFLINE": "0"}
        # The hub's client waits most of a minute between its attempts.
        (tmp_path / "sitecustomize.py").write_text("import time; time.sleep = lambda seconds: None")
        paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
        hub |= {"PYTHONPATH": os.pathsep.join(paths)}
        options = "-o", tmp_path / "run", "--backbone", "resnet18.a1_in1k"
        done = cli("train", shapes, *options, ok=False, env=os.environ | hub)
    assert "Cannot download" in done.stderr and "--weights" in done.stderr


def test_fish_stay_on_one_side_and_get_votes(fishcam, tiny, tmp_path):
    metrics = taxasieve.train(
        fishcam / "images", tmp_path / "run", config=tiny, specimen=r"(\d{8}_\d{6})", threads=1
    )
    split = pl.read_csv(tmp_path / "run" / "split.csv")
    fish = split.group_by(pl.col("id").str.extract(r"/(\d+_\d+)_")).agg(pl.col("split").unique())
    assert fish.height == 104 and fish["split"].list.len().max() == 1
    assert metrics["items"] == split.filter(split="test").height
    assert metrics["vote"]["items"] == fish["split"].list.contains("test").sum()
    assert open_model(tmp_path / "run").manifest.colour


def test_classes_too_small_to_score_are_refused_before_training(tmp_path):
    write_classes(tmp_path / "data", {"star": 2, "needle": 1}, seed=0)
    with pytest.raises(TaxasieveError, match="needs 3 specimens"):
        taxasieve.train(tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_can_be_reviewed_from_inside_its_results(run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(run, tmp_path / "run") / "results")
    session = Session(open_reviewed(Path(".")))
    assert session.page("all", "star", None, 0)["items"][0]["id"].startswith("star/")


def test_a_checkpoint_depends_on_the_importance_values():
    rows, keys = np.arange(3), np.arange(3, dtype=np.uint64)
    tasks = (
        TrainingTask(rows=rows, answers=rows, outputs=3, originals=3, importance=[1, 1, x])
        for x in (1, 5)
    )
    assert len({task.name(keys) for task in tasks}) == 2
