"""Masks, plots, calibration frames and copies are left out, and look-alike names are not."""

import io
import shutil
import zipfile

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

from taxasieve.formats.images.companions import without_companions
from taxasieve.formats.images.scale_bar import fixed_footer, remove_scale_bar
from taxasieve.formats.reader import Source
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.store.images import decode
from taxasieve.store.items import ReadOptions


def photo(seed, ground=170):
    random = np.random.default_rng(seed)
    image = Image.new("L", tuple(random.integers(50, 90, 2)), ground)
    ImageDraw.Draw(image).polygon(random.integers(5, 48, 10).tolist(), fill=70)
    noise = random.integers(-8, 9, image.size[::-1]) * ((np.asarray(image) == 70) | (ground < 255))
    return Image.fromarray((np.asarray(image) + noise).astype(np.uint8))


def mask(seed):
    return photo(seed).point(lambda shade: 255 * (shade < 120))


def plot(seed):
    image = Image.new("RGB", (120, 80), "white")
    for colour in ("red", "blue"):
        ImageDraw.Draw(image).line([(0, 70), (40 + seed, 9 * len(colour)), (119, 70)], colour)
    return image


def small(seed):
    return photo(seed).reduce(2)


def other(seed):
    return photo(seed + 100)


def labels(seed):
    image = np.asarray(mask(seed)) // 255
    return Image.fromarray(image * (1 + (np.indices(image.shape)[1] > 25)).astype(np.uint8))


def resized(seed):
    return mask(seed).resize((224, 224), Image.Resampling.BILINEAR)


def write(folder, **kinds):
    """Three files for each pattern, such as `{}_mask.png`."""
    for pattern, draw in kinds.items():
        for seed in range(3):
            (path := folder / pattern.format(seed)).parent.mkdir(parents=True, exist_ok=True)
            draw(seed).save(path)


def listed(*paths):
    return [name for unit in list_units(paths, ReadOptions()) for name in unit.read().items["id"]]


@pytest.mark.parametrize(
    "extras",
    [
        {"a/{}_binary.png": mask, "a/{}_rawcolor.png": other},
        {"a/{}-MASK.tif": mask, "a/{}_thumb.jpg": small},
        {"a/{}_bin.png": mask, "a/{}_small.jpg": small},
        {"a/lost{}_mask.jpg": mask},
        {"a/{}.png": mask},
        {"a/{}.tif": photo},
        {"a/{}.png": plot, "a/{}.gif": mask},
        {"a/{} - Kopie.jpg": photo, "a/{} (1).jpg": photo, "a/{} copy 2.jpg": photo},
        {"masks/a/{}.png": mask, "a/thumbnails/{}.jpg": small, "pulses_plots/{}.png": plot},
        {"a/Calibration/Cam{}_Wide.PNG": other, "a/cal_image_00000{}.tif": other},
        {"run/run_00000{}.tif": other, "run/run_00000{}_bin.tif": mask},
        {"clean/{}/cleaned_image.jpg": other, "clean/{}/tagged.jpg": other},
    ],
)
def test_companions_are_left_out_and_named(tmp_path, caplog, extras):
    write(tmp_path, **{"a/{}.jpg": photo}, **extras)
    found = read_dataset(tmp_path, ReadOptions())
    assert listed(tmp_path) == found.items["id"].to_list() == ["a/0.jpg", "a/1.jpg", "a/2.jpg"]
    assert "left out" in caplog.text and "left out" in found.problems[0]
    assert not any("class folder" in each for each in found.problems)


@pytest.mark.parametrize(
    ("photograph", "companion", "draw"),
    [
        ("roi{}.png", "mask_roi{}.png", mask),
        ("img_{}.png", "mask_{}.png", labels),
        ("image{}.jpg", "Mask{}.png", resized),
        ("p{}.png", "p{}_mask_0.png", mask),
        ("{}.jpg", "{}.jpg_seg.png", mask),
        ("{}/image.png", "{}/mask.png", mask),
        ("{}_raw.png", "{}_bw.png", mask),
        ("{}_original.png", "{}_overlay.png", other),
        ("{}_color.png", "{}_gray.png", photo),
        ("{}.png", "thumb_{}.jpg", small),
        ("images/{}_img.png", "masks/{}_seg.png", mask),
        ("images/img_{}.png", "labels/label_{}.png", labels),
        ("images/{}.png", "masks/{}.png", labels),
        ("images/{}.png", "masks/{}.png", resized),
        ("images/blobs/{}.png", "masks/blobs/{}.png", mask),
    ],
)
def test_photographs_and_companions_that_both_have_a_word(tmp_path, photograph, companion, draw):
    write(tmp_path, **{photograph: photo, companion: draw})
    assert listed(tmp_path) == [photograph.format(n) for n in range(3)]
    assert "left out" in read_dataset(tmp_path, ReadOptions()).problems[0]


@pytest.mark.parametrize("pattern", ["masks/{}.png", "a/mask_{}.png", "a/{}_mask_0.png"])
def test_what_is_called_a_mask_and_stays_is_named(tmp_path, caplog, pattern):
    write(tmp_path, **{"a/{}.jpg": photo, pattern: other})
    assert len(listed(tmp_path)) == 6
    assert "3 image(s)" in caplog.text and f"organisms: '{pattern.format(0)}'" in caplog.text


