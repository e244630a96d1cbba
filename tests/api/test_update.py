"""From a review to a new model and its counts, in one command."""

import shutil
import tomllib
from pathlib import Path

import polars as pl
import pytest
from review_data import decide

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.api.update import _settings
from taxasieve.counting.pieces import read_pieces
from taxasieve.counting.samples import describe_samples, in_units
from taxasieve.imaging.synthetic import write_classes
from taxasieve.prediction.newcomers import new_groups
from taxasieve.reviewing.calls import Calls
from taxasieve.reviewing.session import Session
from taxasieve.store.results import LEARNT_CHECKS, open_results
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions

TRUTH = pl.col("id").str.split("/").list.get(1)


@pytest.fixture(scope="module")
def updated(invaded, tmp_path_factory):
    """The new group is named in one step, 110 images are checked, and a class is renamed."""
    folder = tmp_path_factory.mktemp("update")
    results = open_results(shutil.copytree(invaded[0], folder / "first"))
    seen = dict.fromkeys(new_groups(results)[0].ids[:10], 0)
    Calls(Session(results), "Ann").name_new_group("step", "Ann", 0, 1, "ciliate", seen)
    drawn = taxasieve.audit(results.folder, folder / "checks.csv", draw=110, seed=0)
    drawn.with_columns(label=TRUTH).write_csv(folder / "checks.csv")
    taxasieve.audit(results.folder, answers=folder / "checks.csv")
    change_class(Decisions(results.folder), "needle", "rod", "Ann")
    return results, folder / "new", taxasieve.update(results.folder, folder / "new", threads=1)


def test_the_new_model_knows_the_new_taxon_and_counts_it(updated):
    first, folder, done = updated
    assert done["new_classes"] == ["ciliate", "rod"] and not done["predict"]["new_groups"]
    june = done["count"].filter(sample="2024-06-01")
    found = {label: rest for label, *rest in june["label", "count", "low", "high"].rows()}
    assert "needle" not in found
    for label, true in {"ciliate": 60, "rod": 30}.items():
        count, low, high = found[label]
        assert count == pytest.approx(true, abs=6) and low <= true <= high
    assert Decisions(folder / "out").states().equals(Decisions(first.folder).states())
    assert (folder / "counts.html").exists() and (folder / "counts-audits.csv").exists()
    assert open_results(first.folder).manifest == first.manifest


def test_checks_set_the_marks_of_predictions_csv(updated):
    for folder in (updated[0].folder, updated[1] / "out"):
        assert (results := open_results(folder)).checked_marks
        written = pl.read_csv(folder / "predictions.csv")["needs_review"]
        assert written.equals(results.scan().collect()["needs_review"])


def test_a_check_that_the_model_learnt_is_counted_with_its_held_out_answer(updated):
    results = open_results(updated[1] / "out")
    held = pl.read_parquet(results.folder / LEARNT_CHECKS)
    trained = open_results(updated[1] / "run" / "results").scan().collect()
    assert held.height == trained.filter(pl.col("split") != "test").join(held, "pixel_hash").height
    assert held.height > 80
    samples = in_units(describe_samples(results, None), results, "sample", False)
    nobody = pl.DataFrame(schema=dict.fromkeys(("id", "label", "who"), pl.String))
    pieces = read_pieces(
        results, samples.with_columns(audited=True), nobody, results.manifest.classes
    )
    counted = pl.concat(each.rows["id", "probabilities"] for each in pieces)
    both = results.scan().collect().join(counted, "id", suffix="_counted")
    differs = pl.col("probabilities") != pl.col("probabilities_counted")
    assert set(both.filter(differs)["pixel_hash"]) <= set(held["pixel_hash"])
    learnt = both.join(held, "pixel_hash", suffix="_held")
    assert learnt["probabilities_counted"].equals(learnt["probabilities_held"])


def test_a_second_update_learns_the_review_once_and_nothing_is_lost(updated, tmp_path):
    first, folder, _ = updated
    with pytest.raises(TaxasieveError, match="add --overwrite"):
        taxasieve.update(first.folder, folder)
    copy = shutil.copytree(folder, tmp_path / "copy")
    results = open_results(copy / "out")
    decide(results, {results.scan().collect()["id"][0]: "star"})
    with pytest.raises(TaxasieveError, match="reviewed further"):
        taxasieve.update(first.folder, copy, overwrite=True)
    audited = shutil.copytree(folder, tmp_path / "audited")
    taxasieve.audit(audited / "out", tmp_path / "checks.csv", draw=5)
    with pytest.raises(TaxasieveError, match="reviewed further"):
        taxasieve.update(first.folder, audited, overwrite=True)
    taxasieve.update(results.folder, tmp_path / "second", threads=1)
    settings = tomllib.loads((tmp_path / "second" / "run" / "config.toml").read_text())
    assert settings["reviews"] == [str(results.folder)]


def test_samples_keep_their_names_and_none_is_recounted_from_fewer_images(run, tmp_path):
    for name in "AB":
        write_classes(tmp_path / name / f"haul-{name}", {"needle": 4, "chain": 3}, ord(name))
    out, new = tmp_path / "out", tmp_path / "new"
    taxasieve.predict(run, tmp_path / "A", out, threads=1)
    taxasieve.predict(run, [tmp_path / "A", tmp_path / "B"], out, threads=1)
    rows = (results := open_results(out)).scan().collect()
    decide(results, {rows["id"][0]: "chain"})
    away = Path(rows["path"][-1]).rename(tmp_path / "away.png")
    with pytest.raises(TaxasieveError, match=r"1 image\(s\) of .* no longer where"):
        taxasieve.update(out, new, threads=1)
    away.rename(rows["path"][-1])
    counts = taxasieve.update(out, new, threads=1)["count"]
    assert counts["count"].sum() == 14 and {*counts["sample"]} == {*rows["sample"]}
    shutil.rmtree(tmp_path / "A")
    with pytest.raises(TaxasieveError, match="have left its inputs"):
        taxasieve.update(out, tmp_path / "other")


def test_what_cannot_be_updated_is_refused(invaded, run, tmp_path):
    results = open_results(shutil.copytree(invaded[0], tmp_path / "out"))

    def refused(cause, given=results.folder, output=tmp_path / "new", **options):
        with pytest.raises(TaxasieveError, match=cause):
            taxasieve.update(given, output, **options)

    refused("Nothing has been labelled")
    refused("takes the folder that `predict` wrote", run)
    change_class(store := Decisions(results.folder), "needle", "rod", "Ann")
    refused("overlaps", output=results.folder / "new")
    refused("not the training run", run=tmp_path)
    refused("in use for something else", output=run)
    change_class(store, "chain", "needle", "Ann")
    refused("'needle' first meant one class")


def test_a_detector_s_targets_follow_their_new_names(updated, tmp_path):
    settings = "data = '.'\nreviews = []\n[detector]\ntargets = ['needle', 'star']\n"
    (tmp_path / "config.toml").write_text(settings)
    assert _settings(tmp_path, updated[0])["detector"]["targets"] == ["rod", "star"]
