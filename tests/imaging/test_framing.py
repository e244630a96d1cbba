import cv2
import numpy as np
import pytest

from taxasieve.imaging.framing import BACKGROUND, ZERO, extract_foreground, frame
from taxasieve.imaging.preprocessing import prepare


def rod(degrees=0, background=220, ink=60, scale=1):
    image = np.full((120 * scale, 140 * scale), background, np.uint8)
    centre, axes = (60 * scale, 65 * scale), (48 * scale, 12 * scale)
    return cv2.ellipse(image, centre, axes, degrees, 0, 360, ink, -1, cv2.LINE_AA)


def framed(image):
    return frame(extract_foreground(prepare(image, image.ndim == 3)), 64).astype(int)


def test_a_rod_fills_the_width_and_is_widened_by_the_root_of_its_shape():
    rows, columns = np.nonzero(framed(rod()) > 150)
    assert np.ptp(columns) + 1 == pytest.approx(64 / 1.08, abs=4)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(2, abs=0.25)
    assert (rows.mean(), columns.mean()) == pytest.approx((31.5, 31.5), abs=1)
    assert framed(rod())[0, 0] == ZERO


@pytest.mark.parametrize(
    "change",
    [{"degrees": 37}, {"degrees": 90}, {"background": 5, "ink": 240}, {"ink": 170}, {"scale": 6}],
    ids=str,
)
def test_pose_polarity_contrast_and_magnification_hardly_matter(change):
    assert np.abs(framed(rod(**change)) - framed(rod())).mean() < 6


def test_colour_keeps_the_grey_frame_and_adds_the_hue():
    grey = framed(np.dstack([rod()] * 3))
    assert np.abs(grey[..., 0] - framed(rod())).max() <= 1
    assert set(grey[..., 1:].ravel()) == {128}
    red = framed(np.dstack([rod(0, 10, 200), rod(0, 30, 90), rod(0, 60, 90)]))
    assert tuple(red[0, 0]) == BACKGROUND and red[32, 32, 1] > 200


@pytest.mark.parametrize(
    "shape", [(1, 1), (4, 1), (1, 1, 3), (1, 900), (900, 2), (3, 3, 3), (1, 700, 3), (300, 300)]
)
@pytest.mark.parametrize("levels", [1, 256])
def test_any_image_gets_a_frame(shape, levels):
    found = framed(np.random.default_rng(0).integers(levels, size=shape).astype(np.uint8))
    assert found.shape == (64, 64, *shape[2:])
    assert levels > 1 or set(found.reshape(64, 64, -1)[..., 0].ravel()) == {ZERO}
