import colorsys

import numpy as np
import pytest

from taxasieve.imaging.augmentation import View, alter, plan_views, render, render_at_random, rotate
from taxasieve.imaging.preprocessing import prepare
from taxasieve.imaging.viewing import Viewer
from taxasieve.training.config import THESIS_AUGMENTATION


def flat(value):
    colour = not np.isscalar(value)
    return prepare(np.full((4, 4, 3) if colour else (4, 4), value, np.uint8), colour)


def rendered(particle, key, view, size, framing="square"):
    return render(Viewer([particle]), np.arange(1), [key], view, size, framing).tobytes()


def draws(particle, change, count=1500):
    rng = np.random.default_rng(0)
    altered = [alter(particle, [change], rng) for _ in range(count)]
    # The padding must follow the picture, or its edge would show.
    assert all(each.fill == tuple(np.atleast_1d(each.pixels[0, 0])) for each in altered)
    return np.array([each.pixels[0, 0] for each in altered], int)


def test_brightness_adds_up_to_32_levels_and_does_not_wrap():
    assert set(draws(flat(100), "brightness")) == set(range(68, 133))
    assert set(draws(flat(250), "brightness")) == set(range(218, 256))


def test_saturation_is_scaled_by_a_half_to_one_and_a_half():
    colours = draws(flat((200, 150, 100)), "saturation") / 255
    hue, saturation, value = np.array([colorsys.rgb_to_hsv(*each) for each in colours]).T
    assert np.quantile(saturation / 0.5, [0, 0.5, 1]) == pytest.approx([0.5, 1, 1.5], abs=0.03)
    assert hue == pytest.approx(30 / 360, abs=0.003)
    assert value == pytest.approx(200 / 255)
    assert set(draws(flat(100), "saturation", 10)) == {100}


@pytest.mark.parametrize(("augment", "turns"), [(["flips"], [0]), (["flips", "turns"], [0, 1])])
def test_flips_and_turns_are_equally_likely(augment, turns):
    image = np.arange(16, dtype=np.uint8).reshape(4, 4)
    flips = image, image[::-1], image[:, ::-1], image[::-1, ::-1]
    expected = {np.rot90(each, turn).tobytes() for each in flips for turn in turns}
    particle, rng = prepare(image, False), np.random.default_rng(0)
    seen = [render_at_random(particle, augment, 4, rng).tobytes() for _ in range(800)]
    assert set(seen) == expected
    assert min(map(seen.count, expected)) > 0.7 * 800 / len(expected)
    planned = [rendered(particle, 1, view, 4) for view in plan_views(augment, 32)]
    assert sorted(planned) == sorted(expected)


@pytest.mark.parametrize("degrees", [30, 90, 135])
def test_rotation_turns_the_organism_and_loses_none_of_it(degrees):
    image = np.full((20, 70), 255, np.uint8)
    image[6:14, 5:65] = 0
    turned = rotate(prepare(image, False), np.radians(degrees)).pixels
    rows, columns = np.nonzero(turned < 128)
    assert (1 - turned / 255).sum() == pytest.approx(8 * 60, rel=0.03)
    x, y = np.linalg.eigh(np.cov(columns, rows))[1][:, -1]
    assert np.degrees(np.arctan2(y, x)) % 180 == pytest.approx(degrees, abs=1)
    assert min(turned[[0, -1]].min(), turned[:, [0, -1]].min()) == 255


@pytest.mark.parametrize("framing", ["square", "aligned"])
def test_cached_views_differ_from_each_other_and_can_be_drawn_again(framing):
    particle = prepare(np.random.default_rng(0).integers(40, 200, (8, 8, 3), np.uint8), True)
    views = plan_views([*THESIS_AUGMENTATION, "rotation"], 8, framing)
    first, again, other = (
        [rendered(particle, key, view, 8, framing) for view in views] for key in (1, 1, 2)
    )
    assert views[0] == View()
    assert first == again
    assert len({*first, *other}) == 15
