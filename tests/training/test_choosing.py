"""`train` chooses its networks, and its saved heads learn from the validation images too."""

import json
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.imaging.image_set import ImageSet
from taxasieve.networks.dinov2 import trunk as dinov2
from taxasieve.networks.features import FeatureCache
from taxasieve.prediction.model_folder import open_model
from taxasieve.training import choosing
from taxasieve.training.classifier import _lead_of_changes
from taxasieve.training.config import DINOV2, SIEVENET, Network
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.recipes import resolve, to_toml
from taxasieve.training.trainer import Trainer


@pytest.fixture
def brief(tiny):
    return {"views": 2, "head": tiny["head"] | {"views": 1}}


@pytest.fixture
def at_hand(dinov2_file, monkeypatch):
    monkeypatch.setattr(dinov2, "published_file", lambda: dinov2_file)
    monkeypatch.setattr(choosing, "_SIZES", (112,))


def test_invertebrates_get_dinov2_without_a_look_at_the_test(
    animals, brief, at_hand, tmp_path, monkeypatch
):
    looked, get, choose = set(), FeatureCache.get, choosing.choose_networks

    def watched(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                FeatureCache, "get", lambda c, rows, *x: looked.update(rows) or get(c, rows, *x)
            )
            return choose(*arguments)

    monkeypatch.setattr(choosing, "choose_networks", watched)
    metrics = taxasieve.train(animals, run := tmp_path / "run", config=brief, threads=1)
    trial, split = metrics["network_trial"], pl.read_csv(run / "split.csv")["split"]
    assert DINOV2 in trial["chosen"] and set(split.gather(list(looked))) == {"train", "val"}
    assert trial["macro_f1"][trial["chosen"]] > trial["macro_f1"][f"{SIEVENET} at 64 px"] + 0.02
    assert "times as long to predict" in (run / "report.html").read_text(encoding="utf-8")
    saved = resolve(run / "config.toml", {}, choosing=True)
    assert not saved.choose_networks and saved.every_network[-1].backbone == DINOV2
    assert "Oquab and others 2024" in taxasieve.publish(run, tmp_path / "paper")


def test_offline_it_goes_on_and_says_what_that_costs(animals, brief, tmp_path):
    metrics = taxasieve.train(animals, tmp_path / "run", config=brief, threads=1)
    (said,) = (each for each in metrics["warnings"] if "SieveNet alone" in each)
    assert "--backbone dinov2-small --weights" in said and metrics["network_trial"] is None
    assert resolve(tmp_path / "run" / "config.toml", {}).choose_networks


