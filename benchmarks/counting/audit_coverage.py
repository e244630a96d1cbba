"""Coverage and width of audited counts, in pools with unseen classes and blurred images.

For each seed, a model on ResNet-18 is trained without some classes, and one pool of test images is
audited many times. The yardstick is Wilson's interval, with the finite population correction,
from as many purely random checks. `--split val` is for trying out changes to the design.
"""

import argparse

import numpy as np
import polars as pl

from benchmarks.harness import ON_RESNET, WORK, publish, quick_run
from benchmarks.simulation import POOL, draw_pool, planktonset, unseen_classes
from taxasieve.counting.audits import design as audit
from taxasieve.counting.audits.survey import Z
from taxasieve.training.data.splits import TRAIN, UNUSED, VAL
from taxasieve.training.recipes import resolve

CHECKS = 500
# The validation split is too small for a whole pool. Checks are scaled down with it.
SIZES = {"test": POOL, "val": 2400}


def predicted_pool(split: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The pool's true class numbers, the unseen classes last, and the model's probabilities."""
    path = WORK / f"audit-pool-{split}-{seed}.npz"
    if not path.exists():
        from taxasieve.imaging.image_set import ImageSet
        from taxasieve.training.classifier import fit_classifier
        from taxasieve.training.trainer import Trainer

        items = planktonset()
        unseen = unseen_classes(items.filter(split=split), seed)
        pool = draw_pool(items.filter(split=split), unseen, seed, SIZES[split])
        known = items.filter(pl.col("split") != "test", ~pl.col("label").is_in(unseen))
        subsets = np.r_[np.where(known["split"] == "val", VAL, TRAIN), np.full(pool.height, UNUSED)]
        image_set = ImageSet.of(pl.concat([known, pool]))
        trainer = Trainer(image_set, quick_run("resnet") / "cache", threads=1, reuse=True)
        model = fit_classifier(trainer, resolve(ON_RESNET, {"seed": seed}), subsets)
        rows = np.flatnonzero(subsets == UNUSED)
        truth = image_set.codes([*model.classes, *unseen])[rows]
        np.savez(path, truth=truth, probabilities=model.answers(rows).probabilities)
    with np.load(path) as saved:
        return saved["truth"], saved["probabilities"]


def wilson(hits: np.ndarray, checks: int, size: int) -> np.ndarray:
    """The (low, high) counts in a pool from the hits among simple random checks."""
    share, spread = hits / checks, Z**2 * (size - checks) / (size - 1) / checks
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return np.round(size * (share + spread / 2 + np.array([-half, half])) / (1 + spread))


def simulate(truth: np.ndarray, probabilities: np.ndarray, audits: int, seed: int) -> pl.DataFrame:
    """One row a taxon: its true count, and each method's coverage and mean width."""
    size, known = probabilities.shape
    taxa, count = max(known, truth.max() + 1), CHECKS * size // POOL
    predicted = probabilities.argmax(1)
    strata = audit.strata_of(predicted, probabilities.max(1))
    doubt = audit.doubt_by_stratum(strata, probabilities)
    design = audit.SamplingDesign.plan(
        np.bincount(strata, minlength=len(doubt)), probabilities.sum(0), doubt
    )
    rng, limits = np.random.default_rng(seed), {"audit": [], "random": []}
    for _ in range(audits):
        order, arrival = design.draw(strata, rng)
        drawn = order[:count]
        checks = audit.Checks(
            arrival[count],
            strata[drawn],
            probabilities[drawn],
            truth[drawn, None] == np.arange(taxa),
            np.zeros(count, bool),
            np.eye(known, taxa),
        )
        interval = audit.as_sample(design, checks).interval(checks.answers.sum(0), size)
        limits["audit"].append([interval.low, interval.high])
        hits = np.bincount(rng.choice(truth, count, replace=False), minlength=taxa)
        limits["random"].append(wilson(hits, count, size))
    true = np.bincount(truth, minlength=taxa)
    columns = {"true": true, "known": np.arange(taxa) < known, "common": true >= 0.01 * size}
    for method, runs in limits.items():
        low, high = np.moveaxis(np.array(runs), 1, 0)
        columns[f"{method}_coverage"] = ((low <= true) & (true <= high)).mean(0)
        columns[f"{method}_width"] = (high - low).mean(0)
    return pl.DataFrame(columns).with_columns(seed=seed, accuracy=(predicted == truth).mean())


def summary(taxa: pl.DataFrame) -> dict[str, float]:
    return taxa.select(
        pl.col("audit_coverage", "random_coverage", "audit_width", "random_width").mean(),
        lowest_audit_coverage=pl.col("audit_coverage").min(),
        width_ratio=(pl.col("audit_width") / pl.col("random_width")).mean(),
        taxa=pl.len(),
    ).row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SIZES, default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--audits", type=int, default=300)
    options = parser.parse_args()
    taxa = pl.concat(
        simulate(*predicted_pool(options.split, seed), options.audits, seed)
        for seed in options.seeds
    )
    present, common = taxa.filter(pl.col("true") > 0), taxa.filter("known", "common")
    figures = {
        "accuracy": taxa["accuracy"].mean(),
        "present": summary(present),
        "known_common": summary(common),
        "known_rare": summary(present.filter("known", ~pl.col("common"))),
        "unseen": summary(present.filter(~pl.col("known"))),
        "known_common_ratio_by_seed": [
            summary(s)["width_ratio"] for s in common.partition_by("seed")
        ],
    }
    publish(f"audit_coverage-{options.split}", figures)


if __name__ == "__main__":
    main()
