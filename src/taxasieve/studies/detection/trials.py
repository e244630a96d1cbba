"""One trial of a detection study: train one detector, and keep what it answered."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.files import digest
from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.cascade import decide
from taxasieve.studies.detection.rounds import Round
from taxasieve.studies.runner import TRIALS_VERSION, Trial, weight_stamps
from taxasieve.studies.store import Arrays
from taxasieve.training.config import Config
from taxasieve.training.cross_fitting import finished
from taxasieve.training.data.splits import TEST
from taxasieve.training.detectors.fitting import fit_detector
from taxasieve.training.recipes import changed
from taxasieve.training.trainer import Trainer

_PAPER = {"method": "outlier-exposure", "gate_size": 0, "views": 1}
# Each method's title, and its detector settings.
METHODS: dict[str, tuple[str, dict[str, object]]] = {
    "default": ("Default: background taxa", {"method": "background-taxa", "sampling": "all"}),
    "background-class": ("One background class", {"method": "background-class", "sampling": "all"}),
    **{
        name: (f"Outlier Exposure, {name}", {**_PAPER, "sampling": name})
        for name in ("all", "random", "balanced", "hard", "mixed")
    },
}


def with_method(config: Config, method: str) -> Config:
    return changed(config, {"detector": METHODS[method][1]})


def plan_trials(
    items: pl.DataFrame, base: Config, rounds: Sequence[Round], methods: Sequence[str]
) -> list[dict[str, Trial]]:
    """Each round's trials by method. Their names change with the images, labels and weights."""
    labels = items["label"].fill_null("").str.join("\0").item()
    data = digest(TRIALS_VERSION, items["pixels"].to_numpy().tobytes(), labels, weight_stamps(base))

    def trial(config: Config, subsets: np.ndarray) -> Trial:
        settings = config.model_dump(
            exclude={"data": True, "time": True, "detector": {"background"}}
        )
        return Trial(digest(data, settings, subsets.tobytes()), config, subsets)

    return [
        {name: trial(with_method(each.config, name), each.layout.subsets) for name in methods}
        for each in rounds
    ]


def run_trial(trainer: Trainer, trial: Trial) -> Arrays:
    """Train and test.

    The test `rows` have what was `predicted`, the `best` target, its `score`, and whether they
    `passed` the gate. The `background` rows of training have their `weight` and `kept`.
    """
    given = trainer, trial.config, trial.subsets
    model = finished(fit_detector(*given), *given)
    rows = np.flatnonzero(trial.subsets == TEST)
    evidence = model.networks.evidence(rows)
    assert model.background is not None
    return {
        "rows": rows,
        "predicted": decide(evidence, model.rule).predicted,
        "best": evidence.scores.argmax(1),
        "score": evidence.scores.max(1),
        "passed": evidence.passed,
        "background": model.background["row"].to_numpy(),
        "weight": model.background["weight"].to_numpy(),
        "kept": model.background["kept"].to_numpy(),
        "warnings": np.array(model.warnings, str),
    }


def worker(
    items: pl.DataFrame, cache: Path, threads: int
) -> Callable[[Sequence[Trial]], dict[str, Arrays]]:
    """The set-up for `Study.run`."""
    trainer = Trainer(ImageSet.of(items), cache, threads, reuse=True)
    return lambda trials: {trial.name: run_trial(trainer, trial) for trial in trials}
