"""What leaves the lab: images, scores on new labels, names, methods and the model."""

import base64
import json
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import polars as pl
import pytest
from review_data import decide
from station_data import bin_name, mock_server, write_bin

import taxasieve
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.images import decode
from taxasieve.data.reviewed import open_reviewed
from taxasieve.data.synthetic import draw, write_classes
from taxasieve.formats.pixels import load_images


def test_images_leave_their_bins_by_label_and_time_with_their_pixels(run, tmp_path):
    for number in (0, 72):
        write_bin(tmp_path / "bins", number, {"chain": 3, "needle": 2})
    taxasieve.predict(run, tmp_path / "bins", out := tmp_path / "out")
    decide(open_reviewed(out), {f"{bin_name(72)}_00001": "../<b>", f"{bin_name(72)}_00002": None})
    first = draw("chain", np.random.default_rng(100))

    choice = {"labels": "predicted", "taxa": "chain", "until": "2024-05-01", "min_confidence": 0.3}
    table = taxasieve.export(out, tmp_path / "a", format="folders", **choice)
    assert table["id"].to_list() == [f"{bin_name(0)}_0000{roi}" for roi in (1, 2, 3)]
    assert set(table["labelled_by"]) == {"model"}
    assert np.array_equal(decode((tmp_path / "a" / table["image"][0]).read_bytes()), first)

    choice = {"labels": "best", "since": "2024-05-02", "limit": 1}
    table = taxasieve.export(out, tmp_path / "s.html", format="sheet", **choice)
    assert sorted(table["label"]) == ["../<b>", "chain", "needle"]
    assert "../&lt;b&gt;" in (page := (tmp_path / "s.html").read_text())
    assert np.array_equal(decode(base64.b64decode(re.search('base64,(.*?)"', page)[1])), first)
    for wrong, message in [({"taxa": "chian"}, "nearest are 'chain'"), ({"since": "1/5"}, "Write")]:
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.export(out, tmp_path / "b", format="folders", labels="best", **wrong)


def test_labelled_bins_become_class_folders(real_data, tmp_path):
    bins = real_data / "ifcb-bins" / "labelled"
    table, items = taxasieve.export(bins, tmp_path / "c", format="folders"), taxasieve.read(bins)
    items = items.drop_nulls("label")
    assert table["id", "label"].equals(items["id", "label"])
    for name, pixels in zip(table["image"], load_images(items), strict=True):
        assert np.array_equal(decode((tmp_path / "c" / name).read_bytes()), pixels)


def test_a_published_model_is_scored_on_new_labels(run, shapes, tmp_path):
    write_classes(new := tmp_path / "new", {"chain": 6, "needle": 6, "ciliate": 3}, seed=7)
    taxasieve.predict(run, new, tmp_path / "out")
    text = taxasieve.publish(run, tmp_path / "paper", results=tmp_path / "out")
    metrics = json.loads((run / "metrics.json").read_text())
    assert f"On {metrics['items']} test images, accuracy was {metrics['accuracy']:.3f}" in text
    assert "classified 15 images from 3 samples" in text
    assert "| round cell |" in (tmp_path / "paper" / "MODEL_CARD.md").read_text()

    scores = taxasieve.evaluate(new, tmp_path / "scores", model=tmp_path / "paper" / "model.zip")
    said = pl.read_csv(tmp_path / "out" / "predictions.csv")
    assert scores["accuracy"] == pytest.approx((said["sample"] == said["prediction"]).mean())
    assert "does not know 'ciliate'" in scores["warnings"][0]
    again = taxasieve.evaluate(shapes, tmp_path / "flattered", model=run)
    assert any("so the scores are too high" in each for each in again["warnings"])
    (tmp_path / "cut.zip").write_bytes((tmp_path / "paper" / "model.zip").read_bytes()[:9999])
    with pytest.raises(TaxasieveError, match="not a whole taxasieve model"):
        taxasieve.Model.load(tmp_path / "cut.zip")


@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_the_first_releases_runs_can_be_published(old, tmp_path, kind):
    assert "was trained on" in taxasieve.publish(old / kind, tmp_path / "paper")


def test_only_a_sure_match_in_worms_is_filled_in(tmp_path):
    def entry(number, name, valid=None, match="exact"):
        valid = dict(zip(("valid_AphiaID", "valid_name"), valid or (number, name), strict=True))
        return {"AphiaID": number, "scientificname": name, "match_type": match, **valid}

    register = {
        "Aus bus": [entry(1, "Aus bus")],
        "Cus": [entry(2, "Cus", (3, "Dus"))],
        "Eus": [entry(4, "Eus"), entry(5, "Eus")],
        "Fuss": [entry(6, "Fus", match="near_1")],
    }
    asked = []

    def answer(path, body):
        assert urlsplit(path).path == "/AphiaRecordsByMatchNames"
        asked.append(names := parse_qs(urlsplit(path).query)["scientificnames[]"])
        found = [register.get(name, []) for name in names]
        return (200, found) if any(found) else (204, None)

    others = [f"blob {n} & co,,\n" for n in range(50)]
    rows = ["aus_bus,5,\n", "Cus spp.,,\n", "Eus,,\n", "Fuss,,\n", "mine,,77\n", "*,1,\n", *others]
    (taxa := tmp_path / "t.csv").write_text(
        "".join(["label,alert_per_ml,scientific_name_id\n", *rows])
    )
    with mock_server(answer) as host:
        table = taxasieve.names(taxa, tmp_path / "a.csv", service=f"http://{host}")
        assert taxasieve.names(taxa, tmp_path / "b.csv", service=f"http://{host}").equals(table)
    assert list(map(len, asked)) == [50, 4]
    assert table["scientific_name", "worms_match"][:7].rows() == [
        ("Aus bus", "exact"),
        ("Dus", "synonym"),
        (None, "ambiguous"),
        (None, "similar"),
        (None, None),
        (None, None),
        (None, "not found"),
    ]
    assert table["scientific_name_id"][1].endswith("taxname:3")
    assert (table["alert_per_ml"][0], table["scientific_name_id"][4]) == ("5", "77")
    taxa.write_text("label\nGus\n")
    with (
        mock_server(lambda path, body: (503, None)) as host,
        pytest.raises(TaxasieveError, match="no usable answer"),
    ):
        taxasieve.names(taxa, tmp_path / "c.csv", service=f"http://{host}")
