"""A station, one `--once` at a time."""

import json
import shlex
import shutil
import sys

import numpy as np
import polars as pl
import pytest
from review_data import audit, decide, decide_in_page
from station_data import BLOOM, CLEAR, bin_files, bin_name, mock_server, write_bin

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.synthetic import write_sample
from taxasieve.reviewing.session import Session
from taxasieve.station import arrivals, record, table
from taxasieve.station.alerts.standing import Hysteresis
from taxasieve.store.review.reviewed import open_reviewed


@pytest.mark.parametrize(
    ("rule", "states", "wanted"),
    [
        (Hysteresis(1, 3), "1212112111213", [(1, 9), (10, None)]),
        (Hysteresis(1, 3), "30220", [(0, 1), (2, 4)]),
        (Hysteresis(3, 2), "221222121122", [(3, 9)]),
    ],
)
def test_a_hovering_value_is_one_episode(rule, states, wanted):
    states = np.array(list(map(int, states)))
    assert rule.episodes(np.arange(len(states)), states >= 2, states == 0) == wanted


def test_alerts_start_and_end_once_and_the_table_is_that_of_count(station):
    assert station() == station({0: CLEAR, 1: CLEAR}) == []
    before = station.counts.stat().st_ino
    assert station({2: BLOOM}) == [("start", bin_name(2))]
    assert station() == station({3: BLOOM}) == []
    assert [event for event, _ in station(dict.fromkeys((6, 7, 8), CLEAR))] == ["end"]
    assert station.counts.stat().st_ino == before
    assert station.is_as_counted()
    assert station({4: BLOOM}) == []
    assert [event for event, _ in station({-9: BLOOM, -8: CLEAR})] == ["start", "end"]
    assert station.is_as_counted()
    assert "Alert 1: chain is" in (station.out / "station" / "watch.log").read_text()
    assert taxasieve.predict(station.model, station.bins, station.out)["classified"] == 0
    assert station() == []


def test_a_lower_level_does_not_dig_up_old_blooms(station):
    (high := station.folder / "high.csv").write_text("label,alert_per_ml\nchain,99\n")
    bins = {0: BLOOM, **dict.fromkeys((1, 2, 3), CLEAR), 1000: BLOOM}
    assert station(bins, taxa=high) == []
    assert station() == [("start", bin_name(1000))]


def test_a_review_withdraws_an_alert_and_its_index_grows(station):
    station({0: CLEAR})
    Session(open_reviewed(station.out)).index.close()
    index = station.out / "review" / "index.sqlite"
    before = index.stat().st_ino
    assert station({1: BLOOM}) == [("start", bin_name(1))]
    session = Session(open_reviewed(station.out))
    ids = [item["id"] for item in session.page("all", "chain", bin_name(1), 0)["items"]]
    decide_in_page(session.results, ids, "detritus")
    session.index.close()
    assert (index.stat().st_ino, len(ids), len(session.samples)) == (before, 7, 2)
    assert station() == [("end", bin_name(1))]
    assert station.is_as_counted()
    results = open_reviewed(station.out)
    decide(results, {ids[0]: "Épithemia"})
    truth = dict.fromkeys(results.scan().collect()["id"], "detritus")
    audit(results, truth, "May", [bin_name(0)], 9)
    station({2: CLEAR})
    assert station.is_as_counted()


def test_unfinished_files_wait_and_archived_ones_keep_their_results(station, monkeypatch):
    station({0: CLEAR})
    for name, data in bin_files(1, BLOOM).items():
        assert station() == []
        assert station.samples() == [bin_name(0)]
        (station.bins / name).write_bytes(data)
    assert station() == [("start", bin_name(1))]
    monkeypatch.setattr(arrivals, "PATIENCE", 0)
    write_bin(station.bins, 2, CLEAR)
    for number in (1, 2):
        (station.bins / f"{bin_name(number)}.roi").unlink()
    station()
    unreadable = pl.read_csv(station.counts).filter(label="chain")["unreadable"]
    assert unreadable.to_list() == [0, 0, 9]


