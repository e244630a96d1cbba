import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageOps
from polars.testing import assert_frame_equal

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.prediction.model_folder import open_model, save_model
from taxasieve.store.results import open_results
from taxasieve.store.taxonomy import Taxonomy

COLUMNS = ["id", "sample", "prediction", "confidence", "needs_review", "rejected", "error"]


def table(out, name="predictions.csv"):
    return pl.read_csv(out / name)


@pytest.fixture
def new(shapes, tmp_path):
    return shutil.copytree(shapes, tmp_path / "new")


def variant(run, folder, **changes):
    model = open_model(run)
    contents = {name: (model.folder / name).read_bytes() for name in model.manifest.checksums}
    return save_model(folder, model.manifest.model_copy(update=changes), contents).folder


def test_prediction_from_pixels_equals_the_training_report(run, shapes, tmp_path):
    taxasieve.predict(run / "model", shapes, tmp_path / "out", formats=["parquet"])
    assert table(tmp_path / "out").columns[:7] == COLUMNS
    reported = table(run).select("id", "prediction", "needs_review", "^score_.*$")
    found = pl.read_parquet(tmp_path / "out" / "predictions.parquet").select(reported.columns)
    found = found.join(reported.select("id"), "id", maintain_order="right")
    assert_frame_equal(found, reported, check_dtypes=False, abs_tol=2e-3)


