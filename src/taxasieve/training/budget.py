"""Shares the minutes that a user allows between fine-tuning and everything after it."""

import math
import time

import numpy as np

from taxasieve.core.errors import log
from taxasieve.training.config import Config, Network
from taxasieve.training.data.splits import TRAIN
from taxasieve.training.heads.fitting import head_schedule, view_count
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.trunks import FrozenTrunk

# Costs, as multiples of SieveNet's time for one view at 64 px: a step of a head, an image's share
# of the report, and the rest of the report.
_STEP, _REPORTED, _REPORT = 120, 2, 200_000
# The folds' heads together take about this many times the steps of one of the model's own. Those
# are fitted twice: without the validation images, and with them.
_FOLDS = 1
# A validation or test image is read this often, and gets this many views, on average. That
# includes the test of the saved model.
_HELD_OUT_READS, _HELD_OUT_VIEWS = 3, 9
_COMPANIONS_SHARE = 0.3
_LEAST_SECONDS = 10


class Budget:
    def __init__(self, config: Config, start: float | None = None) -> None:
        """`start` is a reading of `time.monotonic`."""
        self._config = config
        self._end = (start or time.monotonic()) + 60 * (config.minutes or math.inf)
        teams = len(config.detector.targets) if config.detector.per_target else 1
        self._tunings = teams * sum(each.fine_tuning.epochs > 0 for each in config.every_network)

    def affordable(self, trunk: FrozenTrunk, subsets: np.ndarray) -> Config:
        """The settings without other kinds of network, if those would crowd out fine-tuning."""
        config = self._config
        others = [each for each in config.companions if each.entry is not config.network.entry]
        if config.minutes is None or not others:
            return config
        read, view = _costs(trunk, np.flatnonzero(subsets == TRAIN))
        seconds = sum(
            self._feature_seconds(each, subsets, read, view) + each.entry.export_cost * view
            for each in others
        )
        minutes = seconds / 60 / _COMPANIONS_SHARE
        if minutes <= config.minutes:
            return config
        needed = math.ceil(1.2 * minutes)
        log.info(f"With --minutes {needed} or more, a second kind of network joins in.")
        return self.alone()

    def alone(self) -> Config:
        """Go on with only the companions of the main network's kind."""
        main = self._config.network.entry
        alike = [each for each in self._config.companions if each.entry is main]
        self._config = self._config.model_copy(update={"companions": tuple(alike)})
        return self._config

    def for_tuning(self, trunk: FrozenTrunk, task: TrainingTask, subsets: np.ndarray) -> float:
        """The seconds that the next fine-tuning may take, or 0 if too few are left."""
        config, (read, view) = self._config, _costs(trunk, task.rows)
        steps = head_schedule(config, task).epochs * task.steps(config.head.batch)
        heads = _STEP * steps * (2 * len(config.every_network) + _FOLDS)
        rest = view * (heads + _REPORTED * len(subsets) + _REPORT)
        rest += sum(self._feature_seconds(x, subsets, read, view) for x in config.every_network)
        seconds = (self._end - time.monotonic() - rest) / max(1, self._tunings)
        self._tunings -= 1
        if seconds >= _LEAST_SECONDS:
            return float(seconds)
        needed = math.ceil(((config.minutes or 0) + max(0, -seconds) / 60) * 2)
        log.warning(
            f"{config.minutes:g} minute(s) leave no time to fine-tune on this many images, so the "
            f"network is used as it comes. Try --minutes {needed} or more."
        )
        return 0.0

    def pass_on(self) -> None:
        """Leave a fine-tuning's share to the later ones, since an earlier run finished it."""
        self._tunings -= 1

    def _feature_seconds(
        self, network: Network, subsets: np.ndarray, read: float, view: float
    ) -> float:
        """The seconds that one trunk takes for all images."""
        learnt, held = int((subsets == TRAIN).sum()), int((subsets != TRAIN).sum())
        config, most = self._config, network.entry.most_views
        views = learnt * view_count(most, learnt, config.augment, config.head.views)
        views += held * min(_HELD_OUT_VIEWS, 2 * most)
        view *= network.view_cost
        # Turning and storing a view adds about a third to the trunk's own time.
        return read * (learnt + held * _HELD_OUT_READS) + 1.3 * view * views


def _costs(trunk: FrozenTrunk, rows: np.ndarray) -> tuple[float, float]:
    """The seconds to read an image, and for SieveNet's view of it at 64 px."""
    read, view = trunk.features.costs(rows)
    return read, view / trunk.settings.view_cost
