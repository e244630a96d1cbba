"""A particle opens its frame, where what was found is corrected, and the counts follow."""

import cv2
import polars as pl
import pytest
from frames_data import are_near, boxes_of, frame, write_tray
from playwright.sync_api import expect
from review_browser import give, press, ready, saved, settled, tile_ids

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.extraction.editing import FoundFrame
from taxasieve.imaging.extracting.backgrounds import Box
from taxasieve.store.results import open_results
from taxasieve.store.review.decisions import ConflictError

LONG, HALVES, SPECK = (
    (100, 60, 120, 20),
    [(400, 200, 40, 30), (450, 200, 40, 30)],
    (300, 400, 30, 30),
)
# Too small to be found.
MISSED = (600, 100, 12, 12)


@pytest.fixture
def found(tmp_path):
    write_tray(tmp_path / "trays" / "a.png", [LONG, *HALVES, SPECK, MISSED])
    write_tray(tmp_path / "trays" / "b.png", [MISSED], seed=1)
    taxasieve.extract(tmp_path / "trays", tmp_path / "found", min_size=20)
    return tmp_path / "found"


def on_screen(page, x, y):
    point = "([x, y]) => new DOMPoint(x, y).matrixTransform(document.getElementById('frame-canvas').getScreenCTM()).toJSON()"  # noqa: E501
    found = page.evaluate(point, [x, y])
    return found["x"], found["y"]


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def shows(page, text):
    expect(page.locator("#frame-name")).to_have_text(text)
    expect(page.locator("#frame")).to_have_attribute("aria-busy", "false")


def test_each_correction_reaches_the_counts_and_labels_stay(found, run, tabs, tmp_path):
    taxasieve.predict(run, found, out := tmp_path / "out")
    page = tabs(out)()
    page.locator('.tile[data-id="a.png/x100y60"]').click()
    press(page, "i")
    shows(page, "a.png · 4 particles")
    # The first click takes the place of the particle that was opened.
    for x, y, selected in ((315, 415, 1), (315, 415, 0), (150, 70, 1)):
        page.mouse.click(*on_screen(page, x, y))
        expect(page.locator("#frame .selected")).to_have_count(selected)
    press(page, "t")
    drag(page, (150, 40), (150, 100))
    shows(page, "a.png · 5 particles")
    for x in (420, 470):
        page.mouse.click(*on_screen(page, x, 215))
    press(page, "j")
    shows(page, "a.png · 4 particles")
    for key, count in (("x", 3), ("z", 4)):
        page.mouse.click(*on_screen(page, 315, 415))
        press(page, key)
        shows(page, f"a.png · {count} particles")
    press(page, "n")
    shows(page, "b.png · 0 particles")
    press(page, "a")
    drag(page, (630, 130), (585, 85))
    shows(page, "b.png · 1 particle")
    true = [(100, 60, 50, 20), (150, 60, 70, 20), (400, 200, 90, 30), SPECK, MISSED]
    assert are_near(boxes_of(found), true)
    counts = taxasieve.Results.open(out).counts()
    assert [counts.filter(sample=name)["count"].sum() for name in "ab"] == [4, 1]
    assert not counts["note"].str.contains("no organisms").any()
    expect(close := page.locator("#frame").get_by_role("button", name="Close")).to_be_in_viewport(
        ratio=1
    )
    with page.expect_navigation():
        close.locator("kbd").click()
    expect(page.locator(".tile")).to_have_count(5)
    ready(page)
    drawn = next(name for name in tile_ids(page) if name.startswith("b.png"))
    page.locator(f'.tile[data-id="{drawn}"]').click()
    give(page, "mite")
    settled(page, "mite")
    press(page, "Escape")
    page.locator(f'.tile[data-id="{drawn}"]').click()
    press(page, "i")
    shows(page, "b.png · 1 particle")
    press(page, "a")
    drag(page, (300, 300), (340, 330))
    shows(page, "b.png · 2 particles")
    assert saved(open_results(out)) == {drawn: "mite"}


def test_corrections_outlast_a_move_and_a_new_search_and_double_nothing(found, tmp_path):
    FoundFrame.named(found, "a.png", None).add(Box(590, 90, 32, 32), 0, "Ann")
    FoundFrame.named(found, "a.png", None).delete(["a.png/x300y400"], 1, "Ann")
    with pytest.raises(ConflictError):
        FoundFrame.named(found, "a.png", None).delete(["a.png/x100y60"], 1, "Bo")
    (tmp_path / "trays" / "a.png").rename(moved := tmp_path / "renamed.png")
    taxasieve.extract(moved, found, overwrite=True)
    assert are_near(boxes_of(found), [LONG, *HALVES, MISSED])
    taxasieve.explore(found, tmp_path / "out", threads=1)
    assert taxasieve.Results.open(tmp_path / "out").table()["error"].is_null().all()


def test_a_box_adds_only_what_was_not_found(found):
    with pytest.raises(TaxasieveError, match="outlined already"):
        FoundFrame.named(found, "a.png", None).add(Box(95, 55, 130, 30), 0, "Ann")
    before = boxes_of(found)
    FoundFrame.named(found, "a.png", None).add(Box(90, 50, 540, 70), 0, "Ann")
    assert are_near(boxes_of(found), [*before, MISSED])
    shown = FoundFrame.named(found, "a.png", None)
    shown.delete([each["id"] for each in shown.particles if each["drawn"]], 1, "Ann")
    assert boxes_of(found) == before


def test_in_a_flow_the_halves_of_an_uncounted_particle_do_not_count(tmp_path):
    (tmp_path / "flow").mkdir()
    for number in range(4):
        pixels = frame([(941, 300, 60, 30)] * (number == 1), (900, 1001), number)
        cv2.imwrite(tmp_path / "flow" / f"{number}.png", pixels)
    taxasieve.extract(tmp_path / "flow", found := tmp_path / "found", kind="flow")
    shown = FoundFrame.named(found, "1.png", None)
    shown.split(shown.particles[0]["id"], (900, 315), (1000, 315), 0, "Ann")
    assert pl.read_csv(found / "particles.csv")["counted", "at_edge"].rows() == [(False, True)] * 2


def test_results_notice_a_correction_that_took_the_place_of_another(found, run, tmp_path):
    FoundFrame.named(found, "a.png", None).delete(["a.png/x300y400"], 0, "Ann")
    taxasieve.predict(run, found, tmp_path / "out")
    FoundFrame.named(found, "a.png", None).undo(1)
    FoundFrame.named(found, "a.png", None).delete(["a.png/x100y60"], 0, "Ann")
    taxasieve.predict(run, found, tmp_path / "out")
    ids = taxasieve.Results.open(tmp_path / "out").table()["id"]
    assert sorted(ids) == ["a.png/x300y400", "a.png/x400y200", "a.png/x450y200"]
