"""The recipe `accurate` fine-tunes DINOv2, where there is time for it."""

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import taxasieve
from taxasieve.networks.dinov2 import trunk as dinov2
from taxasieve.networks.dinov2.weights import load
from taxasieve.training import choosing
from taxasieve.training.budget import Budget
from taxasieve.training.config import DINOV2
from taxasieve.training.finetuning.dinov2 import DinoV2Tuning
from taxasieve.training.recipes import resolve


@pytest.mark.parametrize(
    ("images", "options", "sizes"),
    [
        (4_000, {"recipe": "accurate"}, [112, 168, 224]),
        (4_000, {"recipe": "accurate", "minutes": 30}, [112, 168]),
        (20_000, {"recipe": "accurate"}, [84]),
        (270_000, {"recipe": "accurate", "minutes": 120}, []),
        (100, {"recipe": "quick"}, []),
        (100, {"recipe": "accurate", "detector": {"targets": ["a"], "per_target": True}}, []),
    ],
)
def test_its_size_follows_the_images_and_the_minutes(images, options, sizes):
    assert choosing._sizes_to_fine_tune(resolve(None, options), images) == sizes


def test_it_is_tuned_once_on_training_images_and_saved_whole(
    animals, tiny, dinov2_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(dinov2, "published_file", lambda: dinov2_file)
    monkeypatch.setattr(choosing, "_SIZES", (28,))
    monkeypatch.setattr(choosing, "TUNING", dinov2.TUNING | {"epochs": 1, "frozen_stages": 10})
    # SieveNet stays as it comes.
    monkeypatch.setattr(Budget, "for_tuning", lambda _, x, *rest: 99 * (x.settings.size == 28))
    tuned, finish = [], DinoV2Tuning.finish
    monkeypatch.setattr(DinoV2Tuning, "finish", lambda x: tuned.append(x.task.rows) or finish(x))
    config, run = {"views": 1, "head": tiny["head"] | {"views": 1}}, tmp_path / "run"
    taxasieve.train(animals, run, recipe="accurate", config=config, threads=1)

    (rows,) = tuned
    assert set(pl.read_csv(run / "split.csv")["split"].gather(rows)) == {"train"}
    assert resolve(run / "config.toml", {}).second_look.timed
    page = (run / "report.html").read_text(encoding="utf-8")
    assert f"{DINOV2} at 28 px (fine-tuned, int8) takes a second look" in page

    methods = taxasieve.publish(run, tmp_path / "paper")
    assert f"at 64 pixels and {DINOV2} at 28 pixels" in methods and "size of the last" in methods

    before, after = safetensors.numpy.load_file(dinov2_file), run / "model"
    after = load(after / "second-trunk.safetensors").tensors
    moved = {name for name, x in before.items() if (x.astype(np.float16) != after[name]).any()}
    assert {name.split(".")[2] for name in moved} == {"10", "11"}

    taxasieve.predict(run, animals, tmp_path / "out", threads=1)
    scored, again = (pl.read_csv(tmp_path / each / "predictions.csv") for each in ("run", "out"))
    again = scored.select("id").join(again, "id", maintain_order="left")
    assert again["confidence"].to_numpy() == pytest.approx(scored["confidence"], abs=1e-3)
