"""The page for an outside expert, and that of an assessment, in a browser."""

import polars as pl
from playwright.sync_api import expect
from review_data import current_decisions, make_results

import taxasieve


def test_an_expert_names_specimens_offline_and_the_answers_come_back(tmp_path, browser):
    results, _ = make_results(tmp_path / "out", ["=s<1>"], 30, views=3)
    drawn = taxasieve.audit(results.folder, tmp_path / "checks.csv", draw=4, seed=0, page=True)
    with browser.new_context(offline=True) as context:
        (page := context.new_page()).goto((tmp_path / "checks.html").as_uri())
        expect(page.locator(".specimen")).to_have_count(4)
        assert page.evaluate("[...document.images].filter(x => x.naturalWidth).length") == 12
        page.locator("input").first.focus()
        for name in ("elmis", '=Nova, "sp."', "unsure"):
            page.keyboard.insert_text(name)
            page.keyboard.press("Enter")
        page.reload()
        expect(page.locator("#progress")).to_have_text("3 of 4 named")
        with page.expect_download() as started:
            page.get_by_role("button").click()
        started.value.save_as(answers := tmp_path / started.value.suggested_filename)
    assert "\"'=Nova" in answers.read_text("utf-8-sig")
    taxasieve.audit(results.folder, answers=answers)
    decided = current_decisions(results)
    given = drawn.select("id").join(decided, "id", maintain_order="left")
    assert given["label"].to_list() == ["Elmis", '=Nova, "sp."', None] and decided.height == 9


def test_the_page_of_an_assessment_shows_the_status_and_the_taxa(tmp_path, browser):
    counts = pl.DataFrame({"sample": "brook", "label": ["Perlidae", "Baetidae"], "count": [1, 3]})
    limits = pl.DataFrame({"index": "aspt", "class": ["poor", "good"], "from": [0, 6]})
    taxasieve.assess(counts, tmp_path / "i.csv", limits=limits)
    with browser.new_context(offline=True) as context:
        (page := context.new_page()).goto((tmp_path / "i.html").as_uri())
        expect(page.locator(".classes .badge")).to_have_text("good")
        expect(page.locator(".indices td b").last).to_have_text("7")
        expect(page.get_by_role("cell", name="Perlidae")).to_be_visible()
