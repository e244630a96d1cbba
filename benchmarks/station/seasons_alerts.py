"""pws-season replayed day by day through `watch`: true, missed and false alerts.

    python -m benchmarks.station.seasons_alerts

The model learns from the spring. Each later day is a sample of 1 mL. For each taxon with 20 images
or more in those days, a day is truly above if its count by the published labels exceeds the level.
Each level is tried for all taxa at once. An alert is true if its taxon is truly above on some day
between its start and its end. A stretch of days above is missed if no alert is on during it.
"""

import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness
from taxasieve.station import record
from taxasieve.station.alerts.standing import TRIGGERS, Hysteresis, Policy, subjects_of
from taxasieve.station.series import every_series

FOLDER, SUMMER = harness.WORK / "alerts", datetime(2016, 6, 12, tzinfo=UTC)
LEVELS, FEWEST = (2.5, 5.5, 10.5), 20


def season():
    return taxasieve.read(harness.labels("pws-season")).with_columns(
        day=pl.col("time").dt.date().cast(pl.String)
    )


def spring_model():
    if not ((run := FOLDER / "spring") / "metrics.json").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        spring = season().filter(pl.col("time") < SUMMER).select("label", "time", image="path")
        spring.write_csv(FOLDER / "spring.csv")
        taxasieve.train(FOLDER / "spring.csv", run)
    return run


def spans(episodes, days):
    return [set(days[first:end]) for first, end in episodes]


def by_counts(counts, level, days):
    """An alert that is on whenever the day's count is above the level."""
    above = np.array([counts.get(day, 0) > level for day in days])
    return spans(Hysteresis(1, 1).episodes(np.arange(len(days)), above, ~above), days)


def scored(alerts, truths):
    above, alerted = set().union(*truths), set().union(*alerts)
    true = sum(bool(each & above) for each in alerts)
    return {
        "true": true,
        "false": len(alerts) - true,
        "missed": sum(not each & alerted for each in truths),
        "stretches": len(truths),
        "days_on_for_nothing": len(alerted - above),
    }


def main():
    model, later = spring_model(), season().filter(pl.col("time") >= SUMMER)
    days, known = sorted(set(later["day"])), taxasieve.Model.load(model).classes
    taxa = [n for n, size in later["label"].value_counts().rows() if size >= FEWEST and n in known]
    shutil.rmtree(work := FOLDER / "replay", ignore_errors=True)
    (work / "in").mkdir(parents=True)
    pl.DataFrame({"sample": days, "time": days, "volume_ml": 1}).write_csv(work / "days.csv")

    def watch(level):
        pl.DataFrame({"label": sorted(taxa), "alert_per_ml": level}).write_csv(work / "taxa.csv")
        tables = {
            name: work / f"{file}.csv"
            for name, file in (("taxa", "taxa"), ("samples", "days"), ("counts", "counts"))
        }
        return taxasieve.watch(model, work / "in", work / "out", once=True, settle=0, **tables)

    sent = []
    for (day,), own in later.sort("day").group_by("day", maintain_order=True):
        (work / "in" / day).mkdir()
        for path in own["path"]:
            shutil.copy(path, work / "in" / day)
        sent += watch(LEVELS[0])
    rows, figures = [], {"days": len(days), "taxa": len(taxa)}
    for level in LEVELS:
        # The other levels and triggers are judged on the same stored samples, by the same rule.
        watch(level)
        counts = pl.read_csv(work / "counts.csv")
        with record.opened(work / "out", write=False) as db:
            (series,) = every_series(db).values()
        assert series.samples["sample"].to_list() == days
        ours = {
            way: {each.taxon: each.episodes for each in subjects_of(series, Policy(way), 0)}
            for way in TRIGGERS
        }
        for taxon in taxa:
            truths = by_counts(
                dict(later.filter(label=taxon)["day"].value_counts().rows()), level, days
            )
            found = {
                "raw": by_counts(
                    dict(counts.filter(label=taxon)["sample", "count"].rows()), level, days
                )
            }
            found |= {way: spans(episodes[taxon], days) for way, episodes in ours.items()}
            rows += [{"level": level, "way": n, **scored(x, truths)} for n, x in found.items()]
    table = pl.DataFrame(rows)
    replayed = table.filter(level=LEVELS[0], way="likely")["true", "false"].sum_horizontal().sum()
    assert replayed == sum((each["kind"], each["event"]) == ("level", "start") for each in sent)
    figures["ways"] = table.drop("level").group_by("way", maintain_order=True).sum().to_dicts()
    figures["drift_alerts"] = [
        (each["event"], each["sample"]) for each in sent if each["kind"] == "drift"
    ]
    harness.publish("seasons_alerts", figures)


if __name__ == "__main__":
    main()