def test_the_command_loads_neither_torch_nor_plotting(run, shapes, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "taxasieve", "predict", run, shapes]
    done = subprocess.run([*command, "-o", tmp_path], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "282 images in 5 sample(s)" in done.stdout and "onnxruntime" in loaded
    assert not loaded & {"torch", "timm", "ray", "matplotlib", "scipy", "h5py"}


def test_a_bad_image_keeps_its_row_and_costs_nothing_else(run, new, tmp_path):
    (new / "chain/0000.png").write_bytes((new / "chain/0000.png").read_bytes()[:200])
    for name in ("star/0000.png", "star/0001.png"):
        (new / name).write_bytes(b"")
    shutil.copy(new / "needle/0000.png", new / "=1+1.png")
    summary = taxasieve.predict(run, new, tmp_path / "out")
    rows = table(tmp_path / "out")
    assert (summary["images"], summary["unreadable"], rows.height) == (283, 3, 283)
    assert rows.filter(pl.col("prediction").is_null())["error"].to_list() == [
        "the image is truncated or damaged",
        *["the file is empty"] * 2,
    ]
    assert "'chain/0000.png'" in summary["warnings"][0]
    assert rows.row(0)[:2] == ("'=1+1.png", "new")
    assert table(tmp_path / "out", "samples.csv").filter(sample="star")["unreadable"].item() == 2


def test_a_rerun_does_only_what_is_new_or_changed(run, new, tmp_path, caplog):
    out = tmp_path / "out"
    assert taxasieve.predict(run, new, out)["classified"] == 282
    assert taxasieve.predict(run, new, out)["classified"] == 0
    shutil.copy(new / "needle/0000.png", new / "star/added.png")
    (new / "chain/0000.png").unlink()
    assert taxasieve.predict(run, new, out)["classified"] == 3 + 39
    taxasieve.predict(run, new, tmp_path / "fresh")
    assert table(out)["id"][0] == "chain/0000.png"
    assert_frame_equal(table(out)[1:], table(tmp_path / "fresh"))
    assert len(list((out / "parts").iterdir())) == 5 + 1
    shutil.rmtree(new / "needle")
    assert taxasieve.predict(run, new, out)["images"] == 283
    assert "61 image(s) are no longer among the inputs" in caplog.text
    assert taxasieve.predict(run, new, out, overwrite=True)["images"] == 222
    assert "--overwrite also removes the results of images that have left" in caplog.text


def test_several_inputs_prefix_their_ids_and_one_that_is_added_changes_none(run, shapes, tmp_path):
    inputs = [shapes / "star", shapes / "chain" / "0003.png", shapes / "chain" / "0001.png"]
    taxasieve.predict(run, inputs[:2], tmp_path / "both")
    assert table(tmp_path / "both")["id"].to_list() == [
        "star/0000.png",
        "star/0001.png",
        "0003.png",
    ]
    taxasieve.predict(run, inputs[0], tmp_path / "added")
    assert taxasieve.predict(run, inputs, tmp_path / "added")["classified"] == 2
    ids = ["0000.png", "0001.png", "0003.png", "chain/0001.png"]
    assert table(tmp_path / "added")["id"].to_list() == ids


def test_two_models_or_jobs_are_never_mixed(run, shapes, tmp_path):
    out, other = tmp_path / "out", variant(run, tmp_path / "other", precision=0.5)
    taxasieve.predict(run, shapes, out)
    (out / "review").mkdir()
    (out / "review" / "work").write_text("kept")
    for model, inputs, options, message in [
        (other, shapes, {}, "another model"),
        (run, shapes / "star", {}, "other inputs"),
        (run, shapes, {"specimen": "(.*)/"}, "another --specimen"),
        (run, shapes, {"shard": "1/2"}, "1 shard"),
    ]:
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.predict(model, inputs, out, **options)
    assert taxasieve.predict(other, shapes, out, overwrite=True)["classified"] == 282
    assert open_results(out).manifest.model_fingerprint == open_model(other).manifest.fingerprint
    assert (out / "review" / "work").read_text() == "kept"


def test_mistakes_are_refused_before_anything_is_written(run, shapes, tmp_path):
    (tmp_path / "empty").mkdir()
    for inputs, options, message in [
        (tmp_path / "empty", {}, "nothing to classify"),
        ([shapes, tmp_path / "typo"], {}, "does not exist"),
        (shapes, {"formats": ["xlsx"]}, "no format 'xlsx'"),
        (shapes, {"shard": "0/4"}, "I from 1 to N"),
        (shapes, {"specimen": "nothing"}, "matches no path"),
        (shapes, {"device": "tpu"}, "cpu or cuda"),
    ]:
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.predict(run, inputs, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(TaxasieveError, match="something else"):
        taxasieve.predict(run, shapes, run, overwrite=True)
    with pytest.raises(TaxasieveError, match="already exists"):
        taxasieve.predict(run, shapes, tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("member1-head.onnx", lambda data: data[:-9], "does not match its checksum"),
        ("manifest.json", lambda data: data[:99], "cannot be read"),
        ("manifest.json", lambda data: data.replace(b"needle", b"noodle"), "changed after"),
        ("manifest.json", lambda data: data.replace(b'version": 4', b'version": 5'), "version 5"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(run, shapes, tmp_path, name, damage, message):
    model = shutil.copytree(run / "model", tmp_path / "model")
    (model / name).write_bytes(damage((model / name).read_bytes()))
    with pytest.raises(TaxasieveError, match=message):
        taxasieve.predict(model, shapes, tmp_path / "out")


def test_each_specimen_gets_the_vote_of_its_images(run, shapes, tmp_path):
    for specimen, taxa in {"a": ["needle"] * 3 + ["detritus"], "b": ["detritus"] * 2}.items():
        (tmp_path / "in" / "site" / specimen).mkdir(parents=True)
        for number, taxon in enumerate(taxa):
            shutil.copy(shapes / taxon / f"{number:04}.png", tmp_path / "in/site" / specimen)
    (tmp_path / "in/site/c").mkdir()
    (tmp_path / "in/site/c/broken.png").touch()
    taxasieve.predict(run, tmp_path / "in", tmp_path / "out", specimen="site/([^/]+)/")
    votes = table(tmp_path / "out", "specimens.csv")
    assert votes.select("sample", "specimen", "prediction", "images").rows() == [
        ("site", "a", "needle", 4),
        ("site", "b", "detritus", 2),
        ("site", "c", None, 0),
    ]


def test_specimens_csv_has_the_answer_that_is_counted_and_its_rank(run, shapes, tmp_path):
    classes = open_model(run).manifest.classes
    tree = Taxonomy(ranks=("group", "kind"), lineages={name: ("all", name) for name in classes})
    files = sorted(shapes.glob("*/*.png"))
    # Views of different taxa, so that their vote and their mean often differ.
    animals = np.random.default_rng(0).permutation(len(files)) // 3
    pl.DataFrame({"image": map(str, files), "specimen": animals, "sample": "s"}).write_csv(
        tmp_path / "images.csv"
    )
    model, out = variant(run, tmp_path / "m", taxonomy=tree), tmp_path / "out"
    taxasieve.predict(model, tmp_path / "images.csv", out, formats=["parquet"])
    scores = (
        pl.read_parquet(out / "predictions.parquet")
        .group_by("specimen")
        .agg(pl.col("^score_.*$").mean())
    )
    animals = table(out, "specimens.csv").cast({"specimen": pl.String})
    means = animals.select("specimen").join(scores, "specimen", maintain_order="left")
    means = means.drop("specimen").to_numpy()
    assert animals["prediction"].to_list() == [classes[code] for code in means.argmax(1)]
    assert animals["rank"].to_list() == np.where(means.max(1) >= 0.9, "kind", "group").tolist()
    counts = taxasieve.Results.open(out).counts().filter(pl.col("count") > 0)
    assert dict(counts["label", "count"].rows()) == dict(
        animals["prediction"].value_counts().rows()
    )


def test_a_model_groups_by_its_own_rule_and_says_where_that_does_not_fit(run, shapes, tmp_path):
    model = variant(run, tmp_path / "m", has_specimens=True, specimen=r"^[^/]+/(fish\d+)_")
    for number, path in enumerate(sorted((shapes / "needle").iterdir())[:18]):
        place = ("in/a", "later/b", "in/c")[number // 6]
        name = f"{'IMG' if place == 'in/c' else 'fish'}{number // 3}_{number}.png"
        (tmp_path / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / place / name)
    inputs, out = [tmp_path / "in", tmp_path / "later"], tmp_path / "out"
    (warning,) = (w for w in taxasieve.predict(model, inputs, out)["warnings"] if "specimen" in w)
    assert warning.startswith("In 'in/c', each image") and "does not fit" in warning
    counts = taxasieve.Results.open(out).counts()
    sizes = counts.group_by("sample").agg(pl.sum("count"), pl.col("note").first().is_not_null())
    assert sorted(sizes.rows()) == [("in/a", 2, False), ("in/c", 6, True), ("later/b", 2, False)]
    listed = pl.DataFrame({"image": [f"a/fish0_{n}.png" for n in range(3)], "specimen": [*"xxy"]})
    listed.write_csv(own := tmp_path / "in" / "images.csv")
    taxasieve.predict(model, own, tmp_path / "listed")
    assert table(tmp_path / "listed", "specimens.csv")["specimen"].to_list() == ["x", "y"]
    by_column = variant(run, tmp_path / "by column", has_specimens=True, specimen="fish")
    listed.drop("specimen").write_csv(own)
    assert "does not fit" in taxasieve.predict(by_column, own, tmp_path / "bare")["warnings"][0]
    summary = taxasieve.predict(model, tmp_path / "in" / "c", tmp_path / "other")
    assert any("does not fit" in warning for warning in summary["warnings"])
    assert taxasieve.predict(model, inputs, out, specimen=r"^[^/]+/(fish\d+)_")["classified"] == 0


def test_a_taxonomy_gives_the_deepest_confident_rank(run, shapes, tmp_path):
    classes = open_model(run).manifest.classes
    tree = Taxonomy(ranks=("group", "kind"), lineages={name: ("all", name) for name in classes})
    taxasieve.predict(variant(run, tmp_path / "m", taxonomy=tree), shapes, tmp_path / "out")
    rows = table(tmp_path / "out")
    sure = rows["confidence"].to_numpy() >= 0.9
    assert 0 < sure.mean() < 1
    assert rows["taxon"].to_list() == np.where(sure, rows["prediction"], "all").tolist()


def test_the_other_polarity_gets_a_warning_each_time(run, new, tmp_path):
    for path in (new / "needle").iterdir():
        ImageOps.invert(Image.open(path)).save(path)
    for _ in range(2):
        summary = taxasieve.predict(run, new / "needle", tmp_path / "out")
        assert "light on a dark background" in summary["warnings"][0]
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["images"] == 60


@pytest.mark.parametrize("option", [{"sample": "statoin"}, {"sample": r"x(\d)"}, {"time": "date"}])
def test_a_mistyped_column_or_pattern_is_refused(run, shapes, tmp_path, option):
    with pytest.raises(TaxasieveError, match="is not a column, and matches no path"):
        taxasieve.predict(run, shapes, tmp_path / "out", **option)
    assert not (tmp_path / "out").exists()
