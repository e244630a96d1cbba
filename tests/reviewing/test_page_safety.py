"""The page must neither lose nor invent an expert's work."""

import re
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from playwright.sync_api import expect
from review_browser import give, press, ready, saved, tile_ids, wait_for_decided
from review_data import decide, make_results


def on_screen(page):
    """The ids of the tiles that are at least partly inside the grid's window."""
    return page.locator(".tile").evaluate_all(
        """tiles => tiles.filter(tile => tile.getBoundingClientRect().top <
            document.querySelector('#grid').getBoundingClientRect().bottom)
            .map(tile => tile.dataset.id)"""
    )


def test_select_all_takes_only_what_has_loaded_and_is_on_the_screen(serve, tmp_path):
    results, truth = make_results(tmp_path / "out", size=100)
    (tmp_path / "pictures" / "1.png").unlink()
    page = serve(results.folder)[0]()
    press(page, "+")
    visible = on_screen(page)
    press(page, "a", "Enter")
    expect(page.locator("#status")).to_contain_text("Saved")
    assert 0 < len(saved(results)) <= len(visible) < 60
    assert set(saved(results)) <= {name for name in visible if truth[name] != "Elmis"}

    before, missing = saved(results), page.locator(".tile", has_text="No image").first
    missing.click()
    press(page, "Enter")
    expect(page.locator("#problem")).to_contain_text("1 image left undecided")
    press(page, "u")
    expect(missing).to_have_attribute("data-state", "unsure")
    assert saved(results) == before | {missing.get_attribute("data-id"): None}


def test_images_that_never_load_cannot_be_confirmed(review):
    results, _, tab, _ = review
    page = tab()
    page.route("**/api/pictures", lambda route: None)
    page.reload()
    expect(page.locator(".tile").first).to_be_visible()
    press(page, "a", "Enter")
    expect(page.locator("#problem")).to_contain_text("left undecided")
    assert saved(results) == {}


def test_switching_tabs_keeps_the_conflict_check_and_each_tabs_name(review):
    results, _, tab, _ = review
    one, other = tab(), tab()
    other.fill("#who", "Bo")
    press(other, "Enter")
    give(one, "Elmis")
    wait_for_decided(one, 1)
    other.evaluate("dispatchEvent(new Event('focus'))")
    wait_for_decided(other, 1)
    give(other, "Leuctra")
    expect(other.locator("#problem")).to_contain_text("Ann marked it 'Elmis'")
    assert list(saved(results).values()) == ["Elmis"]
    for page, name in ((one, "Ann"), (other, "Bo")):
        page.reload()
        expect(page.locator("#who")).to_have_value(name)


def test_a_label_validated_in_ecotaxa_is_shown_and_replaced_only_on_request(serve, tmp_path):
    def validated(rows):
        return rows.with_columns(status=pl.lit("validated"), label=pl.lit("Sialis"))

    results, _ = make_results(tmp_path / "out", size=3, edit=validated)
    page = serve(results.folder)[0]()
    expect(page.locator(".caption").first).to_have_text("EcoTaxa ✓ Sialis")
    page.once("dialog", lambda dialog: dialog.dismiss())
    give(page, "Elmis")
    press(page, "Enter")
    wait_for_decided(page, 1)
    page.once("dialog", lambda dialog: dialog.accept())
    give(page, "Elmis")
    wait_for_decided(page, 2)
    assert saved(results) == dict(zip(tile_ids(page), ["Sialis", "Elmis"], strict=False))