def test_a_share_that_vanishes_costs_nothing_and_silence_is_told(station, monkeypatch):
    station({0: CLEAR})
    write_bin(station.bins, 1, BLOOM)
    away, classifier = station.folder / "away", arrivals.classifier

    def vanishing(*setup):
        station.bins.rename(away)
        return classifier(*setup)

    with monkeypatch.context() as patch:
        patch.setattr(arrivals, "classifier", vanishing)
        assert station() == []
    with pytest.raises(TaxasieveError, match="does not exist"):
        station(silence=1e-9)
    away.rename(station.bins)
    assert station(silence=1) == [("start", bin_name(1)), ("end", bin_name(1))]
    with record.opened(station.out, write=False) as db:
        kinds = record.column(db, "SELECT value ->> 'kind' FROM alerts")
    assert kinds == ["silence", "level", "silence"]
    assert station.is_as_counted()


def test_a_torn_table_is_mended_and_an_edited_one_is_kept(station, monkeypatch):
    station.counts.write_text("mine")
    with pytest.raises(TaxasieveError, match="--overwrite"):
        station()
    station({0: CLEAR}, overwrite=True)
    (kept,) = station.counts.parent.glob("*.edited-*")
    assert kept.read_text() == "mine"
    kept.unlink()

    def killed(path, size, more):
        path.write_bytes(path.read_bytes() + more[:50])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(table, "_append", killed)
        station({1: BLOOM})
    assert station() == [("start", bin_name(1))]
    assert station.is_as_counted()
    station.counts.write_text("my notes")
    station({2: BLOOM})
    assert [path.read_text() for path in station.folder.glob("counts.edited-*")] == ["my notes"]
    assert station.is_as_counted()


def test_each_channel_gets_each_alert_once_with_its_text_as_text(station):
    site, got, up = '$(touch x) <b>"Pier"; `y`', [], []
    pl.DataFrame({"sample": ["*"], "site": [site]}).write_csv(station.folder / "sites.csv")
    script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
    command = shlex.join([sys.executable, "-c", script, str(piped := station.folder / "piped")])

    def answer(path, body):
        got.extend([body] * len(up))
        return 200 if up else 503, None

    with mock_server(answer) as host:
        options = {
            "notify": f"json://{host}",
            "command": command,
            "samples": station.folder / "sites.csv",
        }
        with pytest.raises(TaxasieveError, match="have not reached --notify address number 1"):
            station({0: BLOOM}, **options)
        up.append(True)
        assert station(**options) == station(**options) == []
    (sent,), alert = got, json.loads(piped.read_text())
    row = pl.read_csv(station.counts).filter(label="chain").row(0, named=True)
    limits = [row[name] for name in ("per_ml", "per_ml_low", "per_ml_high")]
    assert [alert[name] for name in ("value", "low", "high")] == pytest.approx(limits)
    assert (alert["site"], alert["time"]) == (site, "2024-05-01T00:00:00Z")
    assert alert["link"].endswith(f"/#queue=all&taxon=chain&sample={bin_name(0)}")
    assert (sent["title"], sent["message"].splitlines()) == (
        alert["title"],
        alert["body"].splitlines(),
    )
    assert sent["title"].endswith(f"above its level at {site}")


def test_a_new_model_continues_the_series_and_models_stand_side_by_side(station, old, cli):
    station({0: CLEAR, 1: BLOOM})
    first, station.out, station.model = station.out, station.folder / "new", old / "classifier"
    (station.folder / "other.csv").write_text("label,alert_per_ml\nneedle,99\n")
    # The other table holds for the earlier model's samples too.
    assert station({2: BLOOM}, after=first, taxa=station.folder / "other.csv") == [
        ("end", bin_name(1))
    ]
    models = pl.read_csv(station.counts).unique("sample", maintain_order=True)["model"]
    assert [name.split("-")[0] for name in models] == ["run", "run", "classifier"]

    assert taxasieve.predict(station.model, station.bins, station.out)["samples"] == 1
    taxasieve.predict(station.model, station.bins, whole := station.folder / "whole")
    both = taxasieve.count([first, whole], station.folder / "both.csv", models="all")
    assert both.filter(label="detritus")["sample"].to_list() == [
        bin_name(n) for n in (0, 0, 1, 1, 2)
    ]
    shutil.rmtree(station.out)
    options = "--taxa", station.folder / "taxa.csv", "--fail-on-alert"
    done = cli("count", first, "-o", station.folder / "c.csv", *options, ok=False)
    assert (done.returncode, bin_name(1) in done.stdout) == (3, True)


