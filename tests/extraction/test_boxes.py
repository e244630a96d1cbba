"""Boxes in, as YOLO and COCO have them, and particles out."""

import codecs
import json
import shutil
import zipfile

import polars as pl
import pytest
import yaml
from frames_data import write_tray
from review_data import decide

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.formats.pixels import load_images
from taxasieve.store.results import open_results

# In a frame of 700 by 500 pixels.
BOXES = [(70, 100, 70, 20), (490, 300, 28, 50)]
LINES = "1 0.15 0.22 0.1 0.04\n0 0.72 0.65 0.04 0.1\n"
READ = [("mayfly", "70,100,70,20"), ("Köcher", "490,300,28,50")]


def yolo(folder, lines=LINES, names="names: [Köcher, mayfly]", labels="labels/train"):
    write_tray(folder / "images" / "train" / "a.png", BOXES)
    (folder / labels).mkdir(parents=True, exist_ok=True)
    (folder / labels / "a.txt").write_bytes(lines.encode())
    (folder / ("data.yaml" if ":" in names else "classes.txt")).write_bytes(names.encode())
    return folder


def read(path):
    return taxasieve.read(path)["label", "member"].rows()


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"names": "names:\n  0: Köcher\n  1: mayfly\nnc: 2"},
        {"names": "Köcher\r\nmayfly\r\n", "labels": "images/train"},
        {"lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace(".", ",").replace(" ", "\t")},
        {"lines": LINES.replace("\n", " 0.93\n")},
        {"lines": "1 0.1 0.2 0.2 0.22 0.15 0.24\n0 0.7 0.6 0.74 0.6 0.74 0.7 0.7 0.7"},
    ],
)
def test_yolo_as_tools_and_people_save_it(how, tmp_path):
    assert read(yolo(tmp_path, **how)) == READ


def test_a_box_is_an_image_with_a_margin_in_the_split_of_its_folder(tmp_path):
    items = taxasieve.read(yolo(tmp_path))
    assert set(items["split", "sample"].rows()) == {("train", "images/train/a.png")}
    first, _ = load_images(items)
    assert first.shape == (20 + 30, 70 + 30) and (first < 120).sum() == 70 * 20


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"lines": LINES + "2 0.5 0.5 0.1 0.1"}, "line 3 has the class 2"),
        ({"lines": "0 350 250 70 20"}, "line 1 is no box"),
        ({"lines": LINES + "mayfly"}, "line 3 is no box"),
        ({"names": "nc: 2"}, "nothing names their classes"),
    ],
)
def test_a_fault_is_named_with_its_line(how, message, tmp_path):
    with pytest.raises(TaxasieveError, match=message):
        taxasieve.read(yolo(tmp_path, **how))


def test_other_numbers_beside_images_are_no_boxes(tmp_path):
    write_tray(tmp_path / "worm" / "a.png", BOXES[:1]).with_suffix(".txt").write_text("3 70 20 5 1")
    assert read(tmp_path) == [("worm", None)]


def coco(folder, **changes):
    write_tray(folder / "train2017" / "a.png", BOXES)
    boxes = [{"image_id": 7, "category_id": 5 - n, "bbox": box} for n, box in enumerate(BOXES)]
    stated = {
        "images": [{"id": 7, "file_name": "a.png"}],
        "categories": [{"id": 4, "name": "Köcher"}, {"id": 5, "name": "mayfly"}],
        "annotations": boxes,
    }
    (path := folder / "annotations" / "instances_train2017.json").parent.mkdir()
    path.write_text(json.dumps(stated | changes))
    return path


def test_coco_by_its_file_or_its_folder(tmp_path):
    assert read(coco(tmp_path)) == read(tmp_path) == READ
    assert not any(isinstance(each, Exception) for each in load_images(taxasieve.read(tmp_path)))


def test_boxes_for_a_few_images_leave_class_folders_as_they_are(shapes, tmp_path):
    coco(shutil.copytree(shapes / "chain", tmp_path / "chain").parent)
    assert taxasieve.read(tmp_path).filter(label="chain").height == 40


