"""A BIODISCOVER's and a FlowCam's output after people have moved, copied and renamed its files."""

import shutil
from datetime import UTC, datetime

import polars as pl
import pytest
from PIL import Image

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.store.items import ReadOptions

# The table's Area (ABD) over its Calibration Factor squared.
AREAS = [361, 324, 527, 364, 116, 893]


def copied(real_data, name, tmp_path):
    source = real_data / "field-cases" / name
    return shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile)


@pytest.fixture
def expo(real_data, tmp_path):
    return copied(real_data, "biodiscover-output/Expo_2000_Ap_8", tmp_path)


@pytest.fixture
def lake(real_data, tmp_path):
    return copied(real_data, "flowcam-csv-export/particles/lake_1", tmp_path)


def read(path, **options):
    return read_dataset(path, ReadOptions(**options))


def animals(*paths, **options):
    items = pl.concat(unit.read().items for unit in list_units(paths, ReadOptions(**options)))
    return dict(items.group_by("sample").agg(pl.col("specimen").n_unique()).rows())


def photographs(expo):
    return sorted(expo.glob("*/*/K1_*/*0.PNG"))


def put(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)


def by_camera(folder):
    for path in list(folder.glob("*.PNG")):
        put(path, folder / f"cam{path.name[0]}" / path.name)


def edited_copy(folder):
    for path in shutil.copytree(folder, folder.with_name("K1_1 (2)")).glob("*0.PNG"):
        Image.open(path).rotate(90).save(path)


@pytest.mark.parametrize(
    ("change", "images"),
    [
        (by_camera, 12),
        (lambda folder: shutil.copytree(folder, folder.with_name("K1_1 - Copy")), 12),
        (lambda folder: shutil.copytree(folder, folder.parents[3] / "best" / "Baetis"), 12),
        (lambda folder: folder.rename(folder.with_name("K1_1_damaged")), 12),
        (lambda folder: folder.rename(folder.with_name("broken")), 12),
        (lambda folder: put(folder, folder.parent / "done" / folder.name), 12),
        (
            lambda folder: put(p := min(folder.glob("*0.PNG")), folder.parent / "blurred" / p.name),
            12,
        ),
        (edited_copy, 16),
    ],
)
def test_an_animal_stays_one_and_in_its_sample(expo, change, images):
    change(expo / "Copepoda" / "K1" / "K1_1")
    assert animals(expo.parent) == {"K1": 3}
    found = read(expo.parent)
    assert found.items["label"].to_list() == ["Copepoda"] * images
    assert found.samples["time"].to_list() == [datetime(2024, 6, 24, tzinfo=UTC)]


def test_camera_folders_without_sheets_or_settings(real_data, tmp_path):
    sample = copied(real_data, "biodiscover-output/photos-only/K1", tmp_path)
    for folder in sample.iterdir():
        by_camera(folder)
    assert animals(sample) == {"K1": 3} and read(sample).items["label"].count() == 0


@pytest.mark.parametrize("folders", [("train/a", "test/a"), ("left/a", "right/a"), ("a", "b")])
def test_two_cameras_in_two_folders_show_one_animal(expo, tmp_path, folders):
    for path in photographs(expo):
        put(path, tmp_path / "sorted" / folders[path.name[0] == "2"] / path.name)
    assert read(tmp_path / "sorted").items.n_unique(["sample", "specimen"]) == 3
    assert sum(animals(tmp_path / "sorted").values()) == 3


def test_a_name_that_was_given_again_later_is_another_animal(expo, tmp_path):
    for path in photographs(expo):
        later = path.name.replace("29-11", "29-14")
        shutil.copy(path, path.with_name(later))
        put(path.with_name(later), tmp_path / "sorted" / "b" / later)
        put(path, tmp_path / "sorted" / "a" / path.name)
    assert animals(tmp_path / "sorted") == {"a": 3, "b": 3}
    assert animals(tmp_path / "sorted", sample="K1(?=_)") == {"K1": 6}


def test_the_users_patterns_count_and_a_models_rule_does_not(expo, caplog):
    assert animals(expo, specimen="/(K1)_[12]/") == {"K1": 2}
    assert "does not match 4 photograph(s)" in caplog.text
    assert read(expo, specimen="/(K1)_").items["specimen"].unique().to_list() == ["K1"]
    assert animals(expo, specimen=r"/(\d_K1_\d)") == {"K1": 6} and "divides" in caplog.text
    assert animals(expo, specimen="/(K1)_", specimen_may_miss=True) == {"K1": 3}
    assert animals(expo, sample=r"/(K1_1)/") == {"K1_1": 1, "K1": 2}
    with pytest.raises(TaxasieveError, match="matches no path"):
        animals(expo, sample="(K2)_")


