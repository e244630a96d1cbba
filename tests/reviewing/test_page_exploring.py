"""From no labels to named groups, a search and changed classes, in the page."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from review_browser import download, press, ready, saved, tile_ids
from review_data import decide, make_results

import taxasieve
from taxasieve.imaging.synthetic import draw
from taxasieve.prediction.newcomers import new_groups
from taxasieve.store.images import encode_png
from taxasieve.store.review.reviewed import marked_items, open_reviewed


@pytest.fixture
def explored(shapes, tmp_path, serve):
    taxasieve.explore(shapes, tmp_path / "out", groups=4, threads=1)
    return open_reviewed(tmp_path / "out"), serve(tmp_path / "out")[0]


def size_of(page):
    ready(page)
    return int(re.search(r"(\d+) images", page.locator("#title").inner_text())[1])


def name_group(page, label):
    title = page.locator("#title").inner_text()
    press(page, "w")
    page.keyboard.insert_text(label)
    press(page, "Enter")
    expect(page.locator("#title")).not_to_have_text(title)
    ready(page)


def test_a_group_is_thinned_grown_named_and_split(explored):
    results, tab = explored
    page = tab("")
    expect(page.locator(".card")).to_have_count(4)
    press(page, "Enter")
    expect(page.locator("#title")).to_contain_text("Group 1:")
    size, stray = size_of(page), tile_ids(page)[0]
    press(page, "x")
    expect(page.locator("#title")).to_contain_text(f"{size - 1} images")
    ready(page)
    press(page, "o")
    expect(page.locator("#title")).to_have_text("Grow group 1")
    ready(page)
    assert tile_ids(page)[0] == stray
    press(page, "ArrowRight", "o")
    expect(page.locator("#title")).to_contain_text(f"{size + 1} images")

    ready(page)
    name_group(page, "First")
    assumed = marked_items(results, "assumed")
    assert 0 < len(saved(results)) < size + 1 == len(saved(results)) + assumed.height
    assert not set(assumed["id"]) & set(saved(results))
    assert pl.read_csv(download(page, "Table Every")).height == len(saved(results))
    assert pl.read_csv(download(page, "Group labels"))["id"].to_list() == assumed["id"].to_list()
    expect(page.locator("#standing")).to_contain_text(f"{assumed.height} named with a group")
    press(page, "z")
    expect(page.locator("#title")).to_contain_text(f"Group 1: {size + 1} images")
    assert (saved(results), marked_items(results, "assumed").height) == ({}, 0)

    ready(page)
    press(page, "t")
    expect(page.locator(".card")).to_have_count(3)
    ready(page)
    press(page, "b")
    expect(page.locator(".card")).to_have_count(14)
    page.locator("#queues button", has_text="Map").click()
    expect(page.locator("#map img[src]")).to_have_count(14)


def test_suggestions_and_the_estimate_follow_the_labels_and_a_merge(explored):
    results, tab = explored
    page = tab("#queue=random")
    expect(page.locator("#standing")).to_contain_text("label the next 30")
    ids = tile_ids(page)
    decide(results, {name: name.split("/")[0] for name in ids[:40] + ids[41:60]})
    page.locator("#queues button", has_text="Suggestions").click()
    expect(page.locator("#standing")).to_contain_text("from 40 random checks")
    expect(page.locator("#title")).to_have_text("Suggestions")
    offered = page.locator(".group", has=page.locator("h3", has_text="needle")).locator(".tile")
    assert offered.last.get_attribute("data-id").startswith("needle/")

    before = saved(results)
    ready(page)
    press(page, "c")
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#classes tr", has_text="needle").get_by_text("Rename").click()
    page.keyboard.insert_text("chain")
    press(page, "Enter")
    expect(page.locator("#grid h3", has_text="needle")).to_have_count(0)
    assert saved(results) == {k: v.replace("needle", "chain") for k, v in before.items()}
    press(page, "z")
    expect(page.locator("#status")).to_have_text("Undid: changing needle to chain")
    assert saved(results) == before


def test_more_like_this_learns_from_yes_and_no_in_a_folder_of_predictions(serve, tmp_path):
    results, truth = make_results(tmp_path / "out", size=20)
    for shade, taxon in enumerate(["needle", "chain", "star", "ciliate"]):
        pixels = draw(taxon, np.random.default_rng(0))
        (tmp_path / "pictures" / f"{shade}.png").write_bytes(encode_png(pixels))
    page = serve(results.folder)[0]()
    taxon = truth[tile_ids(page)[0]]
    press(page, "m")
    expect(page.locator("#title")).to_have_text("More like this")
    ready(page)
    alike = sum(each == taxon for each in truth.values())
    assert {truth[name] for name in tile_ids(page)[:alike]} == {taxon}
    yes = tile_ids(page)[0]
    press(page, "Enter")
    page.keyboard.insert_text("Rarity")
    press(page, "Enter")
    expect(page.locator("#title")).to_have_text("More like Rarity")
    expect(page.locator(".tile")).to_have_count(39)
    ready(page)
    no = tile_ids(page)[0]
    press(page, "x")
    expect(page.locator(".tile")).to_have_count(38)
    assert saved(results) == {yes: "Rarity"}
    assert marked_items(results, "rejected")["id", "label"].rows() == [(no, "Rarity")]


def test_one_step_names_a_group_of_unfamiliar_images(invaded, tabs, tmp_path):
    results = open_reviewed(shutil.copytree(invaded[0], tmp_path / "out"))
    members = set(new_groups(results)[0].ids)
    page = tabs(results.folder)("#queue=new-1")
    ready(page)
    page.get_by_role("button", name="Name group").click()
    page.keyboard.insert_text("ciliate")
    press(page, "Enter")
    expect(page.locator("#grid")).to_contain_text("Nothing is left here")
    assumed = marked_items(results, "assumed")
    assert saved(results) and assumed.height and {*saved(results), *assumed["id"]} == members
    assert not new_groups(results)
    press(page, "z")
    expect(page.locator("#grid img[src]").first).to_be_visible()
    assert set(new_groups(results)[0].ids) == members
