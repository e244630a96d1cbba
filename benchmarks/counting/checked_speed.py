"""How much longer `count` takes once 200 random checks are in.

    python -m benchmarks.counting.checked_speed

It counts zoolake's later days as they are, and with each image repeated 60 times in samples of a
week, which is about the size of an IFCB's. The figures are medians of three turns.
"""

import shutil
from statistics import median

import polars as pl

from benchmarks import harness
from benchmarks.counting.season_counts import audited
from benchmarks.open_world.splits import REPORTED
from taxasieve.formats.naming import samples_of
from taxasieve.store.items import Dataset
from taxasieve.store.record import write_part
from taxasieve.store.results import open_results

FOLDER, COPIES, CHECKS, TURNS = harness.WORK / "checked-speed", 60, 200, 3


def enlarged(out, truth):
    results, copies = open_results(out), pl.DataFrame({"copy": range(COPIES)})
    named = pl.format("{}/{}", "copy", "id").alias("id")
    rows = results.scan().collect().join(copies, how="cross")
    rows = rows.with_columns(named, sample=pl.col("time").dt.strftime("%G-%V")).drop("copy")
    folder, parts = shutil.copytree(out, FOLDER / "large", dirs_exist_ok=True), []
    for (name,), own in rows.group_by("sample"):
        parts.append(f"{name}.parquet")
        write_part(folder / "parts" / parts[-1], own, Dataset(own, samples_of(own)))
    results.manifest.model_copy(update={"parts": sorted(parts)}).save(folder)
    return folder, truth.join(copies, how="cross").with_columns(named)


def times_as_long(out, truth):
    def seconds(results):
        return harness.measure("count", results, "-o", FOLDER / "counts.csv", "--overwrite").seconds

    def judge(checked, _):
        return median(seconds(checked) / seconds(out) for _ in range(TURNS))

    return {"images": truth.height, "times_as_long": audited(judge, out, truth, CHECKS, 0)}


if __name__ == "__main__":
    small = REPORTED[0].folder / "out", REPORTED[0].predicted()
    cases = {"small": small, "large": enlarged(*small)}
    harness.publish("checked-speed", {name: times_as_long(*case) for name, case in cases.items()})
