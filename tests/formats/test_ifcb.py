import shutil
from datetime import UTC, datetime

import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from taxasieve.core.errors import ImageError
from taxasieve.formats.exports import ifcb_scores
from taxasieve.formats.instruments.ifcb.adc import image_rows, parse_adc
from taxasieve.formats.instruments.ifcb.header import Header, parse_header
from taxasieve.formats.instruments.ifcb.volume import analysed_volume
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.store.items import ReadOptions

OLD, NEW = "IFCB5_2012_028_081515", "D20220519T124533_IFCB134"
EARLY, ANNOTATED = "D20130526T095207_IFCB013", "D20220522T000439_IFCB134"


def read(path, **options):
    return read_dataset(path, ReadOptions(**options))


@pytest.fixture
def raw(real_data):
    return real_data / "ifcb-bins" / "raw"


@pytest.fixture
def copy(raw, tmp_path):
    def place(name, folder=""):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for file in raw.glob(f"{name}.*"):
            shutil.copyfile(file, tmp_path / folder / file.name)
        return tmp_path / folder / name

    return place


@pytest.mark.parametrize(
    ("name", "images", "volume", "source", "time"),
    [
        (OLD, 5, 0.00339147, "adc", "2012-01-28 08:15:15"),
        (EARLY, 19, 4.885059, "run time from adc, inhibit time from header", "2013-05-26 09:52:07"),
        (NEW, 17, 4.174796, "header", "2022-05-19 12:45:33"),
    ],
)
def test_real_bins_give_the_published_volumes(raw, name, images, volume, source, time):
    data = read(raw / f"{name}.adc")
    assert (data.items.height, data.problems) == (images, ())
    moment = datetime.fromisoformat(time).replace(tzinfo=UTC)
    assert data.samples.row(0)[:5] == (
        name,
        moment,
        pytest.approx(volume, rel=1.5e-6),
        source,
        None,
    )


@pytest.mark.parametrize(("name", "first"), [(OLD, 11), (EARLY, 15), (NEW, 15)])
def test_pixels_are_the_bytes_in_the_file(raw, name, first):
    lines = (raw / f"{name}.adc").read_text().splitlines()
    stored, items = (raw / f"{name}.roi").read_bytes(), read(raw / f"{name}.roi").items
    for roi, pixels in zip(items["id"], load_images(items), strict=True):
        width, height, start = map(int, lines[int(roi[-5:]) - 1].split(",")[first : first + 3])
        if roi != f"{OLD}_00003":
            assert pixels.shape == (height, width)
            assert pixels.tobytes() == stored[start : start + width * height]


def test_only_old_bins_are_stitched(raw):
    items = read(raw / f"{OLD}.hdr").items
    assert [name[-2:] for name in items["id"]] == ["01", "02", "03", "05", "06"]
    stitched = next(load_images(items[2]))
    assert stitched.shape == (86, 263)
    text = (raw / f"{OLD}.adc").read_text()
    (x3, y3, *_), (x, y, width, height, start) = (
        map(int, line.split(",")[9:14]) for line in text.splitlines()[2:4]
    )
    top, left = max(y - y3, 0), max(x - x3, 0)
    on_top = stitched[top : top + height, left : left + width].tobytes()
    assert on_top == (raw / f"{OLD}.roi").read_bytes()[start : start + width * height]
    assert stitched.min() > 0
    assert image_rows(parse_adc(text, old_style=True), stitch=False).height == 6


def test_the_header_is_kept_only_within_two_percent(raw):
    adc = parse_adc((raw / f"{EARLY}.adc").read_text(), old_style=False)
    assert analysed_volume(EARLY, adc, Header()) == (pytest.approx(4.885070, abs=1e-6), "adc")
    header = parse_header((raw / f"{EARLY}.hdr").read_text())
    assert analysed_volume(EARLY, adc.clear(), header)[0] == pytest.approx(5.080841, abs=1e-6)
    of_2010 = parse_header("version 2.0\nSample Date\nrun time = 1200.5 s    inhibit time = 30 s")
    assert (of_2010.run_time, of_2010.inhibit_time) == (1200.5, 30)


def test_empty_bins_are_samples_and_an_unknown_volume_is_not_zero(real_data):
    data = read(real_data / "ifcb-bins" / "empty")
    assert data.items.is_empty()
    assert data.samples["volume_ml"].is_null().to_list() == [False, True]


def test_any_layout_is_read_once_without_beads_or_skip_folders(copy, tmp_path, caplog):
    copy(NEW, "cruise A/leg [1]")
    copy(NEW, "backup").with_suffix(".roi").write_bytes(b"half copied")
    copy(OLD, "2012/Skip")
    header = copy(EARLY).with_suffix(".hdr")
    header.write_text(header.read_text() + "\nrunType: BEADS\n")
    data = read(tmp_path)
    assert data.samples["sample"].to_list() == [NEW]
    assert (data.items.height, data.items["error"].count()) == (17, 0)
    said = " ".join(data.problems)
    assert f"{EARLY} is a bead run" in said and OLD in said and "read once" in caplog.text


def test_a_truncated_roi_costs_the_images_beyond_its_end(copy, tmp_path):
    roi = copy(NEW).with_suffix(".roi")
    roi.write_bytes(roi.read_bytes()[:-1])
    data = read(tmp_path)
    assert [isinstance(each, ImageError) for each in load_images(data.items)] == [False] * 16 + [
        True
    ]
    assert NEW in data.problems[0] and "truncated" in data.problems[0]