def test_a_save_and_an_undo_happen_whole_or_not_at_all(serve, tmp_path):
    results, _ = make_results(tmp_path / "out", size=5)
    tab, process = serve(results.folder)
    page = tab()
    assert page.locator("#grid h3").count() > 1
    first, *_, last = tile_ids(page)

    def failing_at(name):
        with closing(sqlite3.connect(results.folder / "review" / "decisions.sqlite")) as db:
            db.executescript(f"""DROP TRIGGER IF EXISTS fail; CREATE TRIGGER fail BEFORE INSERT ON
                history WHEN new.id = '{name}' BEGIN SELECT RAISE(FAIL, 'disk I/O error'); END""")

    failing_at(last)
    press(page, "a", "Enter")
    expect(page.locator("#problem")).to_be_visible()
    assert saved(results) == {}
    # The message comes first, and a tile cannot be selected until it is open again.
    expect(page.locator(".tile[data-state=open]")).to_have_count(10)
    failing_at("none")
    ready(page)
    press(page, "a", "Enter")
    expect(page.locator("#grid")).to_have_text("Nothing is left here.")
    failing_at(first)
    press(page, "z")
    expect(page.locator("#problem")).to_be_visible()
    assert len(saved(results)) == 10

    failing_at("none")
    page = tab("#queue=decided")

    def dies_after_saving(route):
        route.fetch()
        process.kill()
        process.wait()
        route.abort()

    page.route("**/api/decide_all", dies_after_saving, times=1)
    give(page, "Novum")
    expect(page.locator("#problem")).to_contain_text("saved whole or not at all")
    assert "Novum" in saved(results).values()


def test_a_double_click_confirms_one_image(review):
    results, _, tab, _ = review
    page = tab()
    page.dblclick("#confirm")
    press(page, "u")
    expect(page.locator("[data-state=unsure]")).to_have_count(1)
    assert len(saved(results)) == 2


def test_paging_through_unsure_skips_nothing(serve, tmp_path):
    results, truth = make_results(tmp_path / "out", size=70)
    decide(results, dict.fromkeys(truth))
    page = serve(results.folder)[0]("#queue=unsure")
    first = tile_ids(page)
    press(page, "Enter", "Enter", "Enter")
    expect(page.locator("[data-state=kept]")).to_have_count(3)
    press(page, "n")
    expect(page.locator(".tile")).to_have_count(20)
    assert {*first, *tile_ids(page)} == set(truth)


def test_a_runs_unsure_queue_offers_the_given_label(serve, tmp_path):
    (run := tmp_path / "run").mkdir()
    (run / "config.toml").touch()
    results, _ = make_results(run / "results", edit=lambda r: r.with_columns(label=pl.lit("Given")))
    decide(results, {"s1/0.png": None})
    page = serve(run)[0]("#queue=unsure")
    press(page, "Enter")
    expect(page.locator("#grid")).to_have_text("Nothing is left here.")
    assert saved(results) == {"s1/0.png": "Given"}


def test_counts_follow_the_filter_and_the_surest_come_first(review):
    results, _, tab, _ = review
    page = tab("#queue=all&sample=s2&taxon=Baetis")
    rows = results.scan().filter(sample="s2").collect().sort("confidence", descending=True)
    for title, count in (("Everything", 45), ("Marked for review", rows["needs_review"].sum())):
        expect(page.locator(f'#queues [title="{title}"] small')).to_have_text(str(count))
    assert tile_ids(page) == rows.filter(prediction="Baetis")["id"].to_list()


def test_a_laptop_shows_whole_names_every_class_and_a_large_view_with_a_scale(serve, tmp_path):
    classes = [f"appendicularian_fritillaridae_with_a_long_name_{n}" for n in range(121)]
    results, _ = make_results(
        tmp_path / "out", size=9, classes=classes, edit=lambda r: r.with_columns(pixel_um=2.5)
    )
    page = serve(results.folder)[0]()
    press(page, "r")
    expect(page.locator("#picker-options button")).to_have_count(121)
    cut = page.locator(".row span").evaluate_all(
        "all => all.some(s => s.scrollWidth > s.clientWidth)"
    )
    assert not cut
    press(page, "Escape", "v")
    image, ruler = page.locator("#viewer img[src]"), page.locator("#viewer-ruler")
    before = image.bounding_box()["width"]
    assert page.locator("#viewer-images").bounding_box()["height"] > 700
    press(page, "+", "+")
    width = image.bounding_box()["width"]
    assert width == pytest.approx(before * 1.4**2, abs=2)
    length = float(re.fullmatch(r"(.+) µm", ruler.inner_text())[1])
    assert ruler.bounding_box()["width"] == pytest.approx(length / 2.5 * width / 40, abs=1)
