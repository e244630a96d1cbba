import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from taxasieve.core.errors import ImageError
from taxasieve.imaging.preprocessing import (
    MEASURES,
    SYMMETRIES,
    measure,
    prepare,
    reorient,
    squares,
)
from taxasieve.store.images import decode

GREY = np.full((30, 50), 220, np.uint8)
GREY[10:20, 5:45] = 40


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P", "RGBA"])
def test_every_lossless_way_of_saving_gives_the_same_pixels(form, mode):
    data = saved(Image.fromarray(GREY).convert(mode), form)
    assert np.array_equal(decode(data, grey=True), GREY)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("top", [4095, 65535])
def test_deep_images_are_scaled_by_their_depth(form, top):
    deep = np.round(GREY * (top / 255)).astype(np.uint16)
    assert np.array_equal(decode(saved(Image.fromarray(deep), form)), GREY)


def test_colour_comes_in_rgb_order():
    assert decode(saved(Image.new("RGB", (4, 4), (200, 10, 0)), "PNG"))[0, 0].tolist() == [
        200,
        10,
        0,
    ]


def test_a_cut_out_lies_on_white():
    cut_out = np.dstack([np.where(GREY == 40, 40, 0), np.where(GREY == 40, 255, 0)]).astype(
        np.uint8
    )
    pixels = decode(saved(Image.fromarray(cut_out), "PNG"), grey=True)
    assert np.array_equal(pixels, np.where(GREY == 40, 40, 255))


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF", "BMP"])
def test_a_truncated_file_is_an_error_not_half_a_picture(form, grey):
    noise = np.random.default_rng(0).integers(0, 255, (90, 90), np.uint8)
    data = saved(Image.fromarray(noise), form)
    with pytest.raises(ImageError, match=r"truncated|damaged"):
        decode(data[: len(data) * 2 // 3], grey)


def test_empty_and_foreign_files():
    with pytest.raises(ImageError, match="empty"):
        decode(b"")
    with pytest.raises(ImageError, match="not a PNG"):
        decode(b"label,count\n")


@pytest.mark.parametrize("side", [9_000, 30_000])
def test_a_huge_image_is_refused_from_its_header(side):
    data = saved(Image.fromarray(GREY), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(ImageError, match="megapixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize(("pixels", "fill", "polarity"), [(GREY, 220, -1), (255 - GREY, 35, 1)])
def test_padding_and_measures_follow_the_background(pixels, fill, polarity):
    particle = prepare(pixels, colour=False)
    square = squares([particle], 50)[0, :, :, 0]
    assert np.array_equal(square[10:40], pixels)
    assert (square[:10] == fill).all() and (square[40:] == fill).all()
    expected = [*np.log([50, 30, 401, 1 + 400 * 180 / 255]), polarity, fill, 180]
    assert dict(zip(MEASURES, measure([particle])[0], strict=True)) == pytest.approx(
        dict(zip(MEASURES, expected, strict=True))
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (2500, 2)])
def test_any_aspect_ratio_fits(shape):
    particle = prepare(np.full(shape, 9, np.uint8), colour=True)
    assert squares([particle], 32).shape == (1, 32, 32, 3)
    assert np.exp(measure([particle])[0, :2]) == pytest.approx([max(shape), min(shape)], rel=1e-5)


def test_the_first_four_views_are_the_quarter_turns():
    batch = np.arange(9, dtype=np.uint8).reshape(1, 3, 3, 1)
    views = [reorient(batch, symmetry).tobytes() for symmetry in SYMMETRIES]
    assert len(set(views)) == 8
    assert set(views[:4]) == {np.rot90(batch, k, (1, 2)).tobytes() for k in range(4)}
