"""A key or a button saves the label that it shows, whatever has happened to the classes."""

import polars as pl
import pytest
from playwright.sync_api import expect
from review_browser import change_class, cursor, give, held_back, press, ready, saved, settled
from review_data import make_results

from taxasieve.store.review import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.group_labels import save_marks


@pytest.fixture
def small(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=12)
    return results, tabs(results.folder)


def keys(page):
    return page.locator("#recent button")


def saves(page, results, key):
    """The label that a key saves for the image under the cursor."""
    image = cursor(page)
    press(page, key)
    expect(page.locator(f'[data-id="{image}"][data-state=saving]')).to_have_count(0)
    return saved(results).get(image)


def test_a_second_tab_neither_moves_the_keys_nor_brings_a_merged_class_back(small):
    results, tab = small
    one = tab("#queue=all&taxon=Baetis")
    for label in ("Gone", "Acartia", "Filament"):
        give(one, label)
        settled(one, label)
    other = tab("#queue=all&taxon=Elmis")
    change_class(one, "Gone", None)
    give(one, "Later")
    settled(one, "Later")
    expect(keys(other).nth(1)).to_have_text("2 Acartia")
    assert saves(other, results, "2") == "Acartia"
    expect(keys(other)).to_have_text(["2 Acartia", "3 Filament"])

    with held_back(other, "overview"), held_back(other, "page"):
        change_class(one, "Elmis", "Leuctra")
        before = saved(results)
        press(other, "Enter")
    expect(other.locator("#problem")).to_contain_text("Not done: 1 image as Elmis")
    assert saved(results) == before
    expect(other.locator("#title")).to_have_text("Everything: Leuctra")
    ready(other)
    assert saves(other, results, "Enter") == "Leuctra"


def test_a_class_keeps_its_key_through_a_rename_a_drop_and_their_undos(small):
    results, tab = small
    page = tab()
    for label in ("First", "Second", "Third"):
        give(page, label)
        settled(page, label)
    change_class(page, "Second", "Renamed")
    expect(keys(page)).to_have_text(["1 First", "2 Renamed", "3 Third"])
    press(page, "z")
    settled(page, "Undid")
    assert saves(page, results, "2") == "Second"

    change_class(page, "First", None)
    expect(keys(page)).to_have_text(["2 Second", "3 Third"])
    assert saves(page, results, "1") is None
    press(page, "z")
    settled(page, "Undid")
    page.reload()
    expect(keys(page)).to_have_text(["1 First", "2 Second", "3 Third"])


def test_a_key_that_was_refused_goes_to_the_same_images_when_pressed_again(small):
    results, tab = small
    page = tab()
    give(page, "Bubble")
    settled(page, "Bubble")
    press(page, "Space", "Shift+ArrowRight")
    chosen = page.locator(".tile[aria-selected=true]")
    ids = chosen.evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
    class_changes.change_class(Decisions(results.folder), "Bubble", "Air", "Bo")
    before = saved(results)
    press(page, "1")
    expect(page.locator("#problem")).to_contain_text("Not done: 2 images as Bubble")
    expect(keys(page)).to_have_text(["1 Air"])
    ready(page)
    press(page, "1")
    settled(page, "Saved 2: Air")
    assert saved(results) == before | dict.fromkeys(ids, "Air")


def test_confirming_asks_before_it_replaces_a_groups_label(small):
    results, tab = small
    first = cursor(page := tab())
    save_marks(Decisions(results.folder), "assumed", [(first, None)], "Veliger", "Bo")
    page.reload()
    expect(page.locator(".tile.cursor")).to_contain_text("Group: Veliger")
    asked = []
    page.once("dialog", lambda dialog: asked.append(dialog.message) or dialog.dismiss())
    assert saves(page, results, "Enter") is None and "'Veliger'" in asked[0]


def test_a_name_that_was_refused_gets_no_key(small):
    results, tab = small
    page = tab()
    press(page, "r")
    page.keyboard.insert_text("Elmis")
    class_changes.change_class(Decisions(results.folder), "Elmis", "Baetis", "Bo", ["Baetis"])
    with page.expect_response("**/api/overview"):
        page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#taxa")).to_contain_text("Baetis")
    expect(page.locator("#taxa")).not_to_contain_text("Elmis")
    press(page, "Enter")
    expect(page.locator("#problem")).to_contain_text("merged 'Elmis' into 'Baetis'")
    ready(page)
    assert saves(page, results, "1") is None


def test_enter_does_not_take_a_longer_name_for_the_one_typed(tmp_path, tabs):
    classes = ["protist_star", "Naviculaceae", "Pseudocalanus"]
    results, _ = make_results(tmp_path / "out", size=12, classes=classes)
    page = tabs(results.folder)()

    def typing(text):
        press(page, "r")
        page.keyboard.insert_text(text)
        return saves(page, results, "Enter")

    assert typing("prot") == "protist_star"
    assert typing("Protist Star") == "protist_star"
    assert typing("protist") == "protist"
    assert typing("Navicula") is None
    expect(page.locator("#picker [aria-selected=true]")).to_have_text("Naviculaceae")
    press(page, "ArrowDown")
    assert saves(page, results, "Enter") == "Navicula"
    assert typing("Calanus") is None
    assert saves(page, results, "Enter") == "Pseudocalanus"


def test_a_training_run_says_how_many_images_a_drop_concerns(tmp_path, tabs):
    (run := tmp_path / "run").mkdir()
    (run / "config.toml").touch()
    make_results(run / "results", size=7, edit=lambda r: r.with_columns(label=pl.lit("Given")))
    page = tabs(run)()
    press(page, "c")
    expect(page.locator("#classes tr", has_text="Given").locator("td").nth(1)).to_have_text("14")
    press(page, "Escape")
    assert "14 labelled images" in change_class(page, "Given", None)
