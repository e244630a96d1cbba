"""The review page in headless Chromium, against the real command."""

import csv
import re
import zipfile
from collections import Counter

import polars as pl
from playwright.sync_api import expect
from review_browser import download, give, press, saved, tile_ids, wait_for_decided
from review_data import audit, audit_estimates, make_results
from review_server import serving

import taxasieve
from taxasieve.store.review.decisions import Decisions


def test_review_undo_reload_and_export_from_the_keyboard(review):
    results, _, tab, _ = review
    page = tab("#queue=all&taxon=Baetis")
    ids = tile_ids(page)
    expect(page.locator("#references h3").first).to_have_text("Baetis")
    heights = page.locator(".tile img").evaluate_all("all => all.map(i => i.height / i.width * 40)")
    assert {30, 40} <= set(heights) <= {30, 40, 50, 60}

    press(page, "Enter", "Shift+ArrowRight")
    give(page, "leu")
    press(page, "u", "1")
    wait_for_decided(page, 5)
    decided = dict(zip(ids, ["Baetis", "Leuctra", "Leuctra", None, "Leuctra"], strict=False))
    assert saved(results) == decided

    press(page, "z")
    wait_for_decided(page, 4)
    page.reload()
    expect(page.locator(".tile")).to_have_count(len(ids) - 4)
    press(page, "z")
    expect(page.locator(".tile.cursor")).to_have_attribute("data-id", ids[3])
    assert set(saved(results)) == set(ids[:3])

    give(page, "leu")
    press(page, "a", "Enter")
    expect(page.locator("#grid")).to_have_text("Nothing is left here.")
    with open(download(page, "Table Every")) as file:
        rows = list(csv.DictReader(file))
    assert Counter(row["label"] for row in rows) == {"Leuctra": 3, "Baetis": len(ids) - 3}
    assert {(row["reviewer"], row["prediction"]) for row in rows} == {("Ann", "Baetis")}


def test_a_blind_audit_narrows_to_the_true_counts(review):
    results, truth, tab, _ = review
    page = tab()
    press(page, "d")
    page.fill("#pool-from", "2024-02-01")
    expect(page.locator("#pool-size")).to_contain_text("45 individuals in 1 sample")
    page.click("#pool-start")
    expect(page.locator("#title")).to_have_text("Audit: s2")
    expect(page.locator("#audit-summary")).to_contain_text("0 checks")
    for part in ("#grid", "aside"):
        expect(page.locator(part)).not_to_contain_text(re.compile("Baetis|Elmis|Leuctra"))

    widths = []
    for checks in (30, 45):
        ids = tile_ids(page)
        for label in {truth[name] for name in ids}:
            for name in (name for name in ids if truth[name] == label):
                page.locator(f'[data-id="{name}"]').dispatch_event("pointerdown", {"button": 0})
            give(page, label)
        expect(page.locator("#audit-summary")).to_contain_text(f"{checks} checks")
        expect(page.locator(".tile")).to_have_count(45 - checks)
        line = page.locator(".estimate", has_text="Baetis").inner_text()
        low, high = map(int, re.search(r"\((\d+)\D(\d+)\)", line).groups())
        assert "more" in line or "reached" in line
        widths.append(high - low)
    assert widths[0] > widths[1] == 0
    assert low == sum(label == "Baetis" for name, label in truth.items() if name.startswith("s2"))
    assert audit_estimates(results)[0].checks == 45


def test_a_second_tab_is_told_and_a_dead_server_is_not_hidden(review):
    results, _, tab, process = review
    one, other = tab(), tab()
    first = tile_ids(one)[0]
    give(one, "Elmis")
    wait_for_decided(one, 1)
    give(other, "Leuctra")
    expect(other.locator("#problem")).to_contain_text("Ann marked it 'Elmis'")
    expect(other.locator(".caption").first).to_contain_text("Elmis")
    assert saved(results) == {first: "Elmis"}

    process.kill()
    process.wait()
    press(one, "Enter")
    expect(one.locator("#problem")).to_contain_text("does not answer")
    expect(one.locator(".tile").nth(1)).to_have_attribute("data-state", "open")


