"""What is found in frames that are in memory."""

import math
import zipfile

import cv2
import numpy as np
import polars as pl
import pytest
from frames_data import BOX, DIRT, are_near, boxes_of, frame, passing

from taxasieve import TaxasieveError, find_particles
from taxasieve.imaging.extracting import segmentation, sequences
from taxasieve.imaging.extracting.whole_frames import is_whole_frame
from taxasieve.imaging.synthetic_trays import ANIMALS, draw_tray

TRAY, TWO = (600, 800), [(100, 120, 60, 20), (500, 300, 30, 44)]


def test_a_tray_gives_its_animals_with_their_legs_and_not_its_rim_or_its_glare():
    pixels, true = draw_tray([*ANIMALS] * 5, np.random.default_rng(1))
    assert are_near(boxes_of(find_particles(pixels)), true, within=4)


@pytest.mark.parametrize("dark_field", [False, True])
@pytest.mark.parametrize("kind", ["tray", "scan"])
def test_boxes_masks_and_sizes_are_those_that_were_drawn(kind, dark_field):
    found = find_particles(frame(TWO, TRAY, dark_field=dark_field), kind=kind, pixel_size=10)
    assert boxes_of(found) == TWO and all(mask.all() for mask in found.masks)
    assert found.table["area_um2"].to_list() == [60 * 20 * 100, 30 * 44 * 100]
    # The ellipse with a rectangle's moments has axes that are 2 / root 3 times its sides.
    assert found.table["major_um"][0] == pytest.approx(600 * 2 / math.sqrt(3), rel=0.01)


def test_the_image_has_a_margin_even_light_and_none_of_the_neighbour():
    first, second = find_particles(frame([(100, 100, 60, 20), (100, 126, 60, 20)], TRAY)).images
    assert first.shape == second.shape == (20 + 28, 60 + 28)
    assert (first < 120).sum() == (second < 120).sum() == 60 * 20
    left, right = find_particles(frame([(20, 100, 30, 20), (740, 100, 30, 20)], TRAY)).images
    assert abs(np.median(left[0]) - np.median(right[0])) <= 2


@pytest.mark.parametrize("scale", [257, 16, 1 / 255])
def test_more_bits_change_nothing(scale):
    pixels = frame(TWO, TRAY) * np.float32(scale)
    assert boxes_of(find_particles(pixels.astype(np.uint16) if scale > 1 else pixels)) == TWO


@pytest.mark.parametrize(
    ("size", "kept"), [(None, 2), (40, 1), ("40 px", 1), ("400um", 1), ("0,4 MM", 1), ("1mm", 0)]
)
def test_the_smallest_size_is_a_diameter(size, kept):
    # Their diameters are 39.1 and 41.0 pixels.
    found = find_particles(frame(TWO, TRAY), min_size=size, pixel_size=10)
    assert boxes_of(found) == TWO[2 - kept :]


@pytest.mark.parametrize("size", ["big", "-3", "0", "1,500um", "3cm"])
def test_an_unclear_size_is_refused(size):
    with pytest.raises(TaxasieveError, match="20px, 300um"):
        find_particles(frame([]), min_size=size, pixel_size=1)


def test_a_smallest_size_that_no_frame_could_hold_is_refused():
    with pytest.raises(TaxasieveError, match="10,000 pixels"):
        find_particles(frame([]), min_size="0.5mm", pixel_size=0.05)


def blobs(*ellipses, lines=()):
    pixels = frame([], TRAY)
    for x, y, *axes in ellipses:
        cv2.ellipse(pixels, (x, y), axes, 0, 0, 360, 50, -1)
    for start, end, width in lines:
        cv2.line(pixels, start, end, 50, width)
    return pixels


def test_animals_that_touch_are_parted_or_else_marked():
    by_a_leg = blobs((300, 300, 40, 14), (300, 340, 40, 14), lines=[((300, 300), (300, 340), 2)])
    assert find_particles(by_a_leg).table["clump"].to_list() == [False, False]
    side_by_side = blobs((300, 300, 20, 20), (331, 300, 20, 20))
    assert find_particles(side_by_side).table["clump"].to_list() == [True]


def test_a_larva_with_a_pale_band_is_one_animal():
    pixels = blobs((300, 300, 60, 14))
    pixels[288:313, 299:303] = 150
    assert find_particles(pixels).table["clump"].to_list() == [False]


