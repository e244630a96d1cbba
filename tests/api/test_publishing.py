"""What leaves the lab: images, scores on new labels, names, methods and the model."""

import base64
import json
import re
import shutil
import zipfile
from urllib.parse import parse_qs, urlsplit

import numpy as np
import polars as pl
import pytest
from review_data import decide
from station_data import bin_name, mock_server, write_bin

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.pixels import load_images
from taxasieve.imaging.synthetic import draw, write_classes
from taxasieve.prediction.model_folder import open_model
from taxasieve.publishing.statement import finding_of
from taxasieve.store.images import decode
from taxasieve.store.review.reviewed import open_reviewed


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


@pytest.fixture(scope="module")
def paper(run, tmp_path_factory):
    taxasieve.publish(run, folder := tmp_path_factory.mktemp("paper"))
    return folder


def test_training_images_are_published_only_on_request(run, paper, tmp_path):
    taxasieve.publish(run, tmp_path, examples=True)
    for folder, has_images in ((paper, False), (tmp_path, True)):
        with zipfile.ZipFile(folder / "model.zip") as archive:
            assert ("examples.parquet" in archive.namelist()) == has_images
            assert (b"and no images" in archive.read("MODEL_CARD.md")) != has_images
        assert open_model(folder / "model.zip").fingerprint == open_model(run).fingerprint


def test_a_damaged_model_file_does_not_block_its_good_copy(paper, tmp_path, user_cache):
    with zipfile.ZipFile(paper / "model.zip") as good:
        contents = {name: good.read(name) for name in good.namelist()}
    with zipfile.ZipFile(path := tmp_path / "model.zip", "w") as damaged:
        for name, data in contents.items():
            damaged.writestr(name, data[:-1] if name.endswith(".onnx") else data)
    with pytest.raises(TaxasieveError, match="damaged"):
        open_model(path)
    shutil.copy(paper / "model.zip", path)
    folder = open_model(path).folder
    assert folder.is_relative_to(user_cache.resolve()) and list(tmp_path.iterdir()) == [path]
    (folder / "manifest.json").unlink()
    (folder / "validation.parquet").write_text("changed")
    assert open_model(path).folder == folder


def test_the_card_gives_no_score_to_a_class_that_was_not_tested(paper):
    card = (paper / "MODEL_CARD.md").read_text("utf-8")
    assert "| star | not enough data | 0 | not tested | not tested |" in card


def test_the_methods_give_drift_sizes_and_sources(run, shapes, tmp_path):
    taxasieve.predict(run, shapes / "chain", out := tmp_path / "out", measure=True, pixel_size=2.5)
    text = taxasieve.publish(run, tmp_path / "paper", results=out)
    sample = pl.read_csv(out / "samples.csv").row(0, named=True)
    assert ("No drift was detected" in text) == (sample["advice"] == "fine")
    assert f"{sample['familiar']:.0%} of the individuals looked like the training" in text
    assert "found for 40 images (source: measured), at 2.5 \u00b5m a pixel" in text
    assert "- Impi\u00f6 2020." in text and "- Walker and Orenstein 2021." in text


@pytest.mark.parametrize(
    ("warning", "finding"),
    [
        (
            "These are in colour. ResNet-18 may do better. To find out, install the 'train' extra, "
            "train again with --backbone x.y, and compare the two runs.",
            "These are in colour.",
        ),
        ("A recall of 0.9 is out of reach. Label more.", "A recall of 0.9 is out of reach."),
        ("'Aus sp. A--b' isn't trained on.", "'Aus sp. A--b' isn't trained on."),
        (
            "2 left out: 'C:\\Users\\Jo Doe\\a.png', '/home/jo/b.png', and /home/jo/c.png too.",
            "2 left out: 'a.png', 'b.png', and c.png too.",
        ),
    ],
)
def test_readers_get_a_warnings_finding_without_advice_or_folders(warning, finding):
    assert finding_of(warning) == finding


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


def test_worms_must_match_the_whole_name_and_gives_its_kingdom_and_rank(tmp_path):
    def entry(number, name, rank, match="exact", **more):
        record = {"AphiaID": number, "valid_AphiaID": number, "valid_name": name, "rank": rank}
        return [
            record | {"scientificname": name, "kingdom": "Animalia", "match_type": match} | more
        ]

    genus = entry(1, "Aus", "Genus", authority="Leach, 1816")
    register = {
        "Aus CV": genus,
        "Aus Leach, 1816": genus,
        "Aus": [*genus, *entry(9, "Aus", "Genus", kingdom="Plantae")],
        "Aus bus": entry(2, "Aus (Cus) bus", "Species", "exact_subgenus"),
        "Aus bus larva": entry(2, "Aus (Cus) bus", "Species", "exact_subgenus"),
        "Dus eus": entry(3, "Dus eus", "Species", valid_AphiaID=4, valid_name="Dus fus eus"),
    }

    def answer(path, body):
        return 200, [register[n] for n in parse_qs(urlsplit(path).query)["scientificnames[]"]]

    rows = 'Aus_CV,,\n"Aus Leach, 1816",,\nAus_bus,,\nAus bus larva,,\nDus eus,,\nweed,Aus,9\n'
    (taxa := tmp_path / "t.csv").write_text("label,scientific_name,scientific_name_id\n" + rows)
    with mock_server(answer) as host:
        table = taxasieve.names(taxa, tmp_path / "a.csv", service=f"http://{host}")
    assert table["scientific_name", "worms_match", "kingdom", "taxon_rank"].rows() == [
        (None, "partial", None, None),
        ("Aus", "exact", "Animalia", "genus"),
        ("Aus (Cus) bus", "exact", "Animalia", "species"),
        (None, "partial", None, None),
        ("Dus fus eus", "synonym", "Animalia", None),
        ("Aus", None, "Plantae", "genus"),
    ]
    assert table["worms_candidates"][0] == "Aus Leach, 1816 (Animalia, id 1)"
