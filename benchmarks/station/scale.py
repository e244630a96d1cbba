"""What one more bin costs a station with 100 bins done and with a year's; and a full recount.

    python -m benchmarks.station.scale [arrivals] [recount CHECKOUT]

The bins have 20 images of pws-season and the model is its spring's. Those that are "done" are one
classified bin's results copied under other names. CHECKOUT is a copy of release 2859e92: both
releases count 2,000 copies of a sample from that release's own stored results.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.station import seasons_alerts
from taxasieve.formats.sources import list_units
from taxasieve.prediction.jobs.job import part_name
from taxasieve.store.items import ReadOptions
from taxasieve.store.record import notes_of

TESTS = Path(__file__).parents[2] / "tests"
sys.path.append(str(TESTS))
from review_server import admitted, serving  # noqa: E402
from station_data import bin_name, files_of_bin  # noqa: E402

YEAR, IMAGES, TRIES, RECOUNTED = 26_000, 20, 7, 2000


def copy_part(rows, notes, path, name, number):
    moment = int(np.datetime64("2024-05-01", "us").astype(int)) + 1_200_000_000 * number
    notes = notes | {"samples": [[name, moment, *notes["samples"][0][2:]]]}
    rows = rows.with_columns(
        id=pl.format("{}_{}", pl.lit(name), pl.int_range(1, pl.len() + 1).cast(str).str.zfill(5)),
        sample=pl.lit(name),
        time=pl.lit(moment, rows["time"].dtype),
    )
    rows.write_parquet(path, metadata={"taxasieve": json.dumps(notes)})


def list_parts(out, names):
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(manifest | {"parts": names}))


def review_seconds(out):
    start = time.perf_counter()
    with serving(out) as (address, _), admitted(address) as client:
        for name, body in (("start", {}), ("page", {"queue": "all"})):
            client.post(f"api/{name}", json=body).raise_for_status()
        return time.perf_counter() - start


def station(folder, done):
    """Yields the figures of the first run, and then the cost of each further bin."""
    model, table = seasons_alerts.spring_model(), seasons_alerts.season()
    paths = table.sample(IMAGES, seed=0)["path"]
    contents = list(files_of_bin(0, [cv2.imread(p, cv2.IMREAD_GRAYSCALE) for p in paths]).items())
    (bins := folder / "bins").mkdir(parents=True)
    out, counts, taxa, told = (folder / n for n in ("out", "counts.csv", "taxa.csv", "told"))

    def arrive(number):
        for name, data in contents:
            path = bins / (bin_name(number) + name[-4:])
            path.hardlink_to(bins / name) if number else path.write_bytes(data)

    arrive(0)
    harness.measure("predict", model, bins, "-o", out)
    (first,) = (out / "parts").iterdir()
    rows, notes = pl.read_parquet(first), notes_of(first)
    for number in range(1, done):
        arrive(number)
    units = list(list_units([bins], ReadOptions()))
    for number, unit in enumerate(units):
        copy_part(rows, notes, out / "parts" / part_name(unit), unit.group, number)
    list_parts(out, list(map(part_name, units)))

    # An alert starts with each bin that arrives, since each is the first of another site.
    taxa.write_text(f"label,alert_per_ml\n{rows['prediction'].mode().sort()[0]},0\n")
    sites = "".join(f"{bin_name(done + n)},site {n}\n" for n in range(TRIES))
    (folder / "sites.csv").write_text(f"sample,site\n{sites}")
    options = "--counts", counts, "--taxa", taxa, "--samples", folder / "sites.csv", "--settle", 0
    command = (
        "watch",
        model,
        bins,
        "-o",
        out,
        *options,
        "--once",
        "--command",
        f"dd of={told} status=none",
    )
    yield {"first_watch": vars(harness.measure(*command)), "first_review": review_seconds(out)}
    for number in range(done, done + TRIES):
        arrive(number)
        cost = harness.measure(*command)
        assert json.loads(told.read_text())["sample"] == bin_name(number)
        counted = pl.scan_csv(counts, infer_schema=False).select(pl.col("sample").n_unique())
        assert counted.collect().item() == number + 1
        yield cost.seconds, cost.peak_gib, review_seconds(out)


def arrivals(scratch):
    """The two stations take turns, since a machine's speed varies."""
    stations = [station(Path(scratch, str(done)), done) for done in (100, YEAR)]
    for first, *tries in zip(*zip(*stations, strict=True), strict=True):
        seconds, gib, review = zip(*tries, strict=True)
        yield first | {
            "one_more_seconds": np.median(seconds),
            "one_more_gib": max(gib),
            "review_seconds": np.median(review),
        }


def recount(folder, checkout):
    with zipfile.ZipFile(TESTS / "released" / "version-1.zip") as archive:
        archive.extractall(folder)
    shutil.rmtree((out := folder / "classifier-out") / "review")
    first = min((out / "parts").iterdir())
    rows, notes = pl.read_parquet(first), notes_of(first)
    names = [f"{number:016x}-{0:016x}.parquet" for number in range(RECOUNTED)]
    for number, name in enumerate(names):
        copy_part(rows, notes, out / "parts" / name, bin_name(number), number)
    list_parts(out, names)
    seconds = {}
    for name, source in (("released", Path(checkout, "src")), ("now", TESTS.parent / "src")):
        command = [sys.executable, "-m", "taxasieve", "count", out, "-o", folder / f"{name}.csv"]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
        seconds[name] = time.perf_counter() - start
    return {"samples": RECOUNTED, **seconds, "times_as_fast": seconds["released"] / seconds["now"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        if "recount" in sys.argv:
            harness.publish("station_recount", recount(Path(scratch), sys.argv[-1]))
        if "arrivals" in sys.argv or not sys.argv[1:]:
            few, many = arrivals(scratch)
            ratios = {
                name: many[name] / few[name] for name in ("one_more_seconds", "review_seconds")
            }
            harness.publish("station_arrivals", {"100": few, "year": many, "ratios": ratios})
