import doctest
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.imaging.synthetic import write_classes

ANSWER = ["prediction", "confidence", "needs_review", "rejected", "novelty"]


@pytest.fixture(scope="module")
def model(run):
    return taxasieve.Model.load(run)


@pytest.fixture(scope="module")
def out(run, shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects") / "out"
    taxasieve.predict(run, shapes, folder, embed=True)
    return folder


@pytest.mark.parametrize("form", ["items", "folder", "paths", "pillow", "grey", "rgb", "deep"])
def test_every_form_of_image_gets_the_commands_answers(model, out, shapes, form):
    items = taxasieve.read(shapes)
    pictures = [Image.open(path).copy() for path in items["path"]]
    images = {
        "items": items,
        "folder": shapes,
        "paths": items["path"].to_list(),
        "pillow": (each.convert("P") for each in pictures),
        "grey": [np.asarray(each) for each in pictures],
        "rgb": [np.asarray(each.convert("RGB")) for each in pictures],
        "deep": [np.asarray(each) / 255 for each in pictures],
    }[form]
    expected = pl.read_csv(out / "predictions.csv")
    assert_frame_equal(
        model.predict(images)[ANSWER], expected[ANSWER], check_dtypes=False, abs_tol=1e-4
    )


def test_one_image_a_stack_and_nothing(model):
    assert model.predict(np.zeros((30, 40), np.uint8))["id"].to_list() == ["0"]
    assert model.predict(np.zeros((30, 40, 3), np.uint8)).height == 1
    assert model.predict(np.zeros((6, 30, 40), np.uint8)).height == 6
    assert model.predict(np.zeros((2, 30, 40, 3), np.uint8)).height == 2
    assert model.predict([], scores=True).shape == (0, 8 + len(model.classes))
    assert model.embed([]).shape == (0, model.embed(np.zeros((9, 9))).shape[1])


def test_a_bad_image_keeps_its_row(model, shapes):
    good = shapes / "needle" / "0000.png"
    images = [np.zeros((0, 5)), good, "gone.png", np.zeros((4, 4, 7)), Image.open(good)]
    table, vectors = model.predict(images), model.embed(images)
    assert table["error"].is_null().to_list() == [False, True, False, False, True]
    assert table["confidence"][1] == table["confidence"][4]
    assert np.isnan(vectors).all(1).tolist() == table["prediction"].is_null().to_list()
    for wrong, message in ((5, "type int is no image"), (table, "where its images are")):
        with pytest.raises(TaxasieveError, match=message):
            model.predict(wrong)


def test_results_give_what_the_files_hold(model, out, shapes, tmp_path):
    results = taxasieve.Results.open(out)
    table, counts = results.table(), results.counts()
    taxasieve.count(out, tmp_path / "counts.csv")
    for found, path in ((table, out / "predictions.csv"), (counts, tmp_path / "counts.csv")):
        assert_frame_equal(found, pl.read_csv(path, schema=found.schema))
    assert results.table(scores=True).width == table.width + len(model.classes)
    assert np.array_equal(results.image(table["id"][7]), Image.open(shapes / table["id"][7]))
    assert np.allclose(results.embeddings(), model.embed(shapes), atol=1e-2)
    assert "282 images" in results._repr_html_() and "needle" in model._repr_html_()
    with pytest.raises(TaxasieveError, match="no image 'x'"):
        results.image("x")


def test_the_objects_never_import_torch(run, out, shapes):
    program = (
        "import sys, taxasieve as t; run, out, data = sys.argv[1:];"
        "m = t.Model.load(run); m.predict(t.read(data)); m.embed(t.read(data)[:2]);"
        "r = t.Results.open(out); r.table(); r.counts(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, run, out, shapes], check=True)


@pytest.mark.parametrize("module", ["items", "model", "results"])
def test_the_examples_in_docstrings_hold(old, monkeypatch, module):
    shutil.move(old / "classifier", old / "run")
    taxasieve.predict(old / "run", old / "new", old / "out")
    monkeypatch.chdir(old)
    found = doctest.testmod(
        import_module(f"taxasieve.api.{module}"), extraglobs={"taxasieve": taxasieve}
    )
    assert found.attempted and not found.failed


def test_the_saved_int8_model_gives_the_answers_that_the_report_scored(
    shapes, tiny_timm, tmp_path, monkeypatch
):
    # Random weights do not always pass the check, and it is not the check that is tested here.
    monkeypatch.setattr("taxasieve.training.trunks._MOST_F1_LOST", 1)
    config = tiny_timm | {"network": tiny_timm["network"] | {"int8": True}}
    taxasieve.train(shapes, tmp_path / "run", config=config, threads=1)
    assert (tmp_path / "run" / "model" / "member1-trunk-int8.onnx").exists()
    taxasieve.predict(tmp_path / "run", shapes, tmp_path / "out")
    scored = pl.read_csv(tmp_path / "run" / "predictions.csv")
    again = scored.select("id").join(
        pl.read_csv(tmp_path / "out" / "predictions.csv"), "id", maintain_order="left"
    )
    assert_frame_equal(again[ANSWER], scored[ANSWER], abs_tol=1e-4)

    # Other images in the same folder get a trunk that was quantised for them.
    other = tmp_path / "other"
    write_classes(other, {"star": 30, "ciliate": 30}, seed=1)
    taxasieve.train(other, tmp_path / "run", config=config, threads=1, overwrite=True)
    assert len(list(tmp_path.glob("run/cache/trunks/*"))) == 2