def test_in_a_flow_unlike_animals_are_parted_by_the_narrowest_gap():
    pixels = blobs((300, 300, 60, 25), (375, 300, 11, 11), (300, 337, 30, 8))
    assert find_particles(pixels, kind="flow").table["clump"].to_list() == [False] * 3


@pytest.mark.parametrize("kind", ["scan", "flow"])
def test_a_chain_and_a_transparent_body_are_one_organism(kind):
    pixels = blobs(*((200 + 19 * n, 100, 8, 8) for n in range(7)), (400, 400, 7, 5))
    cv2.circle(pixels, (400, 400), 60, 140, 2)
    found = find_particles(pixels, kind=kind)
    assert are_near(boxes_of(found), [(192, 92, 131, 17), (339, 339, 123, 123)])
    assert not found.table["clump"].any()
    assert found.table["area_px"][1] == pytest.approx(math.pi * 61**2, rel=0.03)


def test_a_ruler_a_label_and_a_shadow_are_no_animals():
    pixels = frame(TWO, TRAY, level=170)
    pixels[500:550, 100:600], pixels[60:130, 480:720] = 120, 240
    for x in range(120, 590, 25):
        pixels[505:530, x : x + 4] = 20
    cv2.putText(pixels, "Site 4 May 24", (492, 105), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 20, 2)
    shadow = cv2.circle(np.zeros(TRAY, np.float32), (250, 330), 30, 0.6, -1)
    pixels = (pixels * (1 - cv2.GaussianBlur(shadow, (0, 0), 14))).astype(np.uint8)
    assert are_near(boxes_of(find_particles(pixels)), TWO)


@pytest.mark.parametrize("kind", ["tray", "scan"])
def test_a_dishs_rim_is_no_animal_and_takes_none_with_it(kind):
    pixels = blobs((300, 250, 14, 6), (450, 330, 14, 6), (400, 56, 20, 14))
    cv2.circle(pixels, (400, 300), 258, 70, 2)
    true = [(286, 244, 29, 13), (436, 324, 29, 13), (380, 42, 41, 29)]
    assert are_near(boxes_of(find_particles(pixels, kind=kind)), true, within=4)


def test_a_fibre_or_a_large_animal_does_not_own_the_animals_near_it():
    pixels = blobs((200, 200, 14, 6), (550, 400, 150, 30))
    cv2.ellipse(pixels, (200, 200), (110, 90), 0, 20, 260, 50, 4)
    cv2.ellipse(pixels, (550, 480), (12, 6), 0, 0, 360, 100, -1)
    assert find_particles(pixels, kind="scan").table.height == 4


@pytest.mark.parametrize(("floor", "animal"), [(60, 10), (90, 200)])
def test_on_a_dim_tray_the_animals_show_which_field_it_is(floor, animal):
    pixels = np.random.default_rng(0).normal(floor, 1.5, TRAY).astype(np.uint8)
    pixels[280:300, 300:360] = animal
    assert are_near(boxes_of(find_particles(pixels)), [(300, 280, 60, 20)])


def test_a_small_dish_on_a_dark_table_is_searched():
    rng, pixels = np.random.default_rng(0), np.full((600, 900), 25, np.uint8)
    cv2.circle(pixels, (450, 300), 240, 210, -1)[280:300, 400:460] = 60
    pixels = (pixels + rng.normal(0, 3, pixels.shape)).astype(np.uint8)
    assert are_near(boxes_of(find_particles(pixels)), [(400, 280, 60, 20)])


def test_a_transparent_body_has_the_size_of_its_outline_and_a_large_one_is_no_change_of_light():
    frames = [frame([], seed=n) for n in range(8)]
    cv2.circle(frames[2], (150, 120), 40, 150, 2)
    cv2.ellipse(frames[5], (160, 120), (90, 70), 0, 0, 360, 110, -1)
    found = find_particles(frames, kind="flow", min_size=70)
    assert are_near(boxes_of(found), [(70, 50, 181, 141), (109, 79, 83, 83)])


def test_an_organism_too_large_to_outline_finely_keeps_its_place(monkeypatch):
    monkeypatch.setattr(segmentation, "_LARGEST_WINDOW", 1000)
    found = find_particles(frame([(300, 402, 360, 120)], (1500, 2000)), kind="scan")
    assert boxes_of(found) == [(300, 402, 360, 120)] and found.masks[0].all()


