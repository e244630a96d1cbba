"""An id is only a name. Decisions, caches and specimens go by what they are about."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from review_data import current_decisions, decide, decide_in_page

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.formats.pixels import load_identified
from taxasieve.store.items import make_items
from taxasieve.store.results import open_results


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_decision_on_a_replaced_image_is_kept_but_not_applied(
    run, shapes, tmp_path, caplog, overwrite
):
    new, out = shutil.copytree(shapes / "chain", tmp_path / "new"), tmp_path / "out"

    def labels():
        taxasieve.predict(run, new, out, overwrite=overwrite)
        return dict(current_decisions(open_results(out))["id", "label"].rows())

    labels()
    decide_in_page(open_results(out), ["0000.png", "0001.png"], "chain")
    original = Image.open(new / "0000.png").copy()
    original.transpose(Image.Transpose.ROTATE_180).save(new / "0000.png")
    with pytest.raises(TaxasieveError, match="replaced since it was classified"):
        taxasieve.Results.open(out).image("0000.png")
    assert labels() == {"0001.png": "chain"}
    assert "1 decision(s) were made on other images" in caplog.text
    decide(open_results(out), {"0000.png": "needle"})
    assert labels()["0000.png"] == "needle"
    original.save(new / "0000.png", compress_level=0)
    assert labels() == {"0000.png": "chain", "0001.png": "chain"}


def test_an_image_has_one_identity_for_grey_and_colour_models(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    for name in ("a.jpg", "a.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        items = make_items({"id": [name], "path": [str(tmp_path / name)]})
        grey, colour = (next(load_identified(items, grey)) for grey in (True, False))
        assert grey.pixel_hash == colour.pixel_hash and colour.pixels.ndim == 3


def test_specimens_with_one_name_in_different_samples_are_different_animals(tmp_path):
    rows = [(f"{s}{a}{v}", s, a, a, a) for s in "123" for a in "xy" for v in "12"]
    columns = ["id", "sample", "specimen", "label", "prediction"]
    pl.DataFrame(rows, columns, orient="row").write_csv(tmp_path / "t.csv")
    metrics = taxasieve.evaluate(tmp_path / "t.csv", tmp_path / "scores")
    assert metrics["specimens"] == metrics["vote"]["items"] == 6


def test_a_part_may_gain_columns(run, shapes, tmp_path):
    taxasieve.predict(run, [shapes / "chain", shapes / "star"], tmp_path / "out")
    results = open_results(tmp_path / "out")
    notes = {"taxasieve": pl.read_parquet_metadata(results.parts[1])["taxasieve"]}
    rows = pl.read_parquet(results.parts[1]).with_columns(area=1.5).drop("site")
    rows.write_parquet(results.parts[1], metadata=notes)
    assert [part["area"].sum() or 0 for part in results.tables(["id", "area"])] == [0, 3]
    assert taxasieve.Results.open(tmp_path / "out").counts()["count"].sum() == 42
