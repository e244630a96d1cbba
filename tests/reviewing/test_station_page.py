"""The station page in a browser, on what `watch` has recorded."""

import base64
import re
import sys
from contextlib import contextmanager
from itertools import pairwise

import polars as pl
import pytest
from playwright.sync_api import expect
from review_browser import tile_ids
from review_data import decide
from review_server import serving, without_key
from station_data import BLOOM, CLEAR, CLOGGED, Station, bin_name

from taxasieve import TaxasieveError
from taxasieve.reviewing.station_page.readings import last_days
from taxasieve.station import record
from taxasieve.station.series import Series
from taxasieve.store.results import open_results

DAY, SITE = 72, "<img src=x> Pier"
# A bin a day for three weeks, and then one every 20 minutes.
USUAL = [*range(0, 21 * DAY, DAY), *range(21 * DAY, 21 * DAY + 30)]
CLOG, PEAK, FUTURE = USUAL[-20], USUAL[-2], 80 * 365 * DAY
RARE = "zeta, a_long_name_without_any_place_where_a_line_could_break_" + "x" * 40


@contextmanager
def tabs(browser, folder):
    """Yield a function that opens the station page and waits for its plots, and the server."""
    errors = []
    with serving(folder) as (address, process), browser.new_context() as context:
        context.request.get(address)

        def tab(view="", width=1366):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.set_viewport_size({"width": width, "height": 768})
            page.goto(f"{without_key(address)}station.html{view}")
            expect(page.locator("#health figure")).to_have_count(3)
            return page

        yield tab, process
    assert not errors


def images(number, rois):
    return [f"{bin_name(number)}_{roi:05}" for roi in rois]


@pytest.fixture(scope="module")
def season(run, browser, tmp_path_factory):
    """A clog, a misdated bin, and a bloom whose images are confirmed and whose message failed.

    The rarest of 14 watched taxa is in alert too.
    """
    station = Station(run, folder := tmp_path_factory.mktemp("season"))
    (folder / "sites.csv").write_text(f"sample,site\n*,{SITE}\n")
    options = {"samples": folder / "sites.csv", "command": f"{sys.executable} -c 'exit(7)'"}
    bins = dict.fromkeys(USUAL, CLEAR) | {CLOG: {"chain": 1, "ml": 0.08}, PEAK: {"chain": 30}}
    bins[USUAL[-1]] = {"detritus": 7, "chain": 2}
    station.messages(dict.fromkeys(USUAL[:-5], CLEAR) | {CLOG: bins[CLOG], FUTURE: CLEAR})
    with pytest.raises(TaxasieveError, match="not reached"):
        station.messages({number: bins[number] for number in USUAL[-5:]}, **options)
    labels = dict.fromkeys(images(PEAK, range(1, 30)), "chain") | {images(PEAK, [30])[0]: RARE}
    for number in range(8):
        labels |= dict.fromkeys(images(USUAL[-10 - number], (1, 2)), f"other {number}")
    decide(open_results(station.out), labels)
    (folder / "taxa.csv").write_text(f'label,alert_per_l\n*,900000\nchain,1000\n"{RARE}",150\n')
    with pytest.raises(TaxasieveError, match="not reached"):
        station.messages(**options)
    with tabs(browser, station.out) as (tab, _):
        yield tab


@pytest.fixture(scope="module")
def week(season):
    return season()


def plot_of(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=re.compile(f"^{title} ")))


def picture(plot):
    return base64.b64decode(plot.locator("img").get_attribute("src").partition(",")[2]).decode()


def ticks(plot, axis):
    return re.findall(rf'id="{axis}tick_\d+".*?<text[^>]*>([^<]*)<', picture(plot), re.DOTALL)


def test_the_alerts_stand_with_todays_figures_the_likeliest_first(week):
    expect(week.locator("#state")).to_have_text(
        f"Alert: chain is above its level at {SITE}, and 1 more"
    )
    expect(week.locator("#standing b")).to_have_text(["certainly above", "probably above"])
    # 29 of the 30 were confirmed, in 5 mL.
    expect(week.locator("#standing li").first).to_contain_text("5,800 individuals per litre")
    assert week.locator("img[src=x]").count() == 0


def test_an_undelivered_alert_is_flagged_with_its_reason(week):
    flagged = week.locator("#undelivered li", has_text="chain is")
    expect(flagged).to_contain_text(re.compile("Not delivered.*exited with 7.*tried again"))


def test_every_taxon_in_alert_is_drawn_and_all_share_one_unit(week):
    headings = week.locator("#plots h3").all_inner_texts()
    assert headings[0].startswith("chain") and headings[1].startswith(RARE)
    assert len(headings) == 8 and all("individuals per litre" in each for each in headings)
    expect(plot_of(week, "Trigger rate")).to_contain_text("images per litre")


def test_a_small_bin_flattens_no_plot(week):
    """Its one image is 12,500 a litre, with an upper limit of 70,000."""
    for title, highest in (("chain", 5800), ("Trigger rate", 6000)):
        top = float(ticks(plot_of(week, title), "y")[-1].replace(",", ""))
        assert 0.6 * highest < top < 1.5 * highest
    dot = plot_of(week, "Volume").locator(f"a[href*={bin_name(CLOG)}]")
    expect(dot).to_have_attribute("title", re.compile("Far too little water"))