def test_a_coco_box_of_an_unlisted_class_is_refused(tmp_path):
    with pytest.raises(TaxasieveError, match="category 5"):
        taxasieve.read(coco(tmp_path, categories=[]))


@pytest.fixture(scope="module")
def reviewed(run, tmp_path_factory):
    """Results of a tray with two particles, of which a person has named one, and an empty tray."""
    folder = tmp_path_factory.mktemp("boxes")
    write_tray(folder / "trays" / "20240501.png", BOXES)
    write_tray(folder / "trays" / "20240502.png", [])
    taxasieve.extract(folder / "trays", folder / "found", pixel_size=25, time=r"\d{8}")
    taxasieve.predict(run, folder / "found", folder / "out")
    decide(open_results(folder / "out"), {"20240501.png/x70y100": "Köcher"})
    return folder


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_exported_boxes_are_read_again_as_they_were(reviewed, format, tmp_path):
    taxasieve.export(reviewed / "out", tmp_path / "boxes", format=format)
    assert read(tmp_path / "boxes") == [("Köcher", READ[0][1]), (None, READ[1][1])]
    assert len([*(tmp_path / "boxes" / "images").iterdir()]) == 2


def test_yolos_files_have_the_shares_of_the_frame(reviewed, tmp_path):
    taxasieve.export(reviewed / "found", tmp_path / "boxes", format="yolo")
    lines = (tmp_path / "boxes" / "labels" / "20240501.txt").read_text().split()
    assert list(map(float, lines)) == [0, 0.15, 0.22, 0.1, 0.04, 0, 0.72, 0.65, 0.04, 0.1]
    assert (tmp_path / "boxes" / "labels" / "20240502.txt").read_text() == ""
    stated = yaml.safe_load((tmp_path / "boxes" / "data.yaml").read_bytes())
    assert stated["names"] == {0: "(unlabelled)"}


def test_an_ecotaxa_archive_has_its_images_its_types_and_who_labelled(reviewed, tmp_path):
    taxasieve.export(reviewed / "out", path := tmp_path / "a.zip", format="ecotaxa", labels="best")
    with zipfile.ZipFile(path) as archive:
        text, names = archive.read("ecotaxa_particles.tsv"), archive.namelist()
    table = pl.read_csv(text, separator="\t")
    assert text.startswith(codecs.BOM_UTF8) and set(table.row(0)) == {"[t]", "[f]"}
    assert {*table["img_file_name"][1:]} < {*names} and table["object_date"][1] == "20240501"
    assert table["object_annotation_status"][1:].to_list() == ["validated", "predicted"]
    assert {"sample_id", "acq_id", "process_id"} <= {*table.columns}
    assert taxasieve.read(path)["label", "pixel_um"].rows() == [("Köcher", 25), (None, 25)]


def test_what_cannot_be_boxes_is_refused(reviewed, run, tmp_path):
    with pytest.raises(TaxasieveError, match="what `taxasieve extract` found"):
        taxasieve.export(run, tmp_path / "boxes", format="coco")
    with pytest.raises(TaxasieveError, match="all its particles"):
        taxasieve.export(reviewed / "out", tmp_path / "boxes", format="coco", taxa="Köcher")
    taxasieve.extract(shutil.copytree(reviewed / "trays", tmp_path / "in"), tmp_path / "found")
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(TaxasieveError, match="changed or gone"):
        taxasieve.export(tmp_path / "found", tmp_path / "boxes", format="yolo")


def test_labels_are_not_lost_on_the_way_to_particles_that_were_found_anew(reviewed, run, tmp_path):
    taxasieve.extract(shutil.copytree(reviewed / "trays", tmp_path / "in"), tmp_path / "found")
    taxasieve.predict(run, tmp_path / "found", tmp_path / "out")
    taxasieve.extract((tmp_path / "in").rename(tmp_path / "moved"), tmp_path / "found")
    with pytest.raises(TaxasieveError, match="Run `taxasieve predict` again"):
        taxasieve.export(tmp_path / "out", tmp_path / "boxes", format="coco", labels="best")