def test_patterns_keep_taxa_and_inputs_apart(expo, shapes):
    for path in photographs(expo):
        (folder := expo / "Diptera" / "K1" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(shapes / "star" / "0000.png", folder / path.name)
    assert animals(expo, specimen="([^/]+)/[^/]+$") == {"K1": 6}
    found = animals(expo, shapes / "star", sample="^([^/]+)/", within_inputs=("sample",))
    assert found == {"Copepoda": 3, "Diptera": 3, "star": 1}


@pytest.mark.parametrize(("third", "day"), [("13/02/2024", "2024-02-01"), ("02/13/2024", None)])
def test_the_day_comes_first_unless_a_sheet_says_otherwise(expo, third, day):
    for sheet, date in zip(
        sorted(expo.glob("*/*/*/*.csv")), ["01/02/2024"] * 2 + [third], strict=True
    ):
        sheet.write_text(sheet.read_text().replace("24/06/2024", date))
    found = read(expo)
    assert found.items["time"].dt.to_string("%F")[0] == day
    assert ("day/month/year" in " ".join(found.problems)) == (day is None)


def renumber(lake, name):
    for number, path in reversed(list(enumerate(sorted(lake.glob("*.png"))))):
        image = Image.open(path).copy()
        path.unlink()
        image.save(lake / name(number))


def drop_image_sizes(lake):
    table = pl.read_csv(path := lake / "lake_1_data.csv", infer_schema=False)
    table.drop("Image Width", "Image Height").write_csv(path)


def test_a_flowcams_copies_and_masks_are_not_counted(lake):
    (lake / "masks").mkdir()
    for path in list(lake.glob("*.png")):
        Image.open(path).save(path.with_suffix(".jpg"))
        Image.open(path).point(lambda shade: 255 * (shade < 200)).save(lake / "masks" / path.name)
    found = read(lake)
    assert found.items["area_px"].to_list() == pytest.approx(AREAS)
    assert found.samples["volume_ml"].to_list() == [0.25]


@pytest.mark.parametrize("name", ["lake_1_00006.png", "lake_1_00002.bmp"])
@pytest.mark.parametrize("count", ["Particle Count", "Other"])
def test_more_images_than_particles_give_no_volume(lake, name, count):
    Image.open(lake / "lake_1_00004.png").save(lake / name)
    summary = lake / "lake_1_summary.csv"
    summary.write_text(summary.read_text().replace("Particle Count", count))
    sample = read(lake).samples.row(0, named=True)
    assert sample["volume_ml"] is None and "7 images for 6 particles" in sample["note"]


@pytest.mark.parametrize(("first", "missing"), [(1, 6), (0, 0)])
def test_a_missing_image_shifts_no_sizes(lake, first, missing):
    renumber(lake, lambda number: f"lake_1_{number + first:05}.png")
    (lake / f"lake_1_{missing:05}.png").unlink()
    items = read(lake).items
    assert items["id"].to_list() == [f"lake_1_{n + first:05}.png" for n in range(6)]
    assert items["area_px"].to_list() == pytest.approx(AREAS)
    drop_image_sizes(lake)
    found = read(lake)
    assert found.items["area_px"].to_list() == [None] * 5
    assert "sizes are left out" in found.samples["note"][0]


def test_a_sorted_table_gives_no_wrong_sizes(lake):
    table = pl.read_csv(path := lake / "lake_1_data.csv", infer_schema=False)
    table.reverse().write_csv(path)
    assert read(lake).items["area_px"].count() == 0
    renumber(lake, lambda number: f"lake_1_{number + 1:05}.png")
    assert read(lake).items.sort("id")["area_px"].to_list() == pytest.approx(AREAS)


@pytest.mark.parametrize("first", [0, 1])
def test_particles_that_are_named_as_collages_are(lake, first):
    renumber(lake, lambda number: f"lake_1_{number + first:06}.tif")
    Image.new("L", (400, 300), 200).save(lake / "cal_image_000001.tif")
    for _ in range(2):
        found = read(lake)
        assert found.items["area_px"].to_list() == pytest.approx(AREAS)
        assert found.samples["volume_ml"][0] == 0.25 and "collage" not in " ".join(found.problems)
        if "Image Width" in (lake / "lake_1_data.csv").read_text():
            drop_image_sizes(lake)


@pytest.mark.parametrize("files", [2, 6])
def test_collages_and_frames_are_still_refused(lake, files):
    for path in lake.glob("*.png"):
        path.unlink()
    for number in range(1, files + 1):
        Image.effect_noise((400, 300), 20).save(lake / f"lake_1_{number:06}.tif")
    with pytest.raises(TaxasieveError, match="Export the particles' images"):
        read(lake)
