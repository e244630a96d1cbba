"""What readers are told, case by case."""

import time

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from review_data import decide
from station_data import (
    BLOOM,
    CLEAR,
    CLOGGED,
    EMPTY,
    bin_files,
    bin_name,
    files_of_bin,
    mock_server,
)

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.reviewing.station_calls import StationCalls
from taxasieve.station import record, watcher
from taxasieve.station.alerts.standing import Hysteresis
from taxasieve.station.clock import in_order
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import open_reviewed

DAY, YEAR = 86_400, 26_280  # A year's bins.


def told(station, bins=None, **options):
    found = station.messages(bins, **options)
    return [
        (each["kind"], each["event"], each["sample"]) for each in found if each["kind"] != "drift"
    ]


def correct(station, number):
    results = open_reviewed(station.out)
    ids = results.scan().filter(sample=bin_name(number)).collect()["id"]
    decide(results, dict.fromkeys(ids, "detritus"))


@given(st.lists(st.sampled_from("AAbbc?"), max_size=30), st.integers(1, 3), st.integers(1, 4))
def test_episodes_are_those_of_reading_one_sample_after_another(readings, starting, ending):
    wanted, run = [], []
    for row, reading in enumerate(readings):
        if reading == "?":
            continue
        on = bool(wanted) and wanted[-1][1] is None
        run = [*run, row] if (reading == "A") != on else []
        if not on and len(run) == starting:
            wanted, run = [*wanted, (run[0], None)], []
        elif on and (len(run) == ending or reading == "c"):
            wanted[-1], run = (wanted[-1][0], row), []
    marks = np.array(readings, str)
    rows = np.flatnonzero(marks != "?")
    assert Hysteresis(starting, ending).episodes(rows, marks == "A", marks == "c") == wanted


@pytest.mark.parametrize(
    ("days", "order", "misdated"),
    [
        ([0, 1, 3, 2], "abdc", ""),  # A late one.
        ([0, 1, 2, 9000, 3], "abcde", "d"),  # After today.
        ([0, 1, 2, 700, 3], "abcde", "d"),  # Before today, but later samples go on from earlier.
        ([0, 1, 2, -8000, -7999, 3], "abcdef", "de"),  # A reset.
        ([0, 1, 2, 400, 401, 402], "abcdef", ""),  # A year's pause.
        ([900, 901, 902, 0, 2, 4], "defabc", ""),  # Days of an earlier year, at once.
        ([900, 901, 902, 0], "abcd", "d"),
        ([730, 0, 365], "bca", ""),  # Yearly samples, copied in any order.
        ([0, None, 1], "abc", ""),
    ],
)
def test_samples_are_put_in_order_by_the_times_that_can_be_believed(days, order, misdated):
    assert ordered(days, [1000] * len(days), DAY) == (order, misdated)


@pytest.mark.parametrize(
    ("hours", "order", "misdated"),
    [
        ([0, 1, 22, 3, 4, 5], "abcdef", "c"),  # 20 hours ahead.
        ([-4, -3, 10, -1, 0, 1], "abcdef", "c"),  # 8 hours ahead, where files take 4 to come.
        ([0, 9, 10, 11, 4, 5], "abcdef", ""),  # None can be later than it came.
        ([10, 11, 12, 13, 14, 15], "abcdef", ""),  # Local time.
        ([0, 1, 2, -45, -44, -43], "abcdef", "def"),  # Set two days back.
        ([0, 1, 2, -45, -44, 5], "deabcf", ""),  # Two late ones.
    ],
)
def test_a_clock_that_is_hours_off_is_told_by_when_its_samples_come(hours, order, misdated):
    assert ordered(hours, range(6), 3600) == (order, misdated)


def ordered(times, arrivals, unit):
    samples = pl.DataFrame(
        {"sample": list("abcdef"[: len(times)]), "time": times, "arrived": arrivals}
    )
    found = in_order(
        samples.with_row_index("turn").with_columns(pl.col("time", "arrived") * float(unit))
    )
    assert found["moment"].is_sorted()
    return "".join(found["sample"]), "".join(found.filter("misdated")["sample"])


