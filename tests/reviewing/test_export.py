import zipfile

import numpy as np
import polars as pl
import pytest
from review_data import CLASSES, decide, make_results

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.audits.drawing import start_audit
from taxasieve.counting.audits.estimates import audits_of
from taxasieve.formats.exports.class_folders import write_class_folders
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import read_dataset
from taxasieve.store.images import decode
from taxasieve.store.items import ReadOptions


@pytest.fixture
def results(tmp_path):
    return make_results(tmp_path / "out")[0]


def test_the_table_and_ecotaxa_tell_validated_from_unsure(results, tmp_path, cli):
    decide(results, {"s1/0.png": "Élmis", "s2/0.png": None})
    assert "2 decisions" in cli("export", results.folder, "-o", tmp_path / "d.csv").stdout
    assert pl.read_csv(tmp_path / "d.csv")["id", "label", "status", "reviewer"].rows() == [
        ("s1/0.png", "Élmis", "validated", "Ann"),
        ("s2/0.png", None, "unsure", "Ann"),
    ]
    taxasieve.export(results.folder, tmp_path / "ecotaxa_d.tsv", format="ecotaxa")
    (row,) = pl.read_csv(tmp_path / "ecotaxa_d.tsv", separator="\t")[1:].to_dicts()
    facts = [row[f"object_annotation_{name}"] for name in ("category", "status", "person_name")]
    assert [row["object_id"], *facts] == ["s1/0.png", "Élmis", "validated", "Ann"]


def test_folders_are_safe_and_distinct_and_their_table_keeps_the_exact_labels(results, tmp_path):
    labels = ["../x", "..\\x", "=1+1", "Elmis", "elmis", "NUL", "labels.csv", "sp.", "é" * 200]
    decided = {f"s1/{number}.png": label for number, label in enumerate(labels)}
    decide(results, decided | {"s2/0.png": None})
    target = tmp_path / "exports" / "classes"
    taxasieve.export(results.folder, target, format="folders")
    assert list(target.parent.iterdir()) == [target]
    names = {path.parent.name for path in target.glob("*/*.png")}
    expected = {"__x", "__x-2", "=1+1", "Elmis", "elmis-2", "_NUL", "labels.csv-2", "sp_", "é" * 60}
    assert names == expected
    items = read_dataset(target / "labels.csv", ReadOptions()).items
    assert items["label"].to_list() == labels
    assert all(isinstance(pixels, np.ndarray) for pixels in load_images(items))


@pytest.mark.parametrize("source", ["ifcb-bins/raw", "ecotaxa"])
def test_images_inside_instrument_files_are_written_without_loss(real_data, tmp_path, source):
    path = real_data / source
    if source == "ecotaxa":
        path = next(p for p in sorted(path.rglob("*.zip")) if zipfile.is_zipfile(p))
    items = read_dataset(path, ReadOptions()).items.head(3).with_columns(label=pl.lit("a"))
    table = write_class_folders(tmp_path / "classes", items)
    for image, pixels in zip(table["image"], load_images(items), strict=True):
        assert np.array_equal(decode((tmp_path / "classes" / image).read_bytes()), pixels)


def test_an_audit_is_exported_with_its_inclusion_probabilities(tmp_path):
    results, truth = make_results(tmp_path / "out", size=300)
    start_audit(results, "May", ["s1"], who="Ann", blind=False, seed=0)
    decide(results, {name: truth[name] for name in audits_of(results)[0].draws["id"][:90]})
    table = taxasieve.export(results.folder, tmp_path / "audits.csv", format="audits")
    assert (table.height, set(table["audit"])) == (90, {"May"})
    assert (1 / table["inclusion_probability"]).sum() == pytest.approx(300, rel=0.05)


def per_specimen(table):
    """Each specimen's number of images, and its labels."""
    found = table.group_by("sample", "specimen").agg(pl.len(), pl.col("label").unique())
    return {(sample, name): (size, labels) for sample, name, size, labels in found.rows()}


@pytest.mark.parametrize(
    "choice",
    [{"max_confidence": 0.6}, {"min_confidence": 0.7}, {"limit": 2}, {"since": "2024-01-01T00:04"}],
)
def test_a_specimen_is_exported_whole_under_one_label(tmp_path, choice):
    minutes = pl.datetime(2024, 1, 1, time_zone="UTC") + pl.duration(minutes=pl.int_range(pl.len()))
    results, _ = make_results(
        tmp_path / "out", size=20, views=3, edit=lambda rows: rows.with_columns(time=minutes)
    )
    expected = {}
    for key, rows in results.scan().collect().group_by("sample", "specimen"):
        mean = rows["probabilities"].to_numpy().mean(0)
        sure = choice.get("min_confidence", 0) <= mean.max() <= choice.get("max_confidence", 1)
        if sure and not ("since" in choice and key[1] in ("x0", "x1")):
            expected[key] = (3, [CLASSES[mean.argmax()]])
    options = {"format": "folders", "labels": "predicted", **choice}
    found = per_specimen(taxasieve.export(results.folder, tmp_path / "e", **options))
    assert found.items() <= expected.items()
    assert len(found) == (6 if "limit" in choice else len(expected))


@pytest.mark.parametrize("labels", ["decided", "best"])
def test_the_latest_label_of_any_image_is_the_specimens(tmp_path, labels):
    results, _ = make_results(tmp_path / "out", ["s1"], size=4, views=3)
    for name, label in (("1", "Old"), ("0", "New"), ("2", None), ("3", None)):
        decide(results, {f"s1/{name}.png": label})
    table = taxasieve.export(results.folder, tmp_path / "e", format="folders", labels=labels)
    found = per_specimen(table)
    assert found["s1", "x0"] == (3, ["New"]) and ("s1", "x1") not in found
    assert taxasieve.Results.open(results.folder).counts().filter(label="New")["validated"][0] == 1


def test_the_calendars_ends_are_limits_like_any_other(results, tmp_path):
    def export(name, **times):
        options = {"format": "folders", "labels": "predicted", **times}
        return taxasieve.export(results.folder, tmp_path / name, **options).height

    assert export("all", since="0001-01-01", until="9999-12-31") == 120
    assert export("first", until="2024-01-15") == 60
    with pytest.raises(TaxasieveError, match="Write 2024-05-31"):
        export("beyond", until="9999-12-31T23:00-05:00")


def test_nothing_is_overwritten_by_mistake(results, tmp_path, caplog):
    def export(path, **options):
        return taxasieve.export(results.folder, tmp_path / path, **options)

    with pytest.raises(TaxasieveError, match="no labels to export"):
        export("d.csv")
    decide(results, {f"s1/{number}.png": "old" for number in range(20)})
    export("classes", format="folders")
    with pytest.raises(TaxasieveError, match="--overwrite"):
        export("classes", format="folders")
    export("pictures", format="folders", overwrite=True)
    assert len(list((tmp_path / "pictures").glob("?.png"))) == 4
    for own in ("out/predictions.csv", "out/review/decisions.sqlite"):
        with pytest.raises(TaxasieveError, match="part of the results"):
            export(own, overwrite=True)
    decide(results, {f"s1/{number}.png": "new" for number in range(20)})
    (tmp_path / "pictures" / "1.png").unlink()
    assert 0 < export("classes", format="folders", overwrite=True).height < 20
    assert "can no longer be read" in caplog.text
    assert [path.name for path in (tmp_path / "classes").iterdir() if path.is_dir()] == ["new"]
