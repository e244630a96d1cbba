import io
import shutil
import zipfile

import cv2
import numpy as np
import plain_v4
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.pixels import load_images
from taxasieve.imaging.measuring.blobs import Blob
from taxasieve.imaging.measuring.congruency import edge_strength
from taxasieve.imaging.measuring.features import feature_row
from taxasieve.imaging.measuring.lengths import body_length
from taxasieve.imaging.measuring.other_images import organism_of
from taxasieve.imaging.measuring.segmentation import blobs_of, find_blobs


@pytest.fixture
def bins(real_data, tmp_path):
    """The bins that have published features, without those."""
    (folder := tmp_path / "bins").mkdir()
    for suffix in ("adc", "hdr", "roi"):
        for path in (real_data / "biovolume").glob(f"*/*.{suffix}"):
            shutil.copyfile(path, folder / path.name)
    return folder


def test_features_files_match_the_published_ones_in_every_column(bins, real_data, run, tmp_path):
    taxasieve.predict(run, bins, tmp_path / "out", formats=["ifcb-features", "ifcb-h5-flat"])
    published = list((real_data / "biovolume").glob("*/*_features_v4.csv"))
    assert len(published) == len(list((tmp_path / "out" / "ifcb-h5-flat").glob("*_class.h5"))) == 4
    for path in published:
        ours = tmp_path / "out" / "ifcb-features" / path.name.replace("features", "fea")
        expected, found = pl.read_csv(path), pl.read_csv(ours)
        assert found.columns == expected.columns
        np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=1e-4)


def test_blobs_match_the_published_masks_pixel_for_pixel(bins, real_data):
    masks = {}
    for path in (real_data / "biovolume").glob("*/*_blobs_v4.zip"):
        with zipfile.ZipFile(path) as archive:
            masks |= {name[:-4]: archive.read(name) for name in archive.namelist()}
    items = taxasieve.read(bins)
    assert len(items) == 28
    for name, image in zip(items["id"], load_images(items), strict=True):
        mask = np.asarray(Image.open(io.BytesIO(masks[name]))) > 0
        expected = blobs_of(mask.astype(np.uint8), 0)
        assert [each.tolist() for each in find_blobs(image)] == [e.tolist() for e in expected]


@given(st.integers(4, 150), st.integers(4, 150), st.integers(0, 2**31))
def test_edges_are_those_of_the_formulas_at_any_size(height, width, seed):
    rng = np.random.default_rng(seed)
    image = cv2.blur(rng.integers(0, 255, (height, width), np.uint8), (2, 2))
    image[height // 3 :, : width // 2] //= 3
    np.testing.assert_allclose(edge_strength(image), plain_v4.edge_strength(image), atol=1e-4)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255), st.integers(0, 2**31))
