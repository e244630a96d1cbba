"""Whatever happens to a station in whatever order, its readers end up knowing what stands."""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import polars as pl
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from review_data import decide
from station_data import BLOOM, CLEAR, CLOGGED, EMPTY, Station, bin_name, write_bin

from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import open_reviewed

# For a longer search: STATION_HISTORIES=300 pytest tests/station/test_alerts_property.py
HISTORIES = int(os.environ.get("STATION_HISTORIES", 12))
KINDS = {
    "bloom": BLOOM,
    "clear": CLEAR,
    "near the level": {"detritus": 5, "chain": 4},
    "clogged": CLOGGED,
    "one chain in a clog": {"chain": 1, "ml": 0.08},
    "empty": EMPTY,
    "no volume": BLOOM | {"ml": 40},  # Its run time fits no syringe.
}
CANNOT_TELL = set(list(KINDS)[3:])
A_KIND = st.sampled_from(["bloom", "bloom", "clear", *KINDS])
# The numbers of the first bins of a clock that was reset to 2000, and of one set to 2081.
RESET, AHEAD = -640_000, 1_500_000
SITES = {
    "none": None,
    "one": lambda number: "Pier",
    "two": lambda number: f"Pier {number % 4 // 2}",
}


def is_on(readings):
    """The manual's rule. A reading is "above", "below", "between" or None."""
    on, quiet = False, 0
    for reading in filter(None, readings):
        quiet = 0 if reading == "above" else quiet + 1
        on = reading == "above" or (on and reading != "below" and quiet < 3)
    return on