def test_an_empty_frame_is_a_zero_and_one_of_specks_is_refused():
    assert find_particles(frame([], TRAY)).table.is_empty()
    assert find_particles(np.full(TRAY, 255, np.uint8)).table.is_empty()
    rng = np.random.default_rng(0)
    for pixels in (rng.integers(256, size=TRAY), np.where(rng.random(TRAY) < 0.05, 0, 200)):
        with pytest.raises(TaxasieveError, match="all specks"):
            find_particles(pixels.astype(np.uint8))


@pytest.mark.parametrize("dark_field", [False, True])
def test_in_a_flow_dirt_counts_never_and_what_sticks_at_most_once(dark_field):
    stuck = {(280, 210, 16, 16): range(5, 19), (200, 215, 20, 12): range(1, 10)}
    frames = [
        frame(
            [DIRT, *passing(n), *(box for box, when in stuck.items() if n in when)],
            seed=n,
            level=205 + 3 * (n % 3),
            dark_field=dark_field,
        )
        for n in range(26)
    ]
    table = find_particles(frames).table
    assert table.filter(pl.col("y") < 200)["frame"].to_list() == [
        n for n in range(26) for _ in "ab"
    ]
    assert table.filter(pl.col("y") >= 200)["frame", "x"].rows() == [(5, 280)]


def test_a_faint_particle_that_sticks_counts_once_in_flickering_light():
    frames = [frame([], seed=n) for n in range(8)]
    for pixels in frames[4:]:
        pixels[100:112, 100:120] -= 35
    frames = [(pixels * (1 + 0.03 * (-1) ** n)).astype(np.uint8) for n, pixels in enumerate(frames)]
    assert find_particles(frames, kind="flow").table["frame"].to_list() == [4]


def test_a_nudge_of_the_camera_turns_no_dirt_into_organisms():
    dirt = np.array([DIRT, (120, 210, 20, 10), (200, 205, 10, 16), (270, 200, 12, 12)])
    frames = [frame([*dirt + (n > 4) * np.r_[5, 3, 0, 0], *passing(n)], seed=n) for n in range(9)]
    assert boxes_of(find_particles(frames, kind="flow")) == sorted(
        box for n in range(9) for box in passing(n)
    )


