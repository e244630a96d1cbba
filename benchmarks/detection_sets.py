"""The target sets on planktonset that the detection benchmarks share."""

from dataclasses import dataclass
from functools import cache

import harness
import numpy as np
import polars as pl

from taxasieve.data.files import digest
from taxasieve.data.threads import allowed_cores
from taxasieve.studies.detection.protocol import lay_out
from taxasieve.studies.detection.trials import run_trial
from taxasieve.studies.runner import Trial
from taxasieve.studies.store import Arrays, Trials
from taxasieve.training.config import Config
from taxasieve.training.image_set import ImageSet
from taxasieve.training.labelled import choose_subsets, load_labelled
from taxasieve.training.recipes import resolve
from taxasieve.training.splits import TEST
from taxasieve.training.thresholds import acceptance_threshold
from taxasieve.training.trainer import Trainer

FOLDER = harness.WORK / "detection"
# The default detector was chosen with seeds from 100 up, on validation images.
REPORTED_SEEDS = range(5)


@dataclass(frozen=True)
class TargetSet:
    seed: int
    targets: list[str]
    subsets: np.ndarray
    novel: np.ndarray

    @property
    def test(self) -> np.ndarray:
        return np.flatnonzero(self.subsets == TEST)

    def config(self, **settings) -> Config:
        detector = {"targets": self.targets, **settings.pop("detector", {})}
        return resolve(None, {"seed": self.seed, "detector": detector, **settings})


@cache
def planktonset() -> pl.DataFrame:
    path = FOLDER / "items.parquet"
    if not path.exists():
        config = resolve(None, {"data": harness.unpacked("planktonset") / "labels.csv"})
        FOLDER.mkdir(parents=True, exist_ok=True)
        load_labelled(config, allowed_cores()).items.write_parquet(path)
    return pl.read_parquet(path)


def trainer(items: pl.DataFrame | None = None) -> Trainer:
    """On planktonset, or on its relabelled `items`. It shares the features of the `quick` run."""
    image_set = ImageSet.of(planktonset() if items is None else items)
    return Trainer(image_set, harness.WORK / "quick" / "cache", allowed_cores(), reuse=True)


def target_set(seed: int, count: int = 4) -> TargetSet:
    """Targets from the classes of 300-900 images, and 13 novel classes from those of 30-200."""
    items = planktonset()
    names, labels, sizes = np.unique(items["label"], return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    targets = rng.permutation(np.flatnonzero((sizes >= 300) & (sizes <= 900)))[:count]
    novel = rng.permutation(np.flatnonzero((sizes >= 30) & (sizes <= 200)))[:13]
    given = choose_subsets(items, Config()).subsets
    layout = lay_out(labels, given, targets, novel, None, 0, rng)
    return TargetSet(seed, names[targets].tolist(), *layout)


def answers(trainer: Trainer, config: Config, subsets: np.ndarray) -> Arrays:
    """A trial's result, from an earlier run of the benchmark if there was one."""
    labels = trainer.image_set.items["label"].fill_null("").to_list()
    trial = Trial(digest(labels, config.model_dump(), subsets.tobytes()), config, subsets)
    store = Trials(FOLDER, overwrite=True)
    if (result := store.load(trial.name)) is None:
        store.save(trial.name, result := run_trial(trainer, trial))
    return result


def at_equal_recall(
    chosen: TargetSet, trials: dict[str, Arrays], recall: float = 0.93
) -> dict[str, dict[str, float]]:
    """What each method accepts when its threshold is moved to give `recall` on the test targets.

    A target counts only with its own label, unless that is out of reach for any of the methods.
    """
    truth = ImageSet.of(planktonset()).codes(chosen.targets)[chosen.test]
    own, novel = truth >= 0, chosen.novel[chosen.test]
    found = {name: (t["passed"] & (t["best"] == truth))[own] for name, t in trials.items()}
    if min(each.mean() for each in found.values()) < recall:
        found = {name: trial["passed"][own] for name, trial in trials.items()}
    figures = {}
    for name, trial in trials.items():
        scores = np.where(trial["passed"], trial["score"], -1e6)
        accepted = scores > acceptance_threshold(scores[own], found[name], recall)[0]
        figures[name] = {
            "novel_accepted": accepted[novel].mean(),
            "known_accepted": accepted[~novel & ~own].mean(),
            "recall_at_own_threshold": (trial["predicted"] == truth)[own].mean(),
        }
        if "hard" in trials:
            ordinary = planktonset()["label"][chosen.test].is_in(_lighter_classes(trials["hard"]))
            figures[name]["ordinary_accepted"] = accepted[ordinary.to_numpy()].mean()
    return figures


def _lighter_classes(mined: Arrays) -> list[str]:
    """The half of the background classes to which phase 1 gave the lowest mean weights."""
    table = planktonset()[mined["background"]].with_columns(weight=mined["weight"])
    classes = table.group_by("label").agg(pl.col("weight").mean()).sort("weight", "label")
    return classes["label"].head(classes.height // 2).to_list()


def concentration(trial: Arrays) -> dict[str, float]:
    """How far phase 1's weights have collapsed, and the share that phase 2 kept."""
    weights = np.sort(trial["weight"])[::-1]
    return {
        "weight_in_top_5_percent": weights[: len(weights) // 20].sum() / weights.sum(),
        "kept": trial["kept"].mean(),
    }


def means(sets: list[dict[str, dict[str, float]]]) -> dict[str, dict[str, float]]:
    return {
        method: {name: round(float(np.mean([s[method][name] for s in sets])), 4) for name in row}
        for method, row in sets[0].items()
    }
