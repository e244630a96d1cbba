"""Checks that `predict` is right as often as the report says, on benthic's test specimens.

    python -m benchmarks.training.saved_model [RUN...]

It trains on all of benthic. Each RUN is a further run on the same split, such as one that an
earlier release trained. The script fails if a report and `predict` disagree.
"""

import json
import sys
import tempfile
from pathlib import Path

import polars as pl

import taxasieve
from benchmarks import harness
from taxasieve.metrics import vote
from taxasieve.store.individuals import individuals
from taxasieve.store.results import open_results

RIGHT = pl.col("prediction") == pl.col("label")
# Other processors round differently, which may tip a few of the 583 specimens.
TOLERANCE = 0.005


def compared(run, truth, table, out):
    """What the report says beside what `predict` did, and whether they agree."""
    harness.measure("predict", run, table, "-o", out)
    metrics = json.loads((run / "metrics.json").read_text())
    images = pl.read_csv(out / "predictions.csv").join(truth["id", "label"], "id")
    counted = (
        pl.concat(individuals(open_results(out))).drop("label").join(truth["id", "label"], "id")
    )
    # Reports of earlier releases let a specimen's images vote, where counts pool their scores.
    answers = counted["prediction"]
    if metrics["pooling"] == "majority":
        rows = taxasieve.Results.open(out).table(scores=True)
        scores = rows.select("^score_.*$")
        classes = [name.removeprefix("score_") for name in scores.columns]
        votes = vote(rows["specimen"], rows["prediction"], scores.to_numpy(), classes)
        answers = counted["specimen"].replace_strict(votes)
    pairs = {
        "images": (metrics["accuracy"], images.select(RIGHT.mean()).item()),
        "unmarked_images": (
            metrics["precision_not_reviewed"],
            images.filter(~pl.col("needs_review")).select(RIGHT.mean()).item(),
        ),
        "specimens": (metrics["vote"]["accuracy"], (answers == counted["label"]).mean()),
    }
    assert (images.height, counted.height) == (metrics["items"], metrics["vote"]["items"])
    unmarked = counted.filter(~pl.col("needs_review"))
    return {
        **{name: {"report": a, "predict": b} for name, (a, b) in pairs.items()},
        "specimens_as_counted": counted.select(RIGHT.mean()).item(),
        "specimens_unmarked": unmarked.height / counted.height,
        "unmarked_specimens_right": unmarked.select(RIGHT.mean()).item(),
        "agree": all(abs(a - b) <= TOLERANCE for a, b in pairs.values()),
    }


def main():
    labels = harness.labels("benthic")
    truth = pl.read_csv(labels).filter(split="test")
    truth = truth.with_columns(id=f"{labels.parent.resolve().as_posix()}/" + pl.col("image"))
    harness.measure("train", labels, "-o", own := harness.WORK / "benthic-run", "--overwrite")
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        truth.select("specimen", image="id").write_csv(table := Path(scratch, "test.csv"))
        figures = {
            str(run): compared(run, truth, table, Path(scratch, f"out-{number}"))
            for number, run in enumerate([own, *map(Path, sys.argv[1:])])
        }
    harness.publish("saved-model", figures)
    if not all(each["agree"] for each in figures.values()):
        sys.exit("A report and predict disagree.")


if __name__ == "__main__":
    main()
