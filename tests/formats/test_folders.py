"""What else lies in a folder of images: links, system folders, blanks and other files."""

import shutil

import numpy as np
import pytest
from PIL import Image

import taxasieve
from taxasieve.formats.instruments.flowcam.volume import read_fluid
from taxasieve.formats.pixels import load_images


@pytest.fixture
def folder(shapes, tmp_path):
    return shutil.copytree(shapes / "star", tmp_path / "input" / "star").parent


def test_links_within_an_input_do_not_double_it_and_dead_ones_are_named(folder, shapes, caplog):
    (folder / "latest").symlink_to(folder / "star")
    (folder / "star" / "again.png").symlink_to(folder / "star" / "0000.png")
    (folder / "star" / "up").symlink_to(folder)
    (folder / "chain").symlink_to(shapes / "chain")
    (folder / "chain-too").symlink_to(shapes / "chain")
    (folder / "on-a-lost-disk").symlink_to(folder.parent / "gone")
    (folder / "System Volume Information").mkdir()
    shutil.copy(folder / "star" / "0000.png", folder / "System Volume Information")
    assert dict(taxasieve.read(folder)["label"].value_counts().rows()) == {"star": 2, "chain": 40}
    assert "lead nowhere" in caplog.text and "on-a-lost-disk" in caplog.text
    assert "again.png" in caplog.text and "latest" in caplog.text


def test_archives_that_are_not_read_are_named(folder, real_data, caplog):
    shutil.make_archive(folder / "more", "zip", folder / "star")
    (folder / "cut.zip").write_bytes(b"PK")
    assert len(taxasieve.read(folder)) == 2
    assert "'more.zip'" in caplog.text and "cut.zip is damaged" in caplog.text
    shutil.copy(real_data / "ecotaxa" / "import_test.zip", folder)
    assert len(taxasieve.read(folder)) == 2 + 8


def test_a_blank_image_gets_no_name_and_is_not_counted(folder, run, tmp_path):
    Image.new("L", (60, 40), 255).save(folder / "star" / "white.jpg")
    noise = np.random.default_rng(0).integers(0, 255, (40, 40, 4), np.uint8) * np.uint8(
        [1, 1, 1, 0]
    )
    Image.fromarray(noise).save(folder / "star" / "clear.png")
    assert taxasieve.predict(run, folder, tmp_path / "out")["unreadable"] == 2
    results = taxasieve.Results.open(tmp_path / "out")
    assert results.table()["error"].to_list() == [None, None, *["the image is blank"] * 2]
    assert results.counts()["count"].sum() == 2
    assert len(taxasieve.inspect(folder)["unreadable"]) == 2


def test_a_flowcam_volume_from_its_frames(tmp_path):
    # The settings of a real run, whose summary says 0.2510 mL.
    settings = """AcceptableLeft=0 AcceptableRight=1291 AcceptableTop=0 AcceptableBottom=963
        CalibrationConstant=0.5517 FlowCellDepth=100 RawImageTotal=7868 VolumeCF=0.8415
        FluidVolumeImaged_ml=0.0000 UseDilutionCalculation=1 SampleDilution=0.3333"""
    (tmp_path / "run.ctx").write_text("\r\n".join(settings.split()))
    fluid = read_fluid(tmp_path / "absent.txt", tmp_path / "run.ctx")
    assert fluid.volume_ml is None and "dilution of 0.3333" in fluid.dilution
    (tmp_path / "run.ctx").write_text("\r\n".join(settings.split()[:-2]))
    fluid = read_fluid(tmp_path / "absent.txt", tmp_path / "run.ctx")
    assert fluid.volume_ml == pytest.approx(0.2510, abs=5e-5)


@pytest.mark.parametrize(("fields", "place"), [(44, 34), (47, 35)])
def test_a_flowcam_list_without_field_names(tmp_path, fields, place):
    collage = np.random.default_rng(0).integers(0, 255, (50, 60), np.uint8)
    Image.fromarray(collage).save(tmp_path / "old_000001.tif")
    cells = ["1", "2.5", *["0"] * (fields - 2)]
    cells[place : place + 5] = "old_000001.tif", "7", "3", "20", "10"
    (tmp_path / "old.lst").write_text("013\nsomething\n" + ":".join(cells) + "\n")
    items = taxasieve.read(tmp_path)
    assert items["id", "pixel_um"].rows() == [("old_1", 2.5)]
    assert np.array_equal(next(load_images(items)), collage[3:13, 7:27])
