"""The time to retrain with 1,000 decisions, against a first `quick` run on the same images.

`--labels few` is the simulation of review_gain.py, with 20 labels a class. `--labels all` starts
from all of planktonset, and its pool is of blurred copies, which that run has never seen.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import WORK, measure, publish, quick_run, unpacked
from benchmarks.reviewing.review_gain import DECISIONS, scenario
from benchmarks.simulation import POOL, blurred, head_of_queue, planktonset
from taxasieve.store.review.decisions import Decisions


def write_table(path: Path, items: pl.DataFrame) -> Path:
    items.select("label", "split", image="path").write_csv(path)
    return path


def prepare(folder: Path, labels: str) -> tuple[Path, Path, Path]:
    """The data, a first run, and its reviewed predictions. What exists is not made again."""
    folder.mkdir(exist_ok=True)
    if labels == "few":
        start, pool, judged = scenario("test", seed=0)
        data, run = write_table(folder / "data.csv", pl.concat([start, judged])), folder / "run"
        if not (run / "config.toml").exists():
            measure("train", data, "-o", run)
    else:
        data, run = unpacked("planktonset") / "labels.csv", quick_run()
        pool = blurred(planktonset().filter(split="train").sort("chance").head(POOL))
    out = folder / "out"
    if not (out / "predictions.csv").exists():
        measure("predict", run, write_table(folder / "pool.csv", pool), "-o", out)
    store = Decisions(out)
    if store.states().is_empty():
        ids = head_of_queue(out, "marked", DECISIONS)
        items = pl.read_parquet(out / "parts", columns=["id", "path"]).join(
            pool["path", "label"], "path"
        )
        for (label,), rows in items.filter(pl.col("id").is_in(ids)).group_by("label"):
            store.decide_all({label: dict.fromkeys(rows["id"], 0)}, who="simulated")
    assert store.states().height == DECISIONS
    return data, run, out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", choices=("few", "all"), default="few")
    parser.add_argument("--time", nargs="*", choices=("first", "again"), default=["first", "again"])
    options = parser.parse_args()
    name = f"retraining_cost-{options.labels}"
    data, run, out = prepare(WORK / name, options.labels)
    figures = {}
    for which in options.time:
        previous = ["--previous", run] if which == "again" else []
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            cost = measure("train", data, "-o", Path(scratch, "run"), "--reviews", out, *previous)
        figures[f"{which}_s"] = cost.seconds
    if len(figures) == 2:
        figures["ratio"] = figures["again_s"] / figures["first_s"]
    publish(name, figures)


if __name__ == "__main__":
    main()