def test_corrected_tables_and_reviews_reach_the_samples_of_an_earlier_model(station, caplog):
    def first_bin():
        return pl.read_csv(station.counts).filter(sample=bin_name(0), label="chain")

    station({0: BLOOM})
    first, station.out = station.out, station.folder / "new"
    station({1: CLEAR}, after=first)
    (volumes := station.folder / "samples.csv").write_text(f"sample,volume_ml\n{bin_name(0)},50\n")
    station(samples=volumes)
    assert first_bin()["volume_ml"].item() == 50
    ids = [f"{bin_name(0)}_{roi:05}" for roi in range(1, 10)]
    decide_in_page(open_reviewed(first), ids, "detritus")
    station(samples=volumes)
    assert first_bin()["estimate"].item() == 0

    moved = first.rename(station.folder / "moved")
    volumes.write_text(f"sample,volume_ml\n{bin_name(0)},20\n")
    station(samples=volumes)
    assert "give its new place with --after" in caplog.text
    assert station.samples() == [bin_name(0), bin_name(1)]
    station(samples=volumes, after=moved)
    assert first_bin()["volume_ml"].item() == 20


def test_folders_count_once_when_they_are_renamed_or_grow_under_a_new_model(station):
    def sizes():
        return dict(pl.read_csv(station.counts).group_by("sample").agg(pl.sum("count")).rows())

    for seed, name in enumerate("ab"):
        write_sample(station.bins / name, {"needle": 5}, seed)
    station()
    (station.bins / "a").rename(station.bins / "c")
    min((station.bins / "b").iterdir()).unlink()
    station()
    assert sizes() == {"b": 5, "c": 5} and station.is_as_counted()

    first, station.out = station.out, station.folder / "new"
    (station.bins / "b").rename(station.bins / "d")
    write_sample(station.folder / "more", {"needle": 1}, 9)
    min((station.folder / "more").iterdir()).rename(station.bins / "c" / "late.png")
    station(after=first)
    assert sizes() == {"b": 5, "c": 5, "c (continued)": 1}
    for path in [*(station.bins / "d").iterdir(), *sorted((station.bins / "c").iterdir())[:3]]:
        path.unlink()
    (station.bins / "b").mkdir()
    write_sample(station.bins / "e", {"needle": 2}, 10)
    station()
    assert sizes() == {"b": 5, "c": 5, "c (continued)": 1, "e": 2}
    assert taxasieve.predict(station.model, station.bins, station.out)["images"] == 1 + 2
    station()
    assert sizes() == {"b": 5, "c": 5, "c (continued)": 1, "e": 2}


def test_an_empty_folder_is_a_zero_once_the_table_lists_it(station):
    write_sample(station.bins / "a", {"needle": 5}, 0)
    station()
    (station.bins / "b").mkdir()
    station()
    assert station.samples() == ["a"]
    (volumes := station.folder / "samples.csv").write_text("sample,volume_ml\na,5\nb,5\n")
    station(samples=volumes)
    assert pl.read_csv(station.counts).filter(sample="b")["per_ml"].max() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notify": "nonsense://secret"}, "number 1 is not one"),
        ({"command": "no-such-program x"}, "no program 'no-such-program'"),
        ({"counts": "counts.xlsx"}, "is a CSV file"),
        ({"every": 0}, "--every"),
    ],
)
def test_a_wrong_setting_stops_it_at_the_start(station, options, message):
    with pytest.raises(TaxasieveError, match=message):
        station(**options)
    assert not station.out.exists()