class History(RuleBasedStateMachine):
    def __init__(self, model, scratch):
        super().__init__()
        self.station = Station(model, Path(tempfile.mkdtemp(dir=scratch)))
        # From each bin's number to its kind, in the order in which they came or last changed.
        self.bins, self.written = {}, count(1_700_000_000)
        self.next = {"now": count(0, 2), "reset": count(RESET), "ahead": count(AHEAD)}
        self.level, self.sites, self.name = 1, "none", "chain"
        self.messages, self.recounted = [], False

    def write(self, number, kind):
        write_bin(self.station.bins, number, KINDS[kind])
        self.bins.pop(number, None)
        self.bins[number], moment = kind, next(self.written)
        for path in self.station.bins.glob(f"{bin_name(number)}.*"):
            os.utime(path, (moment, moment))

    @initialize(kind=A_KIND)
    def begin(self, kind):
        for each in ("clear", "clear", "clear", kind):
            self.write(next(self.next["now"]), each)
        self.look()

    @rule(
        clock=st.sampled_from(["now", "now", "now", "reset", "ahead"]),
        kinds=st.lists(A_KIND, min_size=1, max_size=3),
        look=st.booleans(),
    )
    def bins_come(self, clock, kinds, look):
        # Where each site has a series of its own, a few bins cannot show which clock is right.
        clock = "now" if clock == "reset" and self.sites == "two" else clock
        for kind in kinds:
            self.write(next(self.next[clock]), kind)
        self.look(look)

    @rule(data=st.data(), kind=A_KIND, look=st.booleans())
    def a_bin_comes_late(self, data, kind, look):
        newest = max(number for number in self.bins if number < AHEAD)
        if gaps := [number for number in range(-3, newest, 2) if number not in self.bins]:
            self.write(data.draw(st.sampled_from(gaps[::-1])), kind)
            self.look(look)

    @rule(data=st.data(), kind=A_KIND, look=st.booleans())
    def a_bin_changes(self, data, kind, look):
        self.write(data.draw(st.sampled_from([n for n in reversed(self.bins) if n])), kind)
        self.recounted = True
        self.look(look)

    @rule(data=st.data(), label=st.sampled_from(["detritus", "detritus", None]), look=st.booleans())
    def a_bin_is_corrected(self, data, label, look):
        results = open_reviewed(self.station.out)
        rows = results.scan().filter(prediction="chain").select("sample", "id").collect()
        if samples := sorted(set(rows["sample"]), reverse=True):
            ids = rows.filter(sample=data.draw(st.sampled_from(samples)))["id"]
            decide(results, dict.fromkeys(ids, label or self.name))
            self.recounted = True
            self.look(look)

    @rule(name=st.sampled_from(["chain", "Chaetoceros", "Skeletonema"]), look=st.booleans())
    def the_class_is_renamed(self, name, look):
        if name != self.name:
            change_class(Decisions(self.station.out), self.name, name, "Ann")
            self.name = name
            self.look(look)

    @rule(level=st.sampled_from([1, None, 0.5, 99]), look=st.booleans())
    def the_level_changes(self, level, look):
        self.level, self.recounted = level, self.recounted or level is not None
        self.look(look)

    @precondition(lambda self: min(self.bins) > RESET + 1000)
    @rule(look=st.booleans())
    def the_bins_get_two_sites(self, look):
        self.sites, self.recounted = "two", True
        self.look(look)

    @rule(sites=st.sampled_from(["one", "none"]), look=st.booleans())
    def the_site_changes(self, sites, look):
        self.recounted |= self.sites == "two"
        self.sites = sites
        self.look(look)

    def site_of(self, number):
        return SITES[self.sites](number) if SITES[self.sites] else "IFCB999"

    def options(self):
        folder = self.station.folder
        (folder / "taxa.csv").write_text(f"label,alert_per_ml\nchain,{self.level or ''}\n")
        if self.sites == "none":
            return {}
        rows = "".join(f"{bin_name(n)},{self.site_of(n)}\n" for n in range(-3, 400))
        rows += "".join(f"{bin_name(n)},{self.site_of(n)}\n" for n in range(AHEAD, AHEAD + 99))
        (folder / "sites.csv").write_text(f"sample,site\n{rows}*,Pier\n")
        return {"samples": folder / "sites.csv"}

    def in_order(self):
        """A misdated bin follows the latest of its site that had come before it."""
        places, latest = {}, {}
        for turn, number in enumerate(self.bins):
            site = self.site_of(number)
            if RESET + 1000 < number < AHEAD:
                places[number], latest[site] = (number, 0), max(number, latest.get(site, number))
            else:
                places[number] = latest.get(site, RESET), 1 + turn
        return sorted(places, key=places.get)

    def plain_model(self):
        """What stands, as (kind, site), and the samples that are above."""
        table = pl.read_csv(self.station.counts, infer_schema=False).filter(label=self.name)
        states = dict(table["sample", "alert"].rows()) if self.level else {}
        readings, believed = {}, {}
        for number in self.in_order():
            kind, state = self.bins[number], states.get(bin_name(number))
            misdated = not RESET + 1000 < number < AHEAD
            if self.level and self.level < 99:
                assert (state == "unknown") == (kind in CANNOT_TELL)
            level = {"certainly above": "above", "probably above": "above", "unknown": None}
            level |= {"possibly above": "between", "below": "between" if misdated else "below"}
            troubled = kind in CANNOT_TELL and (self.level or kind != "no volume")
            reading, site = level.get(state), self.site_of(number)
            # A bin of a clock that was reset ends no alert that the other bins hold.
            others = believed.setdefault(site, [])
            if number > RESET + 1000:
                others.append(reading)
            elif reading != "above" and is_on(others):
                reading = None
            for subject, own in (
                ("level", reading),
                ("instrument", "above" if troubled else "between"),
                ("clock", "above" if misdated else "between"),
            ):
                readings.setdefault((subject, site), []).append(own)
        above = {name for name, state in states.items() if state.startswith(("cert", "prob"))}
        return {key for key, own in readings.items() if is_on(own)}, above

    def look(self, wanted=True):
        """Each look is a restart."""
        if not wanted:
            return
        new = self.station.messages(**self.options())
        if not self.recounted:
            assert not [m for m in new if m["kind"] == "level" and "Withdrawn" in m["title"]]
        self.messages += [each for each in new if each["kind"] != "drift"]
        self.recounted = False
        standing, above = self.plain_model()
        assert {key[:2] for key in standing_of(self.station)} == standing

        site = {bin_name(number): self.site_of(number) for number in self.bins}
        followed = {number for each in self.messages for number in each["follows"]}
        believed = [m for m in self.messages if m["event"] == "start" and m["id"] not in followed]
        assert {(each["kind"], site[each["sample"]]) for each in believed} == standing
        for kind, name in standing:
            own = [m for m in believed if (m["kind"], site[m["sample"]]) == (kind, name)]
            assert kind != "level" or above.intersection(each["sample"] for each in own)
        last = {(each["kind"], each["site"]): each for each in new}
        for key, message in last.items():
            if key[0] != "drift" and key[1] in site.values():
                assert (message["event"] == "start") == (key in standing)

    def teardown(self):
        if self.bins:
            self.look()
            assert self.station.messages(**self.options()) == []
            (folder := self.station.folder / "fresh").mkdir()
            fresh = Station(self.station.model, folder)
            fresh.bins = self.station.bins
            # Its output is begun before any bin is there, so that it can be given the decisions.
            away = fresh.bins.rename(folder / "away")
            fresh.bins.mkdir()
            fresh.messages()
            fresh.bins.rmdir()
            away.rename(fresh.bins)
            if (review := Decisions(self.station.out).path.parent).exists():
                shutil.copytree(review, fresh.out / review.name)
            fresh.messages(**self.options(), taxa=self.station.folder / "taxa.csv")
            assert standing_of(fresh) == standing_of(self.station)
            assert fresh.counts.read_text() == self.station.counts.read_text()
        shutil.rmtree(self.station.folder)


def standing_of(station):
    facts = ("kind", "site", "taxon", "sample", "since", "body")
    found = station.status()["standing"]
    return {tuple(each[name] for name in facts) for each in found if each["kind"] != "drift"}


def test_the_alerts_that_stand_are_those_of_a_fresh_run_and_readers_know_them(run, tmp_path):
    limits = settings(
        max_examples=HISTORIES,
        stateful_step_count=14,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(lambda: History(run, tmp_path), settings=limits)