def test_labels_stay_text_in_the_page_and_its_exports(review):
    _, _, tab, _ = review
    page = tab()
    labels = ["<script>document.title='x'</script>", "<img src=x>", "=1+1", "../x"]
    for label in labels:
        give(page, label)
    wait_for_decided(page, 4)
    assert page.locator(".caption").all_text_contents()[:4] == labels
    page.locator("#queues button", has_text="Decided").click()
    expect(page.locator("#taxa span")).to_have_text(["All taxa", *sorted(labels)])
    assert page.locator("body script, img[src=x]").count() == 0
    assert ",'=1+1," in download(page, "Table Every").read_text()
    with zipfile.ZipFile(download(page, "Class folders")) as archive:
        folders = {name.split("/")[0] for name in archive.namelist() if name.endswith(".png")}
    assert folders == {"_script_document.title='x'__script_", "_img src=x_", "=1+1", "__x"}


def test_a_skipped_check_is_explained_and_an_audit_can_be_abandoned(review):
    results, truth, tab, _ = review
    audit(results, truth, "All samples", ["s1", "s2"], 10)
    page = tab()
    press(page, "d")
    expect(page.locator("#pool-name")).to_have_value("All samples (2)")
    page.click("#pool-start")
    expect(page.locator("#audit-summary")).to_contain_text(
        "10 checks in a pool of 90, from 2 audits"
    )
    skipped = Decisions(results.folder).draws(2)["id"][0]
    for name in set(tile_ids(page)) - {skipped}:
        page.locator(f'[data-id="{name}"]').dispatch_event("pointerdown", {"button": 0})
    give(page, "Elmis")
    expect(page.locator("#audit-summary")).to_contain_text("39 checks")
    expect(page.locator("#audit-summary")).to_contain_text("of them will count once you answer")
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#abandon")
    expect(page.locator("#queues button", has_text="Audit:")).to_have_count(1)
    assert len(saved(results)) == 39


def test_an_audit_can_be_drawn_by_site(browser, tmp_path):
    results, _ = make_results(tmp_path / "out", size=45)
    (tmp_path / "sites.csv").write_text("sample,site\ns1,Bay\ns2,<Pier>\n")
    options = "--port", "0", "--reviewer", "Ann", "--samples", str(tmp_path / "sites.csv")
    with serving(results.folder, *options) as (address, _), browser.new_context() as context:
        (page := context.new_page()).goto(address)
        expect(page.locator(".tile img[src]").first).to_be_visible()
        press(page, "d")
        page.select_option("#pool-site", "<Pier>")
        expect(page.locator("#pool-samples label")).to_have_text([" s2 (2024-02-15)"])


def test_the_report_finds_names_typed_with_spaces_and_shows_every_mistake(browser, tmp_path):
    names = ["copepod_calanoid_eggs", *"abcde"]
    table = pl.DataFrame({"label": [names[0]] * 6 + names[1:], "prediction": names + names[1:]})
    table.write_csv(tmp_path / "t.csv")
    taxasieve.evaluate(tmp_path / "t.csv", tmp_path / "scores")
    with browser.new_context(viewport={"width": 700, "height": 900}) as context:
        (page := context.new_page()).goto((tmp_path / "scores" / "report.html").as_uri())
        page.fill("#find", "Copepod  eggs")
        expect(page.locator("[data-name]:visible")).to_have_count(1)
        page.locator("[data-name]:visible summary").click()
        expect(page.get_by_text("Also mistaken for: d (1), e (1)")).to_be_visible()
        page.emulate_media(media="print")
        box = page.locator("[data-name]:visible td").last.bounding_box()
        assert box["x"] + box["width"] <= 700


def test_every_alert_is_printed(browser, tmp_path):
    results, _ = make_results(tmp_path / "out", [f"s{n}" for n in range(6)])
    (tmp_path / "taxa.csv").write_text("label,alert_per_ml\n*,0.1\n")
    taxasieve.count(results.folder, tmp_path / "counts.csv", taxa=tmp_path / "taxa.csv", page=True)
    with browser.new_context() as context:
        (page := context.new_page()).goto((tmp_path / "counts.html").as_uri())
        alerts = page.locator("tr:visible", has_text=" above")
        expect(alerts).to_have_count(12)
        page.emulate_media(media="print")
        expect(alerts).to_have_count(18)