def test_a_model_with_a_second_look_predicts_by_itself_as_it_scored(
    shapes, tiny, dinov2_file, tmp_path
):
    weights = shutil.copy(dinov2_file, tmp_path / "weights")
    second = {"backbone": DINOV2, "size": 28, "weights": str(weights)}
    config = tiny | {"second_look": second, "split": {"val": 0.35}}
    taxasieve.train(shapes, run := tmp_path / "run", config=config, threads=1)
    shutil.rmtree(run / "cache")
    weights.unlink()
    program = f"""
import sys, taxasieve
taxasieve.predict("run", {str(shapes)!r}, "out", threads=1)
assert not {{"torch", "huggingface_hub"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    scored, again = (pl.read_csv(tmp_path / each / "predictions.csv") for each in ("run", "out"))
    again = scored.select("id").join(again, "id", maintain_order="left")
    assert again["confidence"].to_numpy() == pytest.approx(scored["confidence"], abs=1e-3)
    assert open_model(run).manifest.second.size == 28
    assert "takes a second look at" in (run / "report.html").read_text(encoding="utf-8")


def test_a_detector_on_dinov2_has_sievenet_as_its_gate():
    from taxasieve.training.detectors.levels import gate_config

    gate = gate_config(resolve(None, {"network": {"backbone": DINOV2, "weights": "w"}})).network
    assert (gate.backbone, gate.weights, gate.size) == (SIEVENET, None, 32)


@pytest.mark.parametrize(
    ("given", "chooses"),
    [
        ({}, True),
        ({"recipe": "accurate", "seed": 3}, True),
        ({"recipe": "fast"}, False),
        ({"network": {"backbone": SIEVENET}}, False),
        ({"network": {"size": 48}}, False),
        ({"companions": [{"size": 48}]}, False),
        ({"choose_networks": False}, False),
    ],
)
def test_only_what_is_left_open_is_chosen(given, chooses):
    assert resolve(given, {"network": {"backbone": None}}, choosing=True).choose_networks == chooses


@pytest.mark.parametrize("look", ["network", "second_look"])
@pytest.mark.parametrize(
    "options",
    [
        {"network": {"backbone": SIEVENET}},
        {"recipe": "fast"},
        {"recipe": "accurate"},
        {"minutes": 5},
        {"detector": {"targets": ["a"]}},
    ],
)
def test_a_trials_choice_is_kept_until_the_options_ask_for_another_model(options, look, tmp_path):
    choice = {look: Network(backbone=DINOV2, size=112), "networks_chosen": True}
    saved = resolve(None, {"precision": 0.8}).model_copy(update=choice)
    (file := tmp_path / "config.toml").write_text(to_toml(saved), encoding="utf-8")
    assert resolve(file, {"recipe": "quick"}, choosing=True) == saved
    assert resolve(file, options, choosing=True) == resolve(
        {"precision": 0.8}, options, choosing=True
    )


@pytest.mark.parametrize("recipe", ["quick", "accurate"])
@pytest.mark.parametrize("options", [{}, {"minutes": 5}])
def test_a_trial_that_is_still_open_gives_way_to_an_edited_network(recipe, options):
    saved = tomllib.loads(to_toml(resolve({"recipe": recipe}, {}, choosing=True)))
    assert resolve(saved, options, choosing=True).choose_networks
    saved["network"]["size"] = 96
    edited = resolve(saved, options, choosing=True)
    assert (edited.choose_networks, edited.network.size) == (False, 96)


def test_a_second_look_that_the_user_wrote_stays_under_another_recipe():
    assert resolve({"second_look": {"backbone": DINOV2}}, {"recipe": "fast"}).second_look


def test_a_detectors_trial_is_judged_on_its_targets(animals, brief, tmp_path):
    items = load_labelled(resolve(None, {"data": animals}), 1).items
    labels = sorted(items["label"].unique())
    unnamed = items.with_columns(label=pl.when(pl.col("label") != labels[-1]).then("label"))
    config = resolve(brief, {"detector": {"targets": labels[:2]}})
    trainer, subsets = Trainer(ImageSet.of(unnamed), tmp_path, 1), np.zeros(items.height, np.int8)
    sample = choosing._Sample(trainer, config, subsets)
    assert (len(sample.rows), sample.judged) == (320, 80)
    # The unlabelled background is class 0, and the targets follow. All others are misnamed.
    truth = sample._truth[sample.tested]
    assert sample.macro_f1(np.eye(8)[np.where(np.isin(truth, (1, 2)), truth, 0)]) == 1


@pytest.mark.parametrize(
    ("scores", "chosen"),
    [
        ((0.70, 0.60, 0.715, 0.60, 0.715), 0),
        ((0.70, 0.60, 0.73, 0.60, 0.735), 2),
        ((0.50, 0.70, 0.65, 0.705, 0.66), 1),
        ((0.50, 0.70, 0.70, 0.80, 0.75), 3),
        ((0.50, 0.70, 0.70, 0.80, 0.795), 4),
    ],
)
def test_the_quickest_of_the_best_options_is_chosen(scores, chosen):
    ours, small, large = Network(), *(Network(backbone=DINOV2, size=n) for n in (112, 168))
    ways = (ours, None), (small, None), (ours, small), (large, None), (ours, large)
    options = [choosing.Option(*way, score) for way, score in zip(ways, scores, strict=True)]
    assert choosing._best(options, 0.02) is options[chosen]


def test_sievenet_stays_where_nothing_else_was_tried():
    only = choosing.Option(Network(), None, 0.99)
    assert choosing._best([only], -np.inf) is only


@pytest.mark.parametrize("test", [0.2, 0.0])
def test_validation_images_are_learnt_last_and_judged_before(
    shapes, tiny, tmp_path, monkeypatch, test
):
    items = taxasieve.read(shapes).filter(pl.col("label") != "star")
    split = np.array(["train", "train", "train", "val", "test" if test else "train"])
    table = items.select("label", image="path", split=split[np.arange(items.height) % 5])
    # Only a head that has learnt from the validation images can give them these labels.
    misled = (pl.col("split") == "val") & (pl.col("label") == "needle")
    table = table.with_columns(label=pl.when(misled).then(pl.lit("chain")).otherwise("label"))
    learnt, train_head = [], Trainer.train_head

    def watched(trainer, trunk, task, *rest, **more):
        learnt.append(set(trainer.image_set.items["split"].gather(task.rows)))
        return train_head(trainer, trunk, task, *rest, **more)

    monkeypatch.setattr(Trainer, "train_head", watched)
    config = tiny | {"split": {"test": test}}
    taxasieve.train(table, run := tmp_path / "run", config=config, threads=1)
    assert learnt[-1] == ({"train", "val"} if test else {"train"})
    assert all(each == {"train"} for each in learnt[:-1])
    rows = taxasieve.Results.open(run).table().join(table, left_on="id", right_on="image")
    drawn_as_needles = rows.filter(pl.col("id").str.contains("needle"), split="val")
    assert (drawn_as_needles["prediction"] == "needle").mean() > 0.8
    made = json.loads((run / "model" / "manifest.json").read_text())["provenance"]
    assert made["training_images"] == table.filter(pl.col("split").is_in(learnt[-1])).height


@pytest.mark.parametrize("changes", [9, 20, 200])
def test_a_second_look_reaches_nearly_all_changes_that_validation_did_not_show(changes):
    rng, missed = np.random.default_rng(0), []
    for _ in range(300):
        before = np.c_[rng.exponential(size=changes), np.zeros(changes)]
        missed.append(np.exp(-_lead_of_changes(before, -before)))
    assert 0.01 < np.mean(missed) < 0.04
