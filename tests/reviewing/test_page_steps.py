"""Every step of grouping and searching can be undone, and lands on the images it was meant for."""

import shutil

import pytest
from playwright.sync_api import expect
from review_browser import (
    change_class,
    cursor,
    give,
    held_back,
    press,
    ready,
    saved,
    settled,
    tile_ids,
)
from review_data import decide, make_results

import taxasieve
from taxasieve.store.review import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import marked_items, open_reviewed


@pytest.fixture(scope="module")
def explored_once(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored") / "out"
    taxasieve.explore(shapes, folder, groups=4, threads=1)
    return folder


@pytest.fixture
def explored(explored_once, tmp_path, tabs):
    results = open_reviewed(shutil.copytree(explored_once, tmp_path / "out"))
    return results, tabs(results.folder)


def title(page):
    return page.locator("#title")


def name_group(page, label):
    press(page, "w")
    page.keyboard.insert_text(label)
    press(page, "Enter")
    settled(page, f"{label}: ")


def undo(page, what):
    press(page, "z")
    settled(page, f"Undid: {what}")


def test_z_takes_back_the_latest_step_of_any_kind(explored):
    results, tab = explored
    page = tab("#queue=group&group=1")
    name_group(page, "First")
    named = saved(results), marked_items(results, "assumed").height
    second, members = title(page).inner_text(), set(tile_ids(page))
    stray = cursor(page)
    press(page, "x")
    expect(page.locator(".tile")).to_have_count(len(members) - 1)
    undo(page, "throwing out 1 image")
    assert (saved(results), marked_items(results, "assumed").height) == named
    assert (set(tile_ids(page)), cursor(page)) == (members, stray)

    press(page, "o")
    expect(title(page)).to_contain_text("Grow")
    press(page, "ArrowRight", "o")
    settled(page, "Took 2 images")
    press(page, "t")
    settled(page, "Split")
    page.reload()
    expect(page.locator(".card")).to_have_count(3)
    press(page, "b")
    settled(page, "Formed")
    for what in ("forming new groups", "splitting", "taking 2 images"):
        undo(page, what)
    expect(title(page)).to_have_text(second)
    assert set(tile_ids(page)) == members
    undo(page, "naming group 1 First")
    assert (saved(results), marked_items(results, "assumed").height) == ({}, 0)


def test_what_was_seen_stays_seen_through_throwing_out_and_growing(explored):
    results, tab = explored
    page = tab("#queue=group&group=1")
    # With the page's timers stopped, an image counts as seen only by what is done with it.
    page.evaluate("() => { for (let id = setTimeout(() => {}); id; id--) clearInterval(id) }")
    press(page, "+", "+")
    far = page.locator(".tile").last
    far.click()
    far.click()
    seen = far.get_attribute("data-id")
    page.locator(".tile").first.click()
    stray = cursor(page)
    press(page, "x")
    expect(page.locator(f'[data-id="{stray}"]')).to_have_count(0)
    press(page, "o")
    expect(title(page)).to_contain_text("Grow")
    press(page, "ArrowRight", "Space")
    taken = cursor(page)
    press(page, "o")
    settled(page, "Took 1 image")
    expect(page.locator(f'[data-id="{seen}"]')).not_to_be_in_viewport()
    name_group(page, "First")
    assert {seen, taken} <= set(saved(results))
    assert marked_items(results, "assumed").height > 0


def test_a_skipped_group_does_not_open_again(explored):
    _, tab = explored
    page = tab("")
    press(page, "Enter")
    expect(title(page)).to_contain_text("Group 1:")
    page.get_by_role("button", name="Skip").click()
    for number in (2, 3, 4):
        expect(title(page)).to_contain_text(f"Group {number}:")
        name_group(page, f"Taxon {number}")
    expect(page.locator(".card")).to_contain_text(["skipped"])


def test_a_search_splits_a_class_off_and_survives_a_reload(explored):
    results, tab = explored
    every = results.scan().collect()["id"]
    chains = sorted(name for name in every if name.startswith("chain/"))
    lumped = [name for name in every if name.startswith(("chain/", "round cell/"))]
    decide(results, dict.fromkeys(lumped, "Lump"))
    decide(results, dict.fromkeys(chains[:3], "Chain"))
    page = tab("#queue=decided&taxon=Chain")
    press(page, "a", "m")
    expect(title(page)).to_have_text("More like Chain")
    found = tile_ids(page)
    assert len(set(found[:20]) & set(chains[3:])) >= 18
    expect(page.locator(".caption").first).to_have_text("Now Lump")

    page.reload()
    expect(title(page)).to_have_text("More like Chain")
    assert tile_ids(page) == found
    expect(page.locator(".tile img[src]").first).to_be_visible()
    press(page, "Enter", "x")
    settled(page, "not Chain")
    assert [saved(results)[name] for name in found[:2]] == ["Chain", "Lump"]


def test_a_search_follows_its_class_and_saves_no_name_that_has_gone(explored):
    results, tab = explored
    page = tab("#queue=all")
    press(page, "m")
    expect(title(page)).to_contain_text("More like")
    ready(page)
    press(page, "Enter")
    page.keyboard.insert_text("Novm")
    press(page, "Enter")
    settled(page, "Saved 1: Novm")
    change_class(page, "Novm", "Novum")
    expect(title(page)).to_have_text("More like Novum")
    ready(page)

    class_changes.change_class(Decisions(results.folder), "Novum", "Other", "Bo")
    asked = []
    page.route("**/api/like", lambda route: asked.append(route) or asked[1:] or route.continue_())
    with page.expect_request(lambda request: request.url.endswith("like") and len(asked) > 0):
        press(page, "n")
    press(page, "Enter")
    expect(page.locator("#problem")).to_contain_text("renamed 'Novum' to 'Other'")
    assert list(saved(results).values()) == ["Other"]


def test_a_correction_that_comes_while_its_image_is_being_saved_is_refused_in_words(tmp_path, tabs):
    page = tabs(make_results(tmp_path / "out", size=12)[0].folder)()
    with held_back(page, "decide_all"):
        press(page, "Enter", "Enter")
        expect(page.locator("#problem")).to_be_hidden()
        press(page, "ArrowLeft", "u")
    expect(page.locator("#problem")).to_contain_text("1 image not changed")


def test_confirming_all_behind_an_alert_leaves_an_unsure_image_unsure(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=20)
    unsure, *rest = results.scan().filter(sample="s1", prediction="Elmis").collect()["id"]
    decide(results, dict.fromkeys(rest, "Elmis") | {unsure: None})
    page = tabs(results.folder)("#queue=all&taxon=Elmis&sample=s1")
    expect(page.locator(".tile img[src]")).to_have_count(len(rest) + 1)
    press(page, "a", "Enter")
    settled(page, f"Saved {len(rest)}: Elmis")
    assert saved(results)[unsure] is None


def test_a_label_typed_just_after_an_answer_lands_on_the_image_under_the_cursor(explored):
    results, tab = explored
    page = tab("#queue=all")
    give(page, "Sought")
    settled(page, "Sought")
    press(page, "ArrowLeft", "m")
    expect(title(page)).to_have_text("More like Sought")
    ready(page)
    for typed in ("While ranking", None):
        with held_back(page, "like"):
            answered = cursor(page)
            with page.expect_request("**/api/like"):
                press(page, "x")
            press(page, *["ArrowRight"] * 5)
            meant = cursor(page)
            if typed:
                press(page, "r")
        if typed:
            # The new ranking arrives in the meantime, and must not be shown.
            page.wait_for_timeout(500)
            page.keyboard.insert_text(typed)
            press(page, "Enter")
        else:
            expect(page.locator(f'[data-id="{answered}"]')).to_have_count(0)
            press(page, "1")
        expect(page.locator(f'[data-id="{meant}"]')).to_have_count(0)
        assert saved(results)[meant] == (typed or "Sought")
    assert len(saved(results)) == 3


def test_a_label_begun_while_the_images_change_is_refused_in_words(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=9)
    page = tabs(results.folder)()
    with held_back(page, "page"):
        press(page, "q", "r")
    ready(page)
    page.keyboard.type("us")
    press(page, "Enter")
    expect(page.locator("#problem")).to_contain_text("Nothing was saved as 'us'")
    assert saved(results) == {}


def test_a_step_that_was_saved_but_not_answered_can_be_undone(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=9)
    page = tabs(results.folder)()
    give(page, "Kept")
    settled(page, "Kept")
    page.route("**/api/decide_all", lambda route: (route.fetch(), route.abort()))
    give(page, "Unanswered")
    expect(page.locator("#problem")).to_contain_text("No answer to: 1 image as Unanswered")
    assert sorted(saved(results).values()) == ["Kept", "Unanswered"]
    undo(page, "1 image as Unanswered")
    assert list(saved(results).values()) == ["Kept"]

    page.route("**/api/decide_all", lambda route: route.abort())
    give(page, "Lost")
    expect(page.locator("#problem")).to_contain_text("No answer to: 1 image as Lost")
    press(page, "z")
    settled(page, "Had not been saved")
    assert list(saved(results).values()) == ["Kept"]


def test_word_of_an_unsaved_step_stays_until_it_is_dismissed(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=9)
    page = tabs(results.folder)()
    taken = cursor(page)
    decide(results, {taken: "Elmis"}, who="Bo")
    with held_back(page, "decide_all"):
        give(page, "Refused")
        press(page, "u")
    problem = page.locator("#problem")
    expect(problem).to_contain_text("Not saved either: 1 step after it")
    ready(page)
    assert cursor(page) == taken
    press(page, "ArrowRight")
    give(page, "Saved")
    settled(page, "Saved 1")
    press(page, "q")
    ready(page)
    expect(problem).to_contain_text("Nothing was saved")
    assert sorted(saved(results).values()) == ["Elmis", "Saved"]
    page.get_by_role("button", name="Dismiss").click()
    expect(problem).to_be_hidden()


def test_the_stations_link_shows_the_images_of_a_confirmed_peak(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=20)
    peak = results.scan().filter(sample="s2", prediction="Baetis").collect()["id"].to_list()
    decide(results, dict.fromkeys(peak, "Baetis"))
    page = tabs(results.folder)("#queue=all&taxon=Baetis&sample=s2")
    assert sorted(tile_ids(page)) == sorted(peak)
    expect(page.locator(".caption")).to_have_text(["✓ Baetis"] * len(peak))
    wrong = cursor(page)
    give(page, "Elmis")
    settled(page, "Elmis")
    assert saved(results)[wrong] == "Elmis"
    page.get_by_role("button", name="Decided too").click()
    expect(page.locator("#grid")).to_have_text("Nothing is left here.")
