"""`study imbalance` on planktonset: every method on 4 splits, and its cost against one quick run.

The study starts from the quick run's features. To charge it for them, the whole quick run is added
to its cost, which overstates it. Costs are CPU seconds. A rerun resumes, and adds up its costs.
"""

import json
import os
import shutil

import polars as pl
import tomli_w

from benchmarks.harness import ON_RESNET, WORK, publish, quick_run, resumed, unpacked

FOLDER = WORK / "imbalance"
SCORES = ("accuracy", "lcse", "macro_f1", "average_precision", "cumulative_auc_f1")
RARE = ("rare_precision", "rare_recall", "rare_f1")


def write_taxonomy(table, path):
    """A rough hierarchy of two levels: the first word of a class's name, and the whole name."""
    labels = pl.read_csv(table).select(pl.col("label").unique().sort())
    group = pl.col("label").str.split("_").list.first()
    labels.with_columns(
        level1=group, level2=pl.when(group != pl.col("label")).then("label")
    ).write_csv(path)


def print_table(study):
    """A row of a Markdown table for each method."""
    for name in study["ranking"]:
        row = study["test"][name]
        cells = [f"`{name}`", f"{study['validation'][name]['macro_f1']['mean']:.3f}"]
        for key in filter(row.__contains__, (*SCORES, *RARE)):
            verdict = row[key].get("change", {}).get("verdict")
            cells.append(
                f"{row[key]['mean']:.3f}" + {"better": " ▲", "worse": " ▼"}.get(verdict, "")
            )
        change = row["macro_f1"].get("change")
        cells.append(
            "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**change) if change else ""
        )
        print("|", " | ".join(cells), "|")


def main():
    table, cache, ledger = (
        unpacked("planktonset") / "labels.csv",
        FOLDER / "cache",
        FOLDER / "seconds.txt",
    )
    if not cache.exists():
        # Links, so that the study's further features stay out of that run's cache.
        shutil.copytree(
            quick_run("resnet") / "cache" / "trunks", cache / "trunks", copy_function=os.link
        )
    write_taxonomy(table, FOLDER / "taxonomy.csv")
    options = "--taxonomy", FOLDER / "taxonomy.csv", "--cache", cache, "--threads", 1
    (FOLDER / "resnet.toml").write_text(tomli_w.dumps(ON_RESNET))
    options += "--config", FOLDER / "resnet.toml"
    cost = resumed(ledger, "study", "imbalance", table, "-o", FOLDER / "study", *options)
    study = json.loads((FOLDER / "study" / "study.json").read_bytes())
    print_table(study)
    own = cost.cpu_seconds
    quick = json.loads((WORK / "quick.json").read_bytes())["cpu_seconds"]
    figures = {"cpu_seconds": own, "quick_cpu_seconds": quick, "peak_gib": cost.peak_gib}
    figures["ratio (at most 10)"] = (own + quick) / quick
    publish("imbalance_study", figures | {key: study[key] for key in ("sentence", "as_good")})


if __name__ == "__main__":
    main()
