import hashlib
import json
import shutil

import polars as pl
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.results import open_results
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.recipes import resolve
from taxasieve.training.run.model_contents import example_rows

RULE = r"^(.+)\d\.png"


@pytest.fixture(scope="module")
def by_rule(shapes, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("by-rule") / "run"
    taxasieve.train(shapes, folder, config=tiny, specimen=RULE, threads=1)
    return folder


def rewritten(run, folder, change):
    """A copy of the run's model, as a release with another manifest would have saved it."""
    shutil.copytree(run / "model", folder)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"fingerprint": ""}
    change(manifest)
    manifest["fingerprint"] = hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return manifest["fingerprint"]


def as_version_3(manifest):
    del manifest["specimen"], manifest["has_specimens"]
    manifest["format_version"] = 3


def test_a_model_without_a_framing_version_has_version_1_and_its_own_fingerprint(run, tmp_path):
    stored = rewritten(run, tmp_path / "old", lambda m: m["members"][0].pop("framing_version"))
    model = open_model(tmp_path / "old")
    assert (model.manifest.members[0].framing_version, model.fingerprint) == (1, stored)


def test_another_version_of_the_framing_is_refused_by_name(run, tmp_path):
    rewritten(run, tmp_path / "new", lambda m: m["members"][0].update(framing_version=7))
    with pytest.raises(TaxasieveError, match="version 7 of the 'aligned' framing"):
        open_model(tmp_path / "new")


def test_a_model_keeps_its_specimen_rule(run, by_rule):
    plain, ruled = open_model(run).manifest, open_model(by_rule).manifest
    assert (plain.has_specimens, plain.specimen) == (False, None)
    assert (ruled.has_specimens, ruled.specimen) == (True, RULE)


def test_the_rule_of_an_earlier_model_is_recovered(run, by_rule, tmp_path):
    for name, source, rule in (("plain", run, None), ("ruled", by_rule, RULE)):
        fingerprint = rewritten(source, tmp_path / name, as_version_3)
        manifest = open_model(tmp_path / name).manifest
        assert (manifest.has_specimens, manifest.specimen) == (rule is not None, rule)
        assert manifest.fingerprint == fingerprint


def test_a_model_works_without_its_example_images_but_not_with_others(run, shapes, tmp_path):
    model = shutil.copytree(run / "model", tmp_path / "model")
    pl.read_parquet(model / "examples.parquet").head(1).write_parquet(model / "examples.parquet")
    with pytest.raises(TaxasieveError, match="checksum"):
        open_model(model)
    (model / "examples.parquet").unlink()
    assert open_model(model).fingerprint == open_model(run).fingerprint
    assert taxasieve.predict(model, shapes / "chain", tmp_path / "out", threads=1)["images"] == 40
    examples = open_results(tmp_path / "out").examples()
    assert examples.is_empty() and examples.columns == ["label", "png", "width", "height"]


def test_examples_tell_apart_specimens_of_one_name_in_two_samples(shapes):
    items = load_labelled(resolve(None, {"data": shapes}), 1).items.filter(label="needle")
    number = pl.int_range(pl.len())
    # The first image is the only one of its sample. Its width marks it among the examples.
    items = items.with_columns(
        sample=number.clip(0, 1).cast(pl.String),
        specimen=pl.lit("a"),
        width=number,
        prediction="label",
        truth="label",
    )
    assert all(0 in example_rows(items, seed)["width"] for seed in range(3))