def test_a_bubble_hides_no_dim_animal_in_a_dark_field():
    frames = [frame(passing(n), seed=n, dark_field=True) // 3 for n in range(8)]
    cv2.circle(frames[3], (250, 210), 15, 255, -1)
    assert find_particles(frames, kind="flow").table.height == 2 * 8 + 1


def test_the_noise_of_a_coloured_flow_is_no_specks():
    noise = np.random.default_rng(0).normal(0, 2, (6, 240, 320, 3))
    frames = (noise + np.array([120, 215, 140])).astype(np.uint8)
    for number, pixels in enumerate(frames):
        pixels[100:120, 40 * number + 20 : 40 * number + 40] = 50
    assert find_particles(frames, kind="flow").table["frame"].to_list() == [*range(6)]


def test_frames_in_which_the_same_particles_drift_on_are_a_video():
    boxes = np.array([(20, 20, 30, 12), (60, 70, 14, 14), (10, 120, 12, 36), (90, 190, 24, 24)])
    frames = [frame(boxes + np.r_[18 * n, 0, 0, 0], seed=n) for n in range(10)]
    assert find_particles(frames).table.height == 4


def test_a_flow_counts_two_edges_so_that_no_size_is_favoured():
    """Of squares that are strewn over and around the frames, one for each frame's area counts."""
    rng, counted, expected = np.random.default_rng(0), 0, 0
    for side in (12, 70):
        corners = rng.integers(-side + 12, (320 - 12, 240 - 12), (48, 2))
        frames = [
            frame([(max(x, 0), max(y, 0), side + min(x, 0), side + min(y, 0))], seed=n)
            for n, (x, y) in enumerate(corners)
        ]
        counted += find_particles(frames, kind="flow").table["counted"].sum()
        # One point of each, its far corner, lies in exactly one of the frames that tile the water.
        expected += (corners + side < (320, 240)).all(1).sum()
    assert counted == expected < 90


def test_frames_in_which_nothing_moves_need_their_kind():
    frames = [frame([DIRT], seed=n) for n in range(6)]
    with pytest.raises(TaxasieveError, match=r"--kind tray .* --kind flow"):
        find_particles(frames)
    assert find_particles(frames, kind="flow").table.is_empty()
    assert find_particles(frames, kind="tray").table.height == 6
    assert find_particles([frames[0]] * 6).table.height == 6


def test_animals_that_cross_rest_or_vanish_for_a_moment_count_once():
    def boxes(n):
        yield DIRT
        yield 10 + 6 * n, 100, 30, 14
        yield 280 - 6 * n, 104, 16, 16
        yield 20 + 8 * min(n, 15), 30, 20, 10
        yield from [(250, 10 + 4 * n, 12, 24)] * (n not in (30, 31, 32))

    found = find_particles([frame(boxes(n), seed=n) for n in range(45)], kind="video")
    assert sorted(found.table["width", "height"].rows()) == [(12, 24), (16, 16), (20, 10), (30, 14)]


@pytest.mark.parametrize(
    ("width", "place"),
    [
        (20, lambda n: 30 * (n // 10)),
        (20, lambda n: 25 * (min(max(n - 10, 0), 4) + min(max(n - 30, 0), 4))),
        (60, lambda n: n // 4),
    ],
    ids=["hops", "dashes", "never leaves its place"],
)
def test_an_animal_counts_once_at_any_pace(width, place):
    frames = [frame([DIRT, (30 + place(n), 100, width, 12)], seed=n) for n in range(60)]
    assert find_particles(frames, kind="video").table["width", "height"].rows() == [(width, 12)]


def test_an_animal_whose_tentacles_come_in_one_by_one_counts_once():
    def jellyfish(x):
        tentacles = [(x + 30, y, 60, 10) for y in (60, 105, 150)]
        whole = [(x, 60, 30, 100), *tentacles]
        return [(max(x, 0), y, w + min(x, 0), h) for x, y, w, h in whole if x + w > 0]

    frames = [frame(jellyfish(x), seed=n) for n, x in enumerate(range(-90, 200, 8))]
    assert find_particles(frames, kind="video").table["width", "height"].rows() == [(90, 100)]


def test_an_animal_that_rests_all_through_a_stretch_counts_once(monkeypatch):
    monkeypatch.setattr(sequences, "_STRETCH", 30)
    places = 30 + 4 * np.cumsum([not 25 < n < 65 for n in range(90)])
    frames = [frame([DIRT, (x, 100, 20, 12)], seed=n) for n, x in enumerate(places)]
    assert find_particles(frames, kind="video").table.height == 1


def test_a_frame_is_told_from_an_image_of_one_organism():
    rng = np.random.default_rng(0)
    assert is_whole_frame(draw_tray(["worm"] * 12, rng)[0])
    assert not is_whole_frame(draw_tray(["worm"], rng)[0])
    chain = blobs(*((80 + 58 * n, 300, 24, 24) for n in range(12)))
    cells = [(x, y) for x in range(150, 660, 30) for y in range(50, 560, 30)]
    colony = blobs(*((x, y, 7, 7) for x, y in cells if math.hypot(x - 400, y - 300) < 250))
    with_debris = blobs((400, 300, 220, 60), (60, 60, 9, 9), (700, 80, 9, 9), (90, 520, 9, 9))
    assert not any(map(is_whole_frame, (chain, colony, with_debris)))


def test_real_trays(real_data):
    with zipfile.ZipFile(real_data / "trays.zip") as archive:
        table = pl.read_csv(archive.read("trays/boxes.csv"))
        names = table["image"].unique().sort()[1::12]
        files = [np.frombuffer(archive.read(f"trays/{name}"), np.uint8) for name in names]
    found = find_particles([cv2.imdecode(each, cv2.IMREAD_COLOR_RGB) for each in files]).table
    hits, true = 0, table.filter(pl.col("image").is_in(names.implode()))
    for number, name in enumerate(names):
        own = found.filter(frame=number)[BOX].to_numpy()
        for box in true.filter(image=name)[BOX].to_numpy():
            ends = np.minimum(own[:, :2] + own[:, 2:], box[:2] + box[2:])
            shared = (ends - np.maximum(own[:, :2], box[:2])).clip(0).prod(1)
            hits += (shared / (own[:, 2:].prod(1) + box[2:].prod() - shared) >= 0.25).any()
    assert hits >= 0.93 * max(true.height, found.height)