def test_a_correction_counts_however_many_bins_have_come_since(station):
    near = {"detritus": 5, "chain": 4}
    assert told(station, {0: BLOOM, 1: BLOOM, 2: near}) == [("level", "start", bin_name(0))]
    correct(station, 0)
    (moved,) = station.messages()
    assert (moved["event"], moved["sample"], moved["follows"]) == ("start", bin_name(1), [1])
    (standing,) = (each for each in station.status()["standing"] if each["kind"] == "level")
    row = pl.read_csv(station.counts).filter(sample=bin_name(1), label="chain").row(0, named=True)
    assert (standing["value"], standing["state"]) == (pytest.approx(row["per_ml"]), row["alert"])
    correct(station, 1)
    assert [each["title"] for each in station.messages()] == ["Withdrawn: chain at IFCB999"]


def test_a_sample_that_cannot_tell_raises_an_alert_about_the_instrument(station):
    first = station.messages({0: {"chain": 1, "ml": 0.08}})
    assert [each["kind"] for each in first] == ["instrument"]
    assert "Only 0.08 mL was analysed" in first[0]["body"]
    assert told(station, {1: BLOOM}) == [("level", "start", bin_name(1))]
    assert told(station, {n: CLOGGED if n % 2 else EMPTY for n in range(2, 11)}) == []
    found = station.status()
    assert [each["kind"] for each in found["standing"]] == ["level", "instrument"]
    assert "The newest sample cannot tell" in found["standing"][0]["body"]
    assert found["instrument"]["IFCB999"]["well"] is False
    assert told(station, dict.fromkeys((11, 12, 13), CLEAR)) == [
        ("level", "end", bin_name(11)),
        ("instrument", "end", bin_name(13)),
    ]
    (unmeasured,) = station.messages({14: BLOOM | {"ml": 40}})
    assert "no volume" in unmeasured["body"]
    (volumes := station.folder / "samples.csv").write_text(f"sample,volume_ml\n{bin_name(14)},5\n")
    assert told(station, samples=volumes) == [
        ("instrument", "end", bin_name(14)),
        ("level", "start", bin_name(14)),
    ]


def test_samples_become_scant_when_larger_ones_show_what_is_usual(station):
    station({0: {"detritus": 2, "ml": 0.6}})
    assert pl.read_csv(station.counts).filter(label="chain")["alert"][0] == "possibly above"
    assert told(station, {1: CLEAR}) == [("instrument", "start", bin_name(0))]
    assert station.is_as_counted()


