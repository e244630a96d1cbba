import hashlib
import json
import shutil

import polars as pl
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.results import open_results

RULE = r"^(.+)\d\.png"


@pytest.fixture(scope="module")
def by_rule(shapes, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("by-rule") / "run"
    taxasieve.train(shapes, folder, config=tiny, specimen=RULE, threads=1)
    return folder


def as_version_3(run, folder):
    shutil.copytree(run / "model", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["specimen"], manifest["has_specimens"]
    manifest |= {"format_version": 3, "fingerprint": ""}
    manifest["fingerprint"] = hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return manifest["fingerprint"]


def test_a_model_keeps_its_specimen_rule(run, by_rule):
    plain, ruled = open_model(run).manifest, open_model(by_rule).manifest
    assert (plain.has_specimens, plain.specimen) == (False, None)
    assert (ruled.has_specimens, ruled.specimen) == (True, RULE)


def test_the_rule_of_an_earlier_model_is_recovered(run, by_rule, tmp_path):
    for name, source, rule in (("plain", run, None), ("ruled", by_rule, RULE)):
        fingerprint = as_version_3(source, tmp_path / name)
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