@pytest.mark.parametrize(
    ("photographs", "copies"),
    [("s{}/images", "s{}/thumbs"), ("images/s{}", "thumbs/s{}"), ("s{}", "s{}/thumbs")],
)
def test_each_side_folder_goes_with_its_own_photographs(tmp_path, photographs, copies):
    for n in range(3):
        for folder, draw in ((photographs, photo), (copies, small)):
            (home := tmp_path / folder.format(n)).mkdir(parents=True)
            draw(n).save(home / "1.png")
    assert listed(tmp_path) == [f"{photographs.format(n)}/1.png" for n in range(3)]


def test_side_folders_are_paired_in_one_go(tmp_path, monkeypatch):
    joins, join = [], pl.DataFrame.join

    def counted(table, *others, **options):
        joins[-1] += 1
        return join(table, *others, **options)

    monkeypatch.setattr(pl.DataFrame, "join", counted)
    for samples in (2, 40):
        joins.append(0)
        homes = (tmp_path / f"s{n}" / end for n in range(samples) for end in ("images", "masks"))
        without_companions(Source(tmp_path), [(home, pl.Series(["1.png"])) for home in homes])
    assert joins[0] == joins[1] > 0


@pytest.mark.parametrize(
    "pattern",
    [
        *("mask/{}.jpg", "Lough Mask/{}.jpg", "blobs/{}.jpg", "plots/{}.jpg", "pulse/{}.jpg"),
        *("Calibration/{}.jpg", "background/background_{}.jpg", "thumbs/{}.jpg", "a/{}.png"),
        *("a/Damask{}.jpg", "a/site{}_mask.jpg", "a/{}_bin.jpg", "a/{}_small.jpg", "a/{} (2).jpg"),
        *("a/raw_{}.jpg", "a/small_{}.jpg", "a/bin_{}.jpg", "a/plot_{}.jpg", "labels/{}.jpg"),
    ],
)
def test_organisms_with_such_names_stay(tmp_path, pattern):
    write(tmp_path, **{"a/{}.jpg": photo, pattern: other})
    assert len(listed(tmp_path)) == 6


def test_files_given_one_by_one_lose_their_companions_too(tmp_path, caplog):
    write(tmp_path, **{"{}.jpg": photo, "{}_binary.png": mask})
    assert listed(*sorted(tmp_path.iterdir())) == ["0.jpg", "1.jpg", "2.jpg"]
    assert "3 mask(s)" in caplog.text and len(listed(tmp_path / "0_binary.png")) == 1


def test_only_a_folder_with_companions_gets_another_stamp(tmp_path):
    write(tmp_path, **{"a/{}.jpg": photo})
    before = [unit.stamp for unit in list_units([tmp_path], ReadOptions())]
    write(tmp_path, **{"a/{}_mask.png": mask})
    assert [unit.stamp for unit in list_units([tmp_path], ReadOptions())] == before


@pytest.mark.parametrize(
    ("first", "second", "suffix", "views"),
    [
        (photo, plot, "png", 1),
        (photo, plot, "jpg", 1),
        (lambda seed: photo(seed, 255), plot, "png", 1),
        (photo, mask, "jpg", 1),
        (mask, photo, "jpg", 1),
        (photo, other, "png", 2),
        (lambda seed: photo(seed, 255), lambda seed: photo(seed + 9, 255), "png", 2),
    ],
)
def test_an_export_that_renamed_its_images(tmp_path, first, second, suffix, views):
    write(folder := tmp_path / "e", **{"{}_0.jpg": first, f"{{}}_1.{suffix}": second})
    rows = [
        (f"o{n}", rank, f"{n}_{rank}.{end}")
        for n in range(3)
        for rank, end in enumerate(("jpg", suffix))
    ]
    table = pl.DataFrame(rows, ["object_id", "img_rank", "img_file_name"], orient="row")
    table.write_csv(folder / "ecotaxa_export.tsv", separator="\t")
    for path in (folder, shutil.make_archive(folder, "zip", folder)):
        found = read_dataset(tmp_path / path, ReadOptions())
        assert found.items.height == 3 * views and found.items["img_rank"][0] == (first is mask)
        assert sum("left out" in each for each in found.problems) == 2 - views


@pytest.mark.parametrize(("ground", "length"), [(60, 36), (130, 4), (170, 36), (235, 14)])
def test_a_cytosense_footer_in_any_grey(ground, length):
    picture = np.asarray(photo(ground, ground))
    footer = np.full((31, picture.shape[1]), ground, np.uint8)
    footer[-7:-5, 5 : 5 + length] = footer[-18:-9, 7:22:3] = 0
    Image.fromarray(np.vstack([picture, footer])).save(file := io.BytesIO(), "JPEG", quality=98)
    assert remove_scale_bar(decode(file.getvalue(), True)).shape == picture.shape


def test_the_footer_of_ifcb_tools():
    picture = np.asarray(photo(0))
    image = Image.fromarray(np.pad(picture, ((0, 18), (0, 0)), constant_values=255))
    middle = image.height - 3.5
    ImageDraw.Draw(image).line((2, middle, 29, middle), fill=0, width=3)
    ImageDraw.Draw(image).text((16, middle), "10 um", fill=0, anchor="md")
    assert np.array_equal(remove_scale_bar(np.asarray(image)), picture)


def test_no_real_organism_is_taken_for_such_a_footer(real_data):
    with zipfile.ZipFile(real_data / "lifewatch-sample.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")][::40]
        assert names and not any(fixed_footer(decode(archive.read(name), True)) for name in names)