@pytest.mark.parametrize("wrong", [60 * YEAR, -24 * YEAR, -YEAR // 6])
def test_a_wrong_clock_neither_swallows_nor_ends_alerts(station, wrong):
    station(dict.fromkeys(range(3), CLEAR))
    assert told(station, {wrong: CLEAR}) == [("clock", "start", bin_name(wrong))]
    assert told(station, {3: BLOOM}) == [("level", "start", bin_name(3))]
    assert told(station, {wrong + 1: CLEAR}) == told(station, {-5: BLOOM, -4: CLEAR}) == []
    assert told(station, {4: CLEAR}) == [("level", "end", bin_name(4))]
    assert told(station, {wrong + 2: BLOOM}) == [("level", "start", bin_name(wrong + 2))]
    later = {wrong + number: CLEAR for number in (3, 4, 5)}
    assert told(station, later) == [("level", "end", bin_name(wrong + 5))]


def test_bins_of_another_year_do_not_end_the_alert_of_today(station):
    station({0: CLEAR, 1: CLEAR, 2: BLOOM})
    old = {number - 2 * YEAR: CLEAR for number in range(4)}
    assert told(station, old) == [("clock", "start", bin_name(-2 * YEAR))]


def test_a_clog_is_told_where_the_level_is_too_high_for_it_to_matter(station):
    (station.folder / "taxa.csv").write_text("label,alert_per_ml\nchain,99\n")
    assert told(station, {0: CLEAR, 1: {"detritus": 30, "ml": 0.4}}) == []
    assert told(station, {2: CLOGGED}) == [("instrument", "start", bin_name(2))]


def test_a_nearly_blind_instrument_ends_no_alert(station):
    station({0: {"detritus": 110}, 1: {"detritus": 100, "chain": 20}})
    blind = {number: {"detritus": 1} for number in (2, 3, 4)}
    assert told(station, blind) == [("instrument", "start", bin_name(2))]


def test_a_bin_that_stays_unfinished_is_named_on_the_page(station, monkeypatch):
    station({0: CLEAR})
    (station.bins / f"{bin_name(1)}.roi").write_bytes(bin_files(1, BLOOM)[f"{bin_name(1)}.roi"])
    station()
    assert StationCalls(station.out).station()["headline"]["tone"] == "clear"
    later = time.time() + 400
    monkeypatch.setattr(time, "time", lambda: later)
    station()
    assert bin_name(1) in StationCalls(station.out).station()["headline"]["text"]


def test_an_alert_goes_on_under_a_new_model_that_has_the_former_name(station):
    station({0: BLOOM})
    change_class(Decisions(station.out), "chain", "Chaetoceros", "Ann")
    station()
    first, station.out = station.out, station.folder / "new"
    assert told(station, {1: CLOGGED}, after=first) == [("instrument", "start", bin_name(1))]


def test_a_day_that_has_just_begun_is_not_scant(station):
    station({**dict.fromkeys(range(60, 72), CLEAR), 72: {"detritus": 5, "chain": 4}})
    days = taxasieve.count(
        station.out, station.folder / "d.csv", by="day", taxa=station.folder / "taxa.csv"
    )
    assert days.filter(label="chain")["alert"].to_list() == ["below", "possibly above"]


def test_a_new_site_or_name_changes_no_alert_and_a_level_that_goes_is_no_all_clear(station):
    station({0: BLOOM})
    (sites := station.folder / "sites.csv").write_text("sample,site\n*,Pier\n")
    change_class(Decisions(station.out), "chain", "Chaetoceros", "Ann")
    assert station.messages(samples=sites) == []
    (end,) = station.messages({1: CLEAR}, samples=sites)
    assert (end["title"], end["follows"]) == ("The alert for Chaetoceros has ended at Pier", [1])
    station({2: BLOOM}, samples=sites)
    (station.folder / "taxa.csv").write_text("label,alert_per_ml\nneedle,99\n")
    (gone,) = (each for each in station.messages(samples=sites) if each["kind"] == "level")
    assert gone["title"] == "Chaetoceros is no longer watched at Pier"


def test_drift_is_told_when_it_lasts_and_when_it_is_over(station, shapes):
    from PIL import Image

    usual = [np.asarray(Image.open(path)) for path in sorted(shapes.glob("*/*"))[::3]]
    rng = np.random.default_rng(0)
    fouled = [(image * rng.random(image.shape)).astype(np.uint8) for image in usual]

    def drift(numbers, images):
        for number in numbers:
            for name, data in files_of_bin(number, images).items():
                (station.bins / name).write_bytes(data)
        return [(m["event"], m["sample"]) for m in station.messages() if m["kind"] == "drift"]

    assert drift([0], usual) == drift([1, 2], fouled) == []
    assert drift([3], fouled) == [("start", bin_name(1))]
    health = station.status()["instrument"]["IFCB999"]
    assert "The images have drifted" in health["sentences"][0] and health["well"] is None
    assert drift(range(4, 9), usual) == []
    assert drift([9], usual) == [("end", bin_name(9))]
    assert station.status()["instrument"]["IFCB999"]["well"]


def test_errors_that_last_are_told_once_and_so_is_their_end(station, monkeypatch):
    station({0: CLEAR})
    station.bins.rename(away := station.folder / "away")
    got, now = [], time.time()
    with mock_server(lambda path, body: (200, got.append(body["title"]))) as host:
        for minutes, heard in ((0, 0), (29, 0), (31, 1), (50, 1)):
            monkeypatch.setattr(time, "time", lambda minutes=minutes: now + 60 * minutes)
            with pytest.raises(TaxasieveError, match="does not exist"):
                station(notify=f"json://{host}")
            assert len(got) == heard
        away.rename(station.bins)
        station(notify=f"json://{host}")
    assert got == ["taxasieve watch has a fault", "taxasieve watch works again"]


def test_a_record_that_cannot_be_written_is_told_without_it(station, monkeypatch):
    station({0: CLEAR})
    path, got, looks = record.path_of(station.out), [], iter(range(9))
    whole, look = path.read_bytes(), watcher.Watcher.round

    def damaged_for_a_while(self):
        if (number := next(looks)) == 4:
            raise KeyboardInterrupt
        path.write_bytes(b"not a database" * 99 if number < 3 else whole)
        return look(self)

    monkeypatch.setattr(watcher.Watcher, "round", damaged_for_a_while)
    monkeypatch.setattr(watcher, "LASTING", 0)
    with mock_server(lambda path, body: (200, got.append(body["message"]))) as host:
        options = {"notify": f"json://{host}", "every": 0.01, "threads": 1}
        taxasieve.watch(station.model, station.bins, station.out, **options)
    assert len(got) == 2 and "station.sqlite" in got[0] and "works again" in got[1]
