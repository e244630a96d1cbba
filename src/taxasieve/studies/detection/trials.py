"""One trial of a detection study: train one detector, and keep what it answered."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

import taxasieve
from taxasieve.data.files import digest
from taxasieve.prediction.cascade import decide
from taxasieve.studies.store import Arrays
from taxasieve.training.config import Config
from taxasieve.training.recipes import changed
from taxasieve.training.splits import TEST

if TYPE_CHECKING:
    from taxasieve.training.torch.trainer import Trainer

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


def fingerprint(items: pl.DataFrame, config: Config) -> str:
    """Changes with the images, their labels, and any file of weights."""
    weights = [Path(n.weights).stat() for n in (config.network, *config.companions) if n.weights]
    return digest(
        taxasieve.__version__,
        items["pixels"].to_numpy().tobytes(),
        items["label"].fill_null("").str.join("\0").item(),
        [(each.st_size, each.st_mtime_ns) for each in weights],
    )


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    subsets: np.ndarray

    @classmethod
    def of(cls, data: str, config: Config, subsets: np.ndarray) -> "Trial":
        """Named after all that decides its result. `data` is the items' `fingerprint`."""
        settings = config.model_dump(exclude={"data": True, "detector": {"background"}})
        return cls(digest(data, settings, subsets.tobytes()), config, subsets)

    def run(self, trainer: "Trainer") -> Arrays:
        """Train and test.

        The test `rows` have what was `predicted`, the `best` target, its `score`, and whether they
        `passed` the gate. The `background` rows of training have their `weight` and `kept`.
        """
        from taxasieve.training.torch.detector import fit_detector

        model = fit_detector(trainer, self.config, self.subsets)
        rows = np.flatnonzero(self.subsets == TEST)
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


def worker(items: pl.DataFrame, cache: Path, threads: int) -> Callable[[Trial], tuple[str, Arrays]]:
    """The set-up for `execution.pool.run`."""
    from taxasieve.training.image_set import ImageSet
    from taxasieve.training.torch.trainer import Trainer

    trainer = Trainer(ImageSet.of(items), cache, threads)
    return lambda trial: (trial.name, trial.run(trainer))
