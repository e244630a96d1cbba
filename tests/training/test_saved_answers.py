"""The report's answers are those that `predict` gives, whatever the images and the recipe."""

import json
import shutil
import zipfile
from contextlib import nullcontext

import cv2
import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.embeddings import store
from taxasieve.evaluation import score_plots, scoring
from taxasieve.imaging import synthetic, viewing
from taxasieve.imaging.preprocessing import MEASURES, measure, prepare
from taxasieve.networks.features import FeatureCache
from taxasieve.prediction.cascade import Predictions
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.images import decode, from_memory
from taxasieve.store.individuals import individuals
from taxasieve.store.results import open_results
from taxasieve.training.recipes import RECIPES
from taxasieve.training.run.saved_answers import _require_alike
from taxasieve.training.run.writer import RunWriter

TAXA = ("round cell", "oval cell", "needle")
ANSWER = ["prediction", "confidence", "needs_review", "rejected", "novelty"]


def tinted(grey, tint):
    return (grey[..., None] * tint).astype(np.uint8)


def cut_out(pixels):
    planes = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
    return np.dstack([planes, np.where(planes[..., 1] > 190, 0, 255).astype(np.uint8)])


# How each kind of file is made from a grey drawing. The faint tint is too little to be colour.
GREY = {
    "grey.png": lambda grey: grey,
    "faint.jpg": lambda grey: tinted(grey, (0.97, 1, 0.98)),
    "dark.png": lambda grey: 215 - grey.clip(0, 215),
    "16-bit.png": lambda grey: grey.astype(np.uint16) * 16,
    "transparent.png": cut_out,
}
COLOUR = {
    "grey.png": lambda grey: grey,
    "colour.jpg": lambda grey: np.dstack([grey, grey, np.full_like(grey, 205)]),
    "tinted.png": lambda grey: tinted(grey, (0.3, 1, 0.35)),
    "dark.jpg": lambda grey: tinted(215 - grey.clip(0, 215), (1, 0.6, 0.3)),
    "16-bit.tif": lambda grey: tinted(grey, (1, 1, 0.5)).astype(np.uint16) * 16,
    "transparent.png": lambda grey: cut_out(tinted(grey, (0.5, 1, 1))),
}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Each kind is in each part of the split. Only one training image needs all 16 bits."""
    rng, folders = np.random.default_rng(0), {}
    for name, kinds in (("grey", GREY), ("colour", COLOUR)):
        folder, rows = folders.setdefault(name, tmp_path_factory.mktemp(name)), []
        for split in ["train"] * 4 + ["val", "val", "test"]:
            for taxon, kind in ((taxon, kind) for taxon in TAXA for kind in kinds):
                rows.append((image := f"{len(rows)}{kind}", taxon, split))
                cv2.imwrite(folder / image, kinds[kind](synthetic.draw(taxon, rng)))
        cv2.imwrite(folder / "bright.png", synthetic.draw("needle", rng).astype(np.uint16) * 257)
        rows = [("bright.png", "needle", "train"), *rows]
        table = pl.DataFrame(rows, ["image", "label", "split"], orient="row")
        table.write_csv(folder / "labels.csv")
        table.filter(split="test").select("image").write_csv(folder / "test.csv")
    return folders


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take most of a tiny training's time."""
    monkeypatch.setattr(score_plots, "draw_all", lambda *arguments: {})
    monkeypatch.setattr(scoring, "render_report", lambda *arguments: "")


def settings(name, tiny, tiny_timm):
    brief = {"epochs": 1, "batch": 32}
    timm = {"network": tiny_timm["network"] | {"fine_tuning": brief}, "head": tiny["head"]}
    return {
        "quick": tiny | {"views": 8},
        "fast": tiny | {"recipe": "fast"},
        "accurate": tiny
        | {"recipe": "accurate", "views": 2, "companions": [{"backbone": "sievenet-2", "size": 32}]}
        | {"network": {"size": 32, "fine_tuning": brief}},
        "detector": tiny | {"detector": {"targets": TAXA[1:], "gate_size": 16, "recall": 0.8}},
        "inception-reference": timm | {"recipe": name},
        "background-resampling": timm
        | {"recipe": name, "detector": {"targets": TAXA[1:], "mining_epochs": 1, "gamma": 0.5}},
    }[name]