def test_a_misdated_bin_neither_empties_nor_squashes_the_period(season, week):
    expect(week.locator("#span")).to_have_text("2024-05-16 00:00 to 2024-05-22 09:40 UTC.")
    expect(week.locator("#notes")).to_contain_text(bin_name(FUTURE))
    everything = season("#days=36500").locator("#span")
    expect(everything).to_have_text("2024-05-01 00:00 to 2024-05-22 09:40 UTC.")


@pytest.mark.parametrize(
    "first, last, days, shown, moved",
    [
        (0, 29, 7, range(22, 30), []),
        (0, 200, 7, range(22, 30), [29]),
        (-9000, 29, 36_500, range(30), [0]),
        (0, 45, 366, [*range(29), 45], []),
    ],
)
def test_a_stray_whose_date_was_believed_is_drawn_beside_the_others(
    first, last, days, shown, moved
):
    """The samples are daily, but for the first and the last."""
    moments = [86_400.0 * day for day in (first, *range(1, 29), last)]
    series = Series("", pl.DataFrame({"moment": moments}).with_columns(misdated=False), {})
    period = last_days(series, days)
    assert (period["moment"] / 86_400).to_list() == list(shown)
    assert period.filter("moved")["row"].to_list() == moved


@pytest.mark.parametrize("view, width", [("#days=1", 390), ("#days=31", 1366)])
def test_each_dot_has_its_own_link_and_the_page_fits(season, view, width):
    page = season(view, width)
    plot = plot_of(page, "chain")
    plot.scroll_into_view_if_needed()
    box = plot.locator("img").bounding_box()
    dots = re.findall(
        r'<use [^>]* x="([\d.]+)" y="([\d.]+)" style="fill: #0072b2; stroke', picture(plot)
    )
    places = [(box["x"] + float(x) * 96 / 72, box["y"] + float(y) * 96 / 72) for x, y in dots]
    under = "places => places.map(([x, y]) => document.elementFromPoint(x, y).href)"
    links = plot.locator("a").evaluate_all("links => links.map((link) => link.href)")
    assert page.evaluate(under, places) == links and len(set(links)) == len(links) > 10
    assert min(right[0] - left[0] for left, right in pairwise(places)) > 11
    assert any(bin_name(PEAK) in link for link in links)
    assert len(ticks(plot, "x")) >= 4
    expect(page.locator("#mosaic img[src]")).to_have_count(9)
    page.click("#sent summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_confirmed_peak_opens_its_images_and_back_keeps_the_view(season):
    page = season()
    page.select_option("#days", label="Last month")
    page.select_option("#taxon", "needle")
    month = "2024-05-01 00:00 to 2024-05-22 09:40 UTC."
    expect(page.locator("#plots h3").first).to_contain_text("needle")
    plot_of(page, "chain").locator(f"a[href*={bin_name(PEAK)}]").click()
    expect(page.locator(".tile")).to_have_count(29)
    assert sorted(tile_ids(page)) == images(PEAK, range(1, 30))
    page.go_back()
    expect(page.locator("#span")).to_have_text(month)
    expect(page.locator("#days")).to_have_value("31")
    expect(page.locator("#plots h3").first).to_contain_text("needle")


def test_there_is_no_all_clear_unless_the_samples_give_one(run, browser, tmp_path):
    station = Station(run, tmp_path)
    station.messages({0: CLEAR})
    (tmp_path / "taxa.csv").write_text("label,alert_per_ml\nchain,2\n")
    station.messages()
    with tabs(browser, station.out) as (tab, server):
        page = tab()

        def says(headline, health):
            page.reload()
            expect(page.locator("#state")).to_have_text(re.compile(headline))
            expect(page.locator("#instrument")).to_have_text(re.compile(health))

        says("^No alert is on", ": yesThe instrument seems well")
        with record.opened(station.out) as db:
            looked = record.fact(db, "looked")
            record.set_fact(db, "looked", looked | {"time": looked["time"] - 1800})
        says("watch does not seem to be running", ": not known now")
        station.messages({1: BLOOM})
        says("possibly above for 'chain'", ": yes")
        # These images came after the server started.
        expect(page.locator("#mosaic-of")).to_contain_text(bin_name(1))
        expect(page.locator("#mosaic img[src]")).to_have_count(9)
        station.messages({2: CLOGGED, 3: {}})
        says("^The newest sample at IFCB999 cannot tell", ": no.*It holds no images")
        expect(page.locator("#mosaic img[src]")).to_have_count(1)
        server.kill()
        page.select_option("#days", "1")
        expect(page.locator("#state")).to_have_text("This page is out of date")


def test_a_new_taxon_is_shown_and_does_not_make_the_instrument_unwell(run, browser, tmp_path):
    station = Station(run, tmp_path)
    invaded = {number: {"needle": 20, "ciliate": 50} for number in (1, 2, 3)}
    station.messages({0: {"needle": 30, "round cell": 30}} | invaded)
    with tabs(browser, station.out) as (tab, _):
        page = tab()
        expect(page.locator("#instrument")).to_contain_text("IFCB999: perhaps")
        group = page.locator("#new-groups li").first
        expect(group.locator("img[src]")).to_have_count(10)
        group.get_by_text("Group 1").click()
        expect(page).to_have_url(re.compile("queue=new-1"))