@pytest.mark.parametrize("state", ["missing", "empty"])
def test_a_bin_without_a_header_takes_its_volume_from_the_adc(copy, tmp_path, state):
    header = copy(NEW).with_suffix(".hdr")
    header.unlink() if state == "missing" else header.write_text("")
    data = read(tmp_path)
    assert (data.items.height, data.items["error"].count()) == (17, 0)
    assert data.samples.row(0)[2:4] == (pytest.approx(4.174796, abs=1e-5), "adc")
    assert f"{NEW}: the header is {state}" in data.problems[0]


@pytest.mark.parametrize("damage", [lambda line: "junk", lambda line: line.split(",", 1)[1]])
def test_a_malformed_line_keeps_its_number_and_its_row(copy, raw, tmp_path, damage):
    adc = copy(NEW).with_suffix(".adc")
    lines = adc.read_text().splitlines()
    adc.write_text("\n".join([*lines[:4], damage(lines[4]), *lines[5:]]))
    data, sound = read(tmp_path), read(raw / f"{NEW}.adc").items
    assert data.items["id"].equals(sound["id"])
    assert data.items.drop_nulls("error")["id"].to_list() == [f"{NEW}_00005"]
    assert data.items["member"][-1] == sound["member"][-1]
    assert "malformed lines in the .adc file: '5'" in data.problems[0]


def test_a_growing_bin_is_flagged_and_listed_anew_when_complete(copy, tmp_path):
    adc = copy(NEW).with_suffix(".adc")
    whole = adc.read_text()
    adc.write_text("\n".join(whole.splitlines()[:9]))
    (early,) = list_units([tmp_path], ReadOptions())
    part = early.read()
    assert "still being written" in part.problems[0]
    # The header's volume would make the missing half look like clear water.
    assert part.samples["volume_ml"][0] < 4
    adc.write_text(whole)
    (late,) = list_units([tmp_path], ReadOptions())
    assert late.stamp != early.stamp and not late.read().problems


@given(st.lists(st.text("0123456789,.-e nainf", max_size=80), max_size=6), st.booleans())
def test_no_adc_text_breaks_the_parser(lines, old_style):
    adc = parse_adc("\n".join(lines), old_style)
    assert adc["roi"].to_list() == list(range(1, adc.height + 1))
    assert image_rows(adc, old_style).height <= adc.height


def test_manual_annotations_are_labels(copy, real_data, tmp_path):
    copy(ANNOTATED, "data")
    copy(NEW, "data")
    shutil.copy(real_data / "ifcb-bins" / "products" / f"{ANNOTATED}.mat", tmp_path)
    data = read(tmp_path)
    labels = dict(data.items.select(pl.col("id").str.tail(1), "label").rows())
    assert (labels["2"], labels["3"], labels["4"]) == (
        "Mesodinium_rubrum",
        "Strombidium_like",
        None,
    )
    assert NEW in data.problems[0]
    assert read(tmp_path, unvalidated=True).items["label"][2] == "unclassified"


def test_a_damaged_annotation_costs_only_its_labels(copy, tmp_path):
    names = np.array(["unclassified", "a"], object)
    savemat(copy(NEW).with_suffix(".mat"), {"classlist": [[2, 2]], "class2use_manual": names})
    copy(OLD).with_suffix(".mat").write_bytes(b"no matrix")
    data = read(tmp_path)
    assert data.items.drop_nulls("label").select("id", "label").rows() == [(f"{NEW}_00002", "a")]
    assert f"{OLD}.mat is not a readable" in data.problems[0]


def test_class_scores_have_the_structure_of_a_real_file(real_data, tmp_path):
    labels = ifcb_scores.ascii_labels(["Thalassiosira_nordenskiöldii", "<10 µm", "<10 um", "藻"])
    assert labels == ["Thalassiosira_nordenskioldii", "<10 um_", "<10 um", "u85fb"]
    path = ifcb_scores.scores_path(tmp_path, ANNOTATED)
    assert path == tmp_path / "D2022" / "D20220522" / f"{ANNOTATED}_class.h5"
    assert ifcb_scores.scores_path(tmp_path, OLD).parent == tmp_path / "D2012" / "D2012_028"
    classifier = ifcb_scores.Classifier("model", labels, [0.5] * 4)
    matrix = np.array([[0.7, 0.1, 0.1, 0.1], [0.2, 0.4, 0.2, 0.2]], np.float32)
    ifcb_scores.write_scores(
        path, classifier, np.array([2, 70000]), matrix, np.array([0, -1]), "stamp"
    )
    real = real_data / "ifcb-bins" / "products" / path.name
    with h5py.File(real, locking=False) as theirs, h5py.File(path) as ours:
        for name, dataset in theirs.items():
            assert (ours[name].dtype, ours[name].ndim) == (dataset.dtype, dataset.ndim)
            assert h5py.check_string_dtype(ours[name].dtype) == h5py.check_string_dtype(
                dataset.dtype
            )
        assert [name.decode("ascii") for name in ours["class_labels"]] == labels
        assert list(ours["class_name"].asstr()) == [labels[0], "unclassified"]
        assert list(ours["class_name_auto"].asstr()) == labels[:2]
        assert list(ours["roi_numbers"]) == [2, 70000]
        assert (ours["metadata"].shape, ours["metadata"].attrs["version"]) == (None, "v3")