@pytest.mark.parametrize(
    ("name", "images"), [("quick", "grey"), *((name, "colour") for name in (*RECIPES, "detector"))]
)
def test_predict_gives_the_reports_answers(sets, tiny, tiny_timm, tmp_path, cli, images, name):
    data, run = sets[images], tmp_path / "run"
    config = settings(name, tiny, tiny_timm) | {"find_specimens": False}
    metrics = taxasieve.train(data / "labels.csv", run, config=config, threads=1)
    assert open_model(run).manifest.colour == (images == "colour")
    cli("predict", run, data / "test.csv", "-o", tmp_path / "out", "--threads", 1)
    reported, found = (
        pl.read_csv(x / "predictions.csv").sort("id") for x in (run, tmp_path / "out")
    )
    assert_frame_equal(found["id", *ANSWER], reported["id", *ANSWER], abs_tol=2e-3)
    assert metrics["accuracy"] == pytest.approx((found["prediction"] == reported["label"]).mean())
    assert reported["confidence"].n_unique() > 5


def test_a_deep_image_keeps_its_answer_and_its_hash_in_any_company(sets, tiny, tmp_path):
    data = sets["grey"]
    taxasieve.train(data / "labels.csv", tmp_path / "run", config=tiny, threads=1)
    reported = pl.read_csv(tmp_path / "run" / "predictions.csv")
    name, confidence = reported.filter(pl.col("id").str.contains("16-bit"))["id", "confidence"].row(
        0
    )
    model, samples = taxasieve.Model.load(tmp_path / "run"), cv2.imread(data / name, -1)
    assert model.predict([data / name, samples])["confidence"].to_list() == pytest.approx(
        [confidence] * 2, abs=1e-3
    )
    taxasieve.predict(tmp_path / "run", data / name, tmp_path / "out", threads=1)
    taxasieve.explore(data / name, tmp_path / "explored", threads=1)
    hashes = (
        open_results(tmp_path / x).scan().collect()["pixel_hash"] for x in ("out", "explored")
    )
    assert next(hashes).item() == next(hashes).item()


@pytest.mark.parametrize(
    ("value", "usual", "level"),
    [(4000, 65535, 16), (4000, None, 249), (200, 4095, 12), (60000, 4095, 233), (0.5, 4095, 128)],
)
def test_a_models_white_serves_every_image_that_fits_it(value, usual, level):
    assert from_memory(np.full((2, 2), value), usual=usual)[0, 0] == level


def test_a_transparent_colour_is_the_same_in_memory(tmp_path):
    pixels = np.zeros((8, 8, 3), np.uint8)
    pixels[2:5] = 30, 90, 60
    Image.fromarray(pixels).save(path := tmp_path / "keyed.png", transparency=(0, 0, 0))
    with Image.open(path) as image:
        assert np.array_equal(found := from_memory(image), decode(path.read_bytes()))
    assert found[0, 0].tolist() == [255] * 3


def test_an_organism_on_a_tinted_background_is_measured_in_grey():
    pixels = np.full((20, 30, 3), (90, 250, 120), np.uint8)  # 187 in grey, and 153 on average.
    pixels[5:10, 5:15] = 37
    found = dict(zip(MEASURES, measure([prepare(pixels, colour=True)])[0], strict=True))
    expected = {"area": np.log(51), "ink": np.log1p(50 * 150 / 255), "background": 187}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_stored_colour_model_gives_its_reports_answers_and_no_alarm(old_3, tmp_path, caplog):
    taxasieve.predict(old_3 / "tinted", old_3 / "tinted-labelled", tmp_path / "out", threads=1)
    reported = pl.read_csv(old_3 / "tinted" / "predictions.csv")["id", *ANSWER]
    found = reported.select("id").join(pl.read_csv(tmp_path / "out" / "predictions.csv"), "id")
    assert_frame_equal(found["id", *ANSWER].sort("id"), reported.sort("id"), abs_tol=0.02)
    assert "unlike" not in caplog.text and "drifted" not in caplog.text
    names = "tinted", "classifier", "detector"
    assert [open_model(old_3 / x).manifest.was_mismeasured for x in names] == [True, False, False]


def test_only_a_space_in_colour_of_an_earlier_release_is_made_again(old_3):
    assert store.is_embedded(results := open_results(old_3 / "explored"))
    path = old_3 / "explored" / "embeddings" / "space-1.npz"
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {"colour": True})
    assert not store.is_embedded(results)


