"""`extract` beside PyOPIA, on the same frames and one core: what each finds, and how fast.

    python3.12 -m venv VENV && VENV/bin/pip install pyopia==2.19.0
    python -m benchmarks.frames.against_pyopia VENV/bin/python [--tune]

`extract` has no options. PyOPIA gets the threshold and the smallest area that do best on other
frames of the same kind, which `--tune` only chooses and keeps. Both decode, search, measure and
save every particle's image. Imports are not timed.
"""

import json
import logging
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import cv2
import polars as pl

import taxasieve
from benchmarks import harness
from benchmarks.frames.finding import BOX, FOLDER, SOURCES, flow_frames, matched, scores, tray_boxes

AREAS = (12, 25, 50, 100, 200, 400, 800, 1600)
THRESHOLDS = {"flow": (0.85, 0.9, 0.93, 0.96, 0.98), "trays": (0.6, 0.7, 0.75, 0.8)}


def truth_of(name, dev):
    truth = tray_boxes() if name == "trays" else flow_frames(name, dev)[1]
    files = sorted(set(truth["frame"]))
    if name == "trays":
        files = files[::14] if dev else files[1::6]
    return truth.filter(pl.col("frame").is_in(files[:20] if dev else files))


def pyopia(name, truth, thresholds, area):
    job = {"files": sorted(set(truth["frame"])), "thresholds": thresholds, "area": area}
    job |= {"is_flow": name != "trays", "dark_field": name == "zoolake"}
    command = [sys.argv[1], Path(__file__).with_name("pyopia_steps.py")]
    said = json.loads(subprocess.check_output(command, input=json.dumps(job).encode()))
    found = pl.DataFrame(said["boxes"], ["frame", "threshold", *BOX, "area"], orient="row")
    return found.with_columns(id=pl.int_range(pl.len()).cast(pl.String)), said["seconds"]


def tuned(name):
    if not (kept := FOLDER / f"pyopia-{name}.json").exists():
        truth, thresholds = truth_of(name, True), THRESHOLDS.get(name, THRESHOLDS["flow"])
        found = pyopia(name, truth, thresholds, AREAS[0])[0]

        def f1(options):
            own = found.filter(pl.col("area") >= options[1], threshold=options[0])
            return matched(truth, own)["id"].count() / (len(truth) + len(own))

        kept.write_text(json.dumps(max(product(thresholds, AREAS), key=f1)))
    return json.loads(kept.read_text())


def seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compared(name):
    truth, (threshold, area) = truth_of(name, False), tuned(name)
    files, out = sorted(set(truth["frame"])), FOLDER / "beside-particles"
    shutil.rmtree(out, ignore_errors=True)
    decoding = seconds_of(lambda: [cv2.imread(each, cv2.IMREAD_ANYCOLOR).size for each in files])
    ours = seconds_of(lambda: taxasieve.extract(files, out, threads=1))
    found = pl.read_csv(out / "particles.csv")
    rival, theirs = pyopia(name, truth, [threshold], area)
    return {
        "frames": len(files),
        "taxasieve": scores(matched(truth, found), found) | {"seconds": ours},
        "pyopia": scores(matched(truth, rival), rival) | {"seconds": theirs},
        "pyopia_options": {"threshold": threshold, "minimum_area": area},
        "times_as_fast": theirs / ours,
        "times_decoding": ours / decoding,
    }


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    cv2.setNumThreads(1)
    names, measure = (*SOURCES, "trays"), tuned if "--tune" in sys.argv else compared
    taxasieve.extract(truth_of("trays", True)["frame"][0], FOLDER / "warm", overwrite=True)
    harness.publish(f"frames-pyopia-{measure.__name__}", {name: measure(name) for name in names})
