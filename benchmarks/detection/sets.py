"""The target sets that the detection benchmarks share."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.training import instruments
from taxasieve.core.files import digest
from taxasieve.core.threads import allowed_cores
from taxasieve.imaging.image_set import ImageSet
from taxasieve.studies.detection.protocol import lay_out
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.studies.detection.trials import run_trial
from taxasieve.studies.runner import Trial
from taxasieve.studies.store import Arrays, Trials
from taxasieve.training.calibration.thresholds import acceptance_threshold
from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.recipes import resolve
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import trunk_name

FOLDER = harness.WORK / "detection"
# The default detector was chosen with seeds from 100 up, on validation images.
REPORTED_SEEDS = range(5)


@dataclass(frozen=True)
class TargetSet:
    seed: int
    targets: list[str]
    subsets: np.ndarray
    novel: np.ndarray
    items: pl.DataFrame

    @property
    def test(self) -> np.ndarray:
        return np.flatnonzero(self.subsets == TEST)

    def config(self, **settings) -> Config:
        detector = {"targets": self.targets, **settings.pop("detector", {})}
        return resolve(None, {"seed": self.seed, "detector": detector, **settings})


def planktonset() -> pl.DataFrame:
    return instruments.checked("planktonset")


def trainer(items: pl.DataFrame | None = None, run: str | None = "quick") -> Trainer:
    """On planktonset, or on other `items`. It shares the features of one of `harness.RUNS`."""
    image_set = ImageSet.of(planktonset() if items is None else items)
    folder = instruments.FOLDER if run is None else harness.quick_run(run)
    return Trainer(image_set, folder / "cache", allowed_cores(), reuse=True)


def season_sets() -> list[TargetSet]:
    """The sets that `study detection` draws on pws-season, whose later days are the test."""
    items = instruments.checked("pws-season")
    rounds = draw_rounds(items, resolve(None, {}), len(REPORTED_SEEDS), 1).rounds
    return [
        TargetSet(0, list(each.config.detector.targets), *each.layout, items) for each in rounds
    ]


def target_set(seed: int, count: int = 4) -> TargetSet:
    """Targets from the classes of 300-900 images, and 13 novel classes from those of 30-200."""
    items = planktonset()
    names, labels, sizes = np.unique(items["label"], return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    targets = rng.permutation(np.flatnonzero((sizes >= 300) & (sizes <= 900)))[:count]
    novel = rng.permutation(np.flatnonzero((sizes >= 30) & (sizes <= 200)))[:13]
    given = choose_subsets(items, Config()).subsets
    layout = lay_out(labels, given, targets, novel, None, 0, rng)
    return TargetSet(seed, names[targets].tolist(), *layout, items)


def answers(trainer: Trainer, config: Config, subsets: np.ndarray) -> Arrays:
    """A trial's result, from an earlier run of the benchmark if there was one."""
    labels = trainer.image_set.items["label"].fill_null("").to_list()
    trunk = trunk_name(config.network, config.seed, trainer.image_set.colour)
    trial = Trial(digest(labels, trunk, config.model_dump(), subsets.tobytes()), config, subsets)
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
    truth = ImageSet.of(chosen.items).codes(chosen.targets)[chosen.test]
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
            ordinary = chosen.items["label"][chosen.test].is_in(
                _lighter(chosen.items, trials["hard"])
            )
            figures[name]["ordinary_accepted"] = accepted[ordinary.to_numpy()].mean()
    return figures


def _lighter(items: pl.DataFrame, mined: Arrays) -> list[str]:
    """The half of the background classes to which phase 1 gave the lowest mean weights."""
    table = items[mined["background"]].with_columns(weight=mined["weight"])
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