def test_any_image_can_be_measured(height, width, top, seed):
    image = np.random.default_rng(seed).integers(0, top + 1, (height, width), np.uint8)
    tinted = np.dstack([image, image // 2 + 128, image // 4])
    for masks in (find_blobs(image), organism_of(image)[0], organism_of(tinted)[0]):
        assert all(1 <= body_length(mask) <= 2 * mask.size for mask in masks[:1])
        area, volume, *_ = feature_row([Blob(mask) for mask in masks])
        assert 0 <= area <= image.size and 0 <= volume < np.inf


@pytest.mark.parametrize("zoom", [1, 8])
def test_a_pale_tail_on_a_coloured_and_unevenly_lit_background_is_part_of_the_animal(zoom):
    light = np.linspace(0.8, 1, 200 * zoom)[:, None] * np.ones((100 * zoom, 1, 1))
    image = np.full((100 * zoom, 200 * zoom, 3), (125, 255, 160), np.uint8)
    image[40 * zoom : 60 * zoom, 30 * zoom : 100 * zoom] = (40, 60, 20)
    # In grey, this yellow is exactly as bright as the green around it.
    image[40 * zoom : 60 * zoom, 100 * zoom : 170 * zoom] = (190, 237, 80)
    masks, scale = organism_of((image * light).astype(np.uint8))
    assert masks[0].shape[1] * scale == pytest.approx(140 * zoom, rel=0.02)
    assert masks[0].sum() * scale**2 == pytest.approx(140 * 20 * zoom**2, rel=0.08)


@pytest.mark.parametrize(
    ("ground", "body"),
    [((200, 170, 110), (175, 145, 90)), ((60, 110, 220), (90, 135, 230)), ((250,) * 3, (228,) * 3)],
)
@pytest.mark.parametrize("spot", [((140, 50), 5, (0, 0, 0)), ((20, 15), 2, (255, 255, 255))])
def test_a_pale_animal_is_not_lost_beside_its_eye_or_a_speck(ground, body, spot):
    image = np.full((100, 200, 3), ground, np.uint8)
    cv2.ellipse(image, (100, 50), (60, 15), 0, 0, 360, body, -1)
    cv2.circle(image, *spot, -1)
    noise = np.random.default_rng(0).normal(0, 2, image.shape)
    masks = organism_of((image + noise).clip(0, 255).astype(np.uint8))[0]
    assert masks[0].sum() == pytest.approx(np.pi * 60.5 * 15.5, rel=0.08)


@pytest.mark.parametrize(("ground", "faintest"), [((250,) * 3, 14), ((90, 110, 220), 30)])
def test_an_eye_does_not_cut_off_the_paler_end_of_a_body(ground, faintest):
    body = cv2.ellipse(np.zeros((100, 200), np.uint8), (100, 50), (60, 15), 0, 0, 360, 1, -1)
    shade = body * np.interp(np.arange(200), [40, 160], [faintest, 2.3 * faintest])
    image = cv2.circle((ground - shade[..., None]).astype(np.uint8), (140, 50), 5, (0, 0, 0), -1)
    assert organism_of(image)[0][0].sum() == pytest.approx(body.sum(), rel=0.05)


def test_a_wide_shadow_is_no_part_of_a_dark_animal():
    image = np.full((100, 200, 3), (60, 110, 220), np.uint8)
    cv2.ellipse(image, (100, 58), (62, 20), 0, 0, 360, (54, 100, 200), -1)
    cv2.ellipse(image, (100, 50), (60, 8), 0, 0, 360, (40, 30, 20), -1)
    assert organism_of(image)[0][0].sum() == pytest.approx(np.pi * 61.5 * 9.5, rel=0.05)


def test_an_animal_may_fill_most_of_a_coloured_image():
    image = np.full((100, 140, 3), (60, 110, 220), np.uint8)
    cv2.ellipse(image, (70, 50), (67, 47), 0, 0, 360, (120, 90, 50), -1)
    noise = np.random.default_rng(0).normal(0, 2, image.shape)
    masks = organism_of((image + noise).astype(np.uint8))[0]
    assert masks[0].sum() == pytest.approx(np.pi * 67.5 * 47.5, rel=0.05)


@pytest.mark.parametrize(("ground", "shade"), [(255, 60), (3, 200), (190, 60)])
@pytest.mark.parametrize("zoom", [1, 12])
def test_a_spheroid_on_any_background(ground, shade, zoom, run, tmp_path):
    image = np.full((120 * zoom, 160 * zoom), ground, np.uint8)
    cv2.ellipse(image, (80 * zoom, 60 * zoom), (60 * zoom, 30 * zoom), 25, 0, 360, shade, -1)
    noise = np.random.default_rng(0).normal(0, 1.5, image.shape)
    Image.fromarray((image + noise).clip(0, 255).astype(np.uint8)).save(tmp_path / "a.png")
    taxasieve.predict(run, tmp_path / "a.png", tmp_path / "out", measure=True, pixel_size=2 / zoom)
    row = taxasieve.Results.open(tmp_path / "out").table().row(0, named=True)
    expected = {
        "area_um2": np.pi * 120 * 60,
        "diameter_um": 2 * np.sqrt(120 * 60),
        "major_um": 240,
        "minor_um": 120,
        "biovolume_um3": 4 / 3 * np.pi * 120 * 60**2,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("folder", "source", "total"),
    [("smhi_v2", "<bin>_fea_v2.csv", 481_233.09), ("syke_v4", "<bin>.feat.csv", 75_307.97)],
)
def test_existing_features_are_used_as_they_are(real_data, run, tmp_path, folder, source, total):
    taxasieve.predict(run, real_data / "biovolume" / folder, tmp_path / "out", measure=True)
    table = taxasieve.Results.open(tmp_path / "out").table()
    assert set(table["size_source"]) == {source}
    assert table["biovolume_px"].sum() == pytest.approx(total)


def test_measuring_can_be_added_later_and_then_stays_on(bins, run, caplog):
    out = bins / "out"
    assert "area_px" not in (
        taxasieve.predict(run, bins, out) and pl.read_csv(out / "predictions.csv")
    )
    assert taxasieve.predict(run, bins, out, formats=["ifcb-features"])["classified"] == 28
    assert "Sizes are in pixels only" in caplog.text
    with pytest.raises(TaxasieveError, match="with --pixel-size"):
        taxasieve.count(out, bins / "c.csv", sizes=True)
    assert taxasieve.predict(run, bins, out, pixel_size=0.5)["classified"] == 28
    assert taxasieve.predict(run, bins, out)["classified"] == 0
    table = pl.read_csv(out / "predictions.csv")
    assert set(table["size_source"]) == {"measured, IFCB v4"} and table.height == 28
    total = 159_238.71 + 399_808.94 + 46_301.39 + 394_626.84
    assert table["biovolume_um3"].sum() == pytest.approx(total / 8, 1e-5)
