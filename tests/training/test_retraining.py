"""From predictions, through the review page's calls, to the next model and its comparison."""

import shutil
from contextlib import closing

import polars as pl
import pytest
from review_data import decide, decide_in_page

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.synthetic import write_classes
from taxasieve.networks.features import FeatureCache
from taxasieve.reviewing.session import Session
from taxasieve.store.review.reviewed import open_reviewed


def split_of(run):
    return pl.read_csv(run / "split.csv", infer_schema=False)


def scored(run):
    return pl.read_csv(run / "predictions.csv")["id", "label"].sort("id")


def test_decisions_teach_a_new_taxon_from_cached_features(run, shapes, tmp_path, monkeypatch):
    new, out, second = tmp_path / "new", tmp_path / "out", tmp_path / "second"
    write_classes(new, {"ciliate": 40, "needle": 10}, seed=1)
    taxasieve.predict(run, new, out, threads=1)
    session = Session(open_reviewed(out))
    with closing(session.index):
        unsure, *ids = (item["id"] for item in session.page("all", None, None, 0)["items"])
        decide_in_page(session.results, [unsure], None)
        for taxon in ("ciliate", "needle"):
            decide_in_page(session.results, [i for i in ids if i.startswith(taxon)], taxon)

    looked_at, extract = set(), FeatureCache._extract

    def watched(self, rows, *rest):
        looked_at.update(self.image_set.items["id"][rows])
        return extract(self, rows, *rest)

    monkeypatch.setattr(FeatureCache, "_extract", watched)
    taxasieve.train(shapes, second, reviews=out, previous=run, threads=1)
    added = split_of(second).join(split_of(run), "id", "anti")
    assert set(added["id"]) == looked_at == {f"out/{name}" for name in ids}
    assert set(added.filter(label="needle")["split"]) == {"train"}
    assert set(added.filter(label="ciliate")["split"]) == {"train", "val", "test"}
    assert scored(second).filter(pl.col("label") != "ciliate").equals(scored(run))
    assert taxasieve.compare([run, second], tmp_path / "comparison")["reference"] == "run"

    write_classes(tmp_path / "later", {"ciliate": 30}, seed=2)
    taxasieve.predict(second, tmp_path / "later", tmp_path / "found", threads=1)
    found = pl.read_csv(tmp_path / "found" / "predictions.csv")["prediction"]
    assert (found == "ciliate").mean() > 0.6


def test_a_reviewed_run_corrects_its_training_labels_but_not_its_test(
    run, shapes, tmp_path, caplog
):
    first = shutil.copytree(run, tmp_path / "first", ignore=shutil.ignore_patterns("review"))
    with pytest.raises(TaxasieveError, match="Nothing has been labelled"):
        taxasieve.train(shapes, tmp_path / "second", reviews=first, previous=first)
    needles = split_of(first).filter(label="needle")
    trained, tested = (needles.filter(split=side)["id"][0] for side in ("train", "test"))
    decide(open_reviewed(first), {trained: "chain", tested: "chain"})
    taxasieve.train(shapes, tmp_path / "second", reviews=first, previous=first, threads=1)
    changed = split_of(tmp_path / "second").join(split_of(first), ["id", "label", "split"], "anti")
    assert changed["id", "label", "split"].rows() == [(trained, "chain", "train")]
    assert "1 decision(s) about test images are left out" in caplog.text


def test_rejected_detections_stay_among_a_detectors_negatives(shapes, tiny_timm, tmp_path):
    # A random trunk is poor enough to raise false alarms.
    water, first, out, second = (tmp_path / name for name in ("water", "first", "out", "second"))
    shutil.copytree(shapes / "chain", tmp_path / "data" / "chain")
    write_classes(water, {"detritus": 100, "spiny chain": 50}, seed=3)
    options = {"targets": ["chain"], "background": water, "background_sampling": "random"}
    taxasieve.train(tmp_path / "data", first, config=tiny_timm, threads=1, **options)
    taxasieve.predict(first, water, out, threads=1)
    alarms = pl.read_csv(out / "predictions.csv").filter(prediction="chain")["id"]
    decide(open_reviewed(out), dict.fromkeys(alarms, "other"))
    taxasieve.train(None, second, reviews=out, previous=first, threads=1)

    def kept(run):
        weights = pl.read_csv(run / "background-weights.csv")
        return weights.filter(pl.col("id").is_in(("background/" + alarms).implode()))["kept"]

    assert kept(second).all()
    assert not kept(first).all()
    assert scored(second).equals(scored(first))
