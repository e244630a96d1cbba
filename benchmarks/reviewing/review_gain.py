"""How much macro F1 1,000 decisions gain, taken from the queue "Marked for review" or at random.

A `quick` model starts from 20 labels for each class that it knows. The pool, of other training
images, and the test images both have unseen classes and blurred images. `--split val` with other
seeds is for trying out changes to the queue.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import ON_RESNET, WORK, publish, quick_run
from benchmarks.simulation import (
    draw_pool,
    head_of_queue,
    partly_blurred,
    planktonset,
    unseen_classes,
    write_results,
)
from taxasieve import metrics
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.data.splits import TRAIN, UNUSED
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.model import TrainedModel
from taxasieve.training.recipes import resolve
from taxasieve.training.trainer import Trainer

START = 20
DECISIONS = 1000


def scenario(split: str, seed: int) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The first labels, the pool, and the images that judge the models."""
    items = planktonset()
    train = items.filter(split="train").sample(fraction=1, shuffle=True, seed=seed)
    first = pl.int_range(pl.len()).over("label") < START
    unseen = unseen_classes(train.filter(~first), seed)
    start = train.filter(first, ~pl.col("label").is_in(unseen))
    pool = draw_pool(train.join(start, "id", "anti", maintain_order="left"), unseen, seed)
    return start, pool, partly_blurred(items.filter(split=split))


def queued(model: TrainedModel, pool: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
    """The positions in the pool of the first items that the review page offers."""
    answers = model.answers(rows)._asdict()
    table = pool.with_columns(
        label=None,
        split=None,
        prediction=pl.Series(model.classes).gather(answers.pop("predicted")),
        **{name: pl.Series(values) for name, values in answers.items()},
    )
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        write_results(Path(folder), [table], model.classes, model.rule.thresholds)
        ids = head_of_queue(Path(folder), "marked", DECISIONS)
    assert len(ids) == DECISIONS
    return pool["id"].is_in(ids).arg_true().to_numpy()


def simulate(split: str, seed: int) -> dict[str, float]:
    start, pool, judged = scenario(split, seed)
    config = resolve(ON_RESNET, {"seed": seed})
    subsets = np.r_[
        choose_subsets(start, config).subsets, np.full(pool.height + judged.height, UNUSED)
    ]
    pool_rows, judged_rows = np.split(np.arange(start.height, len(subsets)), [pool.height])
    trainer = Trainer(
        ImageSet.of(pl.concat([start, pool, judged])),
        quick_run("resnet") / "cache",
        threads=1,
        reuse=True,
    )

    def trained(decided: np.ndarray) -> TrainedModel:
        further = subsets.copy()
        further[pool_rows[decided]] = TRAIN
        return fit_classifier(trainer, config, further)

    def macro_f1(model: TrainedModel) -> float:
        predicted = pl.Series(model.classes).gather(model.answers(judged_rows).predicted)
        return metrics.average(metrics.counts(judged["label"], predicted), "f1")

    first = trained(np.arange(0))
    at_random = np.random.default_rng(seed).choice(pool.height, DECISIONS, replace=False)
    scores = {
        "seed": seed,
        "start": macro_f1(first),
        "random": macro_f1(trained(at_random)),
        "queue": macro_f1(trained(queued(first, pool, pool_rows))),
    }
    print(scores, flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    options = parser.parse_args()
    runs = pl.DataFrame([simulate(options.split, seed) for seed in options.seeds])
    runs = runs.with_columns(advantage=pl.col("queue") - pl.col("random"))
    figures = runs.drop("seed").mean().row(0, named=True)
    publish(f"review_gain-{options.split}", figures | {"runs": runs.to_dicts()})


if __name__ == "__main__":
    main()