def test_training_stops_if_the_saved_model_answers_otherwise(run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    before, write = (copy / "metrics.json").read_bytes(), RunWriter.write_model

    def write_and_spoil(*arguments):
        patch.setattr(viewing, "measure", lambda particles: measure(particles) + 1)
        return write(*arguments)

    again = {"config": copy / "config.toml", "overwrite": True, "threads": 1}
    with monkeypatch.context() as patch, pytest.raises(TaxasieveError, match="does not give"):
        patch.setattr(RunWriter, "write_model", write_and_spoil)
        taxasieve.train(None, copy, **again)
    assert (copy / "metrics.json").read_bytes() == before
    monkeypatch.setattr(FeatureCache, "_extract", lambda *arguments: pytest.fail("work was lost"))
    taxasieve.train(None, copy, **again)
    assert open_model(copy).fingerprint == open_model(run).fingerprint


@pytest.mark.parametrize(
    ("specimens", "changed", "stops"),
    [
        (20, range(50), False),
        (20, (0, 50), True),
        (200, (0, 50), False),
        (200, (0, 50, 100), True),
    ],
)
def test_rounding_may_tip_one_specimen_in_a_hundred(specimens, changed, stops):
    tipping = np.arange(specimens).repeat(50)
    zeros = np.zeros(len(tipping))
    own = Predictions(np.full((len(tipping), 2), 0.5), *[zeros] * 5)
    saved = own._replace(predicted=np.isin(np.arange(len(tipping)), changed))
    with pytest.raises(TaxasieveError, match="does not give") if stops else nullcontext():
        _require_alike(own, saved, pl.Series(tipping).cast(str), tipping)


def test_the_pictures_of_one_object_get_the_answer_that_predict_gives_it(tiny, tmp_path):
    rng, rows = np.random.default_rng(0), []
    with zipfile.ZipFile(data := tmp_path / "export.zip", "w") as archive:
        for number, rank in np.ndindex(60, 2):
            taxon = TAXA[number % 2]
            rows.append((name := f"{number}-{rank}.png", f"o{number}", rank, taxon, "validated"))
            archive.writestr(name, cv2.imencode(".png", synthetic.draw(taxon, rng))[1].tobytes())
        columns = ["img_file_name", "object_id", "img_rank", "object_annotation_category"]
        table = pl.DataFrame(rows, [*columns, "object_annotation_status"], orient="row")
        archive.writestr("ecotaxa_export.tsv", table.write_csv(separator="\t"))
    taxasieve.train(data, tmp_path / "run", config=tiny, threads=1)
    taxasieve.predict(tmp_path / "run", data, tmp_path / "out", threads=1)
    reported, found = (pl.read_csv(tmp_path / x / "predictions.csv") for x in ("run", "out"))
    expected = reported.select(id="specimen").join(found, "id", "left", maintain_order="left")
    assert reported["specimen"].n_unique() == 12
    assert_frame_equal(expected[ANSWER], reported[ANSWER], abs_tol=2e-3)


@pytest.mark.parametrize(("targets", "pooling"), [((), "mean"), (TAXA[1:], "majority")])
def test_a_specimen_has_one_answer_in_reports_and_counts(tiny, tmp_path, targets, pooling):
    synthetic.write_classes(
        data := tmp_path / "data", dict.fromkeys(TAXA[: 2 + bool(targets)], 100), seed=0
    )
    # Sets of unrelated drawings, so that a majority and a mean can differ.
    names = sorted(path.relative_to(tmp_path).as_posix() for path in data.glob("*/*"))
    table = pl.DataFrame({"image": names}).with_columns(
        label=pl.col("image").str.extract("/(.+)/"), animal=pl.int_range(pl.len()) // 4
    )
    table.write_csv(labels := tmp_path / "labels.csv")
    run, options = tmp_path / "run", {"specimen": "animal", "threads": 1}
    config = tiny | {"split": {"test": 0.5}}
    metrics = taxasieve.train(labels, run, config=config, targets=targets, **options)
    reported = pl.read_csv(run / "predictions.csv")
    table.join(reported.select(image="id"), "image").write_csv(tested := tmp_path / "test.csv")
    taxasieve.predict(run, tested, tmp_path / "out", **options)
    counted = pl.concat(individuals(open_results(tmp_path / "out")))
    counted = counted.select("id", "prediction").join(reported["id", "label"], "id")
    again = taxasieve.evaluate(tested, tmp_path / "again", model=run)
    for found in (metrics, again):
        assert found["pooling"] == pooling
        for label, row in found["vote"]["per_class"].items():
            said = counted.filter(prediction=label)
            assert (row["tp"], row["tp"] + row["fp"]) == (
                said.filter(label=label).height,
                len(said),
            )
    assert json.loads((run / "metrics.json").read_text())["vote"]["items"] == counted.height
