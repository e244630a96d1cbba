"""The report and counts.html, as a browser shows and prints them."""

import re
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect
from review_data import decide, make_results

import taxasieve
from taxasieve.evaluation.report import Training
from taxasieve.evaluation.scoring import write_assessment
from taxasieve.store.results import VALIDATION


@pytest.fixture
def opened(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:

        def open_file(path):
            (page := context.new_page()).goto(path.as_uri())
            return page

        yield open_file


def answers(**predictions):
    """From each true label to what its images were named."""
    rows = [(label, named) for label, names in predictions.items() for named in names]
    table = pl.DataFrame(rows, ["label", "prediction"], orient="row")
    nothing = pl.lit(None, pl.String)
    ids = pl.int_range(pl.len()).cast(pl.String)
    return table.with_columns(id=ids, sample=nothing, specimen=nothing)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of `a`, half are found in the test and 94% in the wider test. `b` has two test images."""
    test = answers(a="a" * 16 + "c" * 16, b="bb", c="c" * 200)
    wider = answers(a="a" * 470 + "c" * 30, b="b" * 10 + "c" * 30, c="c" * 900)
    sizes = {"a": 400, "b": 30, "c": 600}
    training = Training(sizes, sizes, "", further={"cross_fitted": wider})
    write_assessment(folder := tmp_path_factory.mktemp("report"), test, training=training)
    return folder / "report.html"


def test_the_advice_gives_the_score_of_the_taxons_row_and_names_other_images(report, opened):
    page = opened(report)
    advice = page.locator("#next ~ .scroll").first.locator("tbody tr")
    a, b = (advice.filter(has=page.get_by_role("link", name=n, exact=True)) for n in "ab")
    recall_a, recall_b = (page.locator(f"[data-name={n}] td").nth(1) for n in "ab")
    expect(recall_a.locator("b")).to_have_text("50%")
    expect(recall_a).to_contain_text("Wider test, of 500: 94%")
    expect(a).to_contain_text(
        "On its 32 test images, recall is 50%. In the wider test, on 500 specimens, recall is 94%."
    )
    expect(recall_b.locator("b")).to_have_text("25%")
    expect(b).to_contain_text("specimens. In the wider test, on 40 specimens, recall is 25%.")
    expect(page.get_by_text("The scores here are from different images")).to_be_visible()


def printed(page):
    """The contents of the PDF's pages, without its dates."""
    return re.findall(rb"stream\r?\n(.*?)endstream", page.pdf(), re.DOTALL)


def test_a_pdf_has_all_that_is_folded_and_the_screen_stays_as_it_was(report, opened):
    page = opened(report)
    folded = page.locator("details:not([open])").count()
    as_it_opens = printed(page)
    assert page.locator("details:not([open])").count() == folded >= 2
    for summary in page.locator("summary").all():
        summary.click()
    page.locator("h1").click()
    assert as_it_opens == printed(page)


def test_on_paper_no_number_is_broken_and_nothing_is_cut_off(report, opened):
    page = opened(report)
    page.set_viewport_size({"width": 700, "height": 990})
    for summary in page.locator("summary").all():
        summary.click()
    page.emulate_media(media="print")
    lines = """cells => cells.map((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    assert set(page.locator("details .numbers td").evaluate_all(lines)) == {1}
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    scrolls = "parts => parts.some((part) => getComputedStyle(part).overflowX === 'auto')"
    assert not page.locator("main *").evaluate_all(scrolls)


def test_every_written_page_extends_the_one_that_unfolds_for_printing():
    templates = Path(taxasieve.__file__).parent.glob("*/templates/*.html")
    assert [each.name for each in templates if "<body" in each.read_text("utf-8")] == ["base.html"]


def sure_of(labels, classes):
    return {
        "prediction": pl.Series(labels),
        "probabilities": pl.Series([[0.998 if c == n else 0.001 for c in classes] for n in labels]),
        "needs_review": False,
        "novelty": 0.5,
    }


def test_a_season_lists_the_likeliest_alerts_first_and_each_note_once(tmp_path, opened):
    """Blooms on the first days, and then 260 later samples that are only possibly above."""
    classes, blooms = ["Baetis", "Elmis", "Leuctra"], {0: 9, 1: 60, 2: 7, 3: 40}
    days = [str(date(2024, 1, 1) + timedelta(days)) for days in range(130)]
    labels, samples = [], []
    for number, day in enumerate(days):
        own = ["Baetis"] * blooms.get(number, 0) or ["Elmis"]
        labels, samples = labels + own, samples + [day] * len(own)

    def edit(rows):
        return rows.with_columns(sample=pl.Series(samples), **sure_of(labels, classes))

    results, _ = make_results(tmp_path / "out", days[:1], len(labels), edit=edit)
    validation = pl.read_parquet(results.folder / VALIDATION)
    validation.filter(label="Baetis").write_parquet(results.folder / VALIDATION)
    facts = pl.DataFrame({"sample": days, "time": days}).with_columns(volume_l=500)
    facts.write_csv(tmp_path / "samples.csv")
    (tmp_path / "taxa.csv").write_text("label,alert_per_m3\n*,12\n")
    tables = {"taxa": tmp_path / "taxa.csv", "samples": tmp_path / "samples.csv"}
    taxasieve.count(results.folder, tmp_path / "counts.csv", method="raw", page=True, **tables)

    page = opened(tmp_path / "counts.html")
    alerts = page.locator("#alerts ~ .folded").first.locator("tbody tr")
    shown = [re.split(r"\s*[\t\n]\s*", row) for row in alerts.all_inner_texts()[:5]]
    assert [(row[0], row[1], row[4]) for row in shown[:4]] == [
        ("certainly above", "Baetis", days[1]),
        ("certainly above", "Baetis", days[3]),
        ("probably above", "Baetis", days[0]),
        ("probably above", "Baetis", days[2]),
    ]
    assert shown[4][:2] == ["possibly above", "Elmis"]
    expect(page.locator("#alerted li")).to_have_text(
        [
            "Baetis: certainly above in 2 samples; probably above in 2 samples.",
            "Elmis: possibly above in 130 samples.",
            "Leuctra: possibly above in 130 samples.",
        ]
    )
    expect(page.get_by_text("never validated on this taxon")).to_have_text(
        re.compile(r"^Elmis, Leuctra, in\s+every sample")
    )
    expect(page.locator(".tile", has_text="of water").locator("b")).to_have_text("65 m\u00b3")


def test_a_doubtful_giant_gives_no_taxon_a_share_until_it_is_labelled(tmp_path, opened):
    """The giant is 30% of the biovolume, and the model takes it for an Elmis."""
    classes, labels = ["Baetis", "Elmis", "Leuctra"], ["Elmis"] * 2 + ["Baetis"] * 138
    odds = [[0.2, 0.45, 0.35], *sure_of(labels, classes)["probabilities"][1:].to_list()]
    giant = pl.int_range(pl.len()) == 0

    def edit(rows):
        return rows.with_columns(**sure_of(labels, classes)).with_columns(
            probabilities=pl.Series(odds),
            needs_review=giant,
            biovolume_px=pl.when(giant).then(139 * 3 / 7).otherwise(1.0),
            pixel_um=1.0,
            size_source=pl.lit("measured"),
        )

    results, _ = make_results(tmp_path / "out", ["s1"], len(labels), edit=edit)

    def shares():
        options = {"method": "raw", "page": True, "overwrite": True}
        taxasieve.count(results.folder, tmp_path / "counts.csv", **options)
        page = opened(tmp_path / "counts.html")
        rows = page.locator("#biomass ~ .folded").first.locator("tbody tr").all_inner_texts()
        cells = [re.split(r"\s*[\t\n]\s*", row) for row in rows]
        limits = {row[0]: [float(n) for n in re.findall(r"[\d.]+", row[2])] for row in cells}
        return page, {row[0]: row[1] for row in cells}, limits

    page, figures, limits = shares()
    assert figures == {"Baetis": "69.5%", "Elmis": "uncertain"}
    assert limits["Elmis"][0] <= 0.5 and limits["Elmis"][1] >= 30.5
    expect(page.get_by_text("30% of the biovolume is in individuals that are")).to_be_visible()
    decide(results, {"s1/0.png": "Leuctra"})
    _, figures, limits = shares()
    assert figures == {"Baetis": "69.5%", "Leuctra": "30.0%", "Elmis": "0.5%"}
    assert 29.9 <= limits["Leuctra"][0] <= 30 <= limits["Leuctra"][1]
