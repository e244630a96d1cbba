"""What every study does: check its settings, then train the models that are not stored yet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.prediction.jobs import workers
from taxasieve.studies.store import Arrays, Trials
from taxasieve.training.config import Config
from taxasieve.training.data.labelled import Labelled, load_labelled
from taxasieve.training.overlap import study_warnings
from taxasieve.training.run.run_folder import require_outside_data

# Part of every trial's name. It changes only when stored trials must no longer be reused.
TRIALS_VERSION = "0.1.0"


@dataclass(frozen=True)
class Trial:
    """One model to train. `name` is a digest of its data, settings and split."""

    name: str
    config: Config
    subsets: np.ndarray


def seeded(config: Config, repeat: int) -> Config:
    """Each repeat has a seed of its own, so that the luck of training shows in the results."""
    return config.model_copy(update={"seed": (config.seed + repeat) % 2**32})


def weight_stamps(config: Config) -> list[tuple[int, int]]:
    """The size and time of each file of weights, for the names of trials."""
    found = [Path(n.weights).stat() for n in config.every_network if n.weights]
    return [(each.st_size, each.st_mtime_ns) for each in found]


# From a number of threads to a function that runs some trials and gives their results by name.
Setup = Callable[[int], Callable[[Sequence[Trial]], Mapping[str, Arrays]]]


class Study:
    """The labelled images of a study, and the trials that are stored in its folder."""

    def __init__(
        self,
        config: Config,
        folder: Path,
        overwrite: bool,
        cache: Path | None,
        threads: int,
        ray: str | None,
    ) -> None:
        if config.reviews or config.previous:
            raise TaxasieveError(
                "Reviewed images are hand-picked, so they cannot be test images of a study. Remove "
                "`reviews` and `previous` from the configuration."
            )
        config.require_libraries()
        self.store = Trials(folder, overwrite)
        require_outside_data(folder, config)
        self.cache = (cache or folder / "cache").resolve()
        self._config, self._threads, self._ray = config, threads, ray
        self.labelled: Labelled = load_labelled(config, threads)

    def warn(self, more: Iterable[str]) -> list[str]:
        """Show and return the warnings about the data, and these."""
        known = study_warnings(self.labelled.items, self._config)
        warnings = [*self.labelled.warnings, *known, *more]
        for warning in warnings:
            log.warning(warning)
        return warnings

    def run(
        self,
        trials: Iterable[Trial],
        setup: Setup,
        grouped: Callable[[Iterable[Trial]], list[list[Trial]]] | None = None,
    ) -> None:
        """Train and store what is missing. `grouped` says which trials share a worker's work."""
        distinct = {trial.name: trial for trial in trials}
        missing = [trial for name, trial in distinct.items() if self.store.load(name) is None]
        if done := len(distinct) - len(missing):
            log.info(f"{done} of {len(distinct)} models are already trained.")
        groups = grouped(missing) if grouped else [[trial] for trial in missing]
        gpu = False
        if self._config.fine_tunes:
            from taxasieve.training.finetuning.loop import has_gpu

            gpu = has_gpu()
        # On a frozen trunk the first goes alone, so that the others find its features in the cache.
        alone = 0 if self._config.fine_tunes else 1
        with progress.task("Training the models", len(distinct)) as advance:
            advance(done)
            for batch in (groups[:alone], groups[alone:]):
                for finished in workers.run(setup, batch, self._threads, self._ray, gpu=gpu):
                    for name, result in finished.items():
                        self.store.save(name, result)
                    advance(len(finished))

    def result(self, trial: Trial) -> Arrays:
        return self.store.load(trial.name) or {}
