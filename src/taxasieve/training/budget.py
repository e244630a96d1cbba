"""Shares the minutes that a user allows between fine-tuning and everything after it."""

import math
import time

import numpy as np

from taxasieve.data.errors import log
from taxasieve.training.config import Config
from taxasieve.training.features import Features
from taxasieve.training.heads.learning import affordable_views, head_schedule
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.splits import TRAIN

# What a step of a head, an image's share of the report, and the rest of the report cost, each in
# views of one image at 64 px. They are on the high side.
_STEP, _REPORTED, _REPORT = 50, 1, 100_000
# The folds' heads together take about this many times the steps of the model's own.
_FOLDS = 2
_LEAST_SECONDS = 10


class Budget:
    def __init__(self, config: Config, start: float | None = None) -> None:
        """`start` is a reading of `time.monotonic`."""
        self._config = config
        self._end = (start or time.monotonic()) + 60 * (config.minutes or math.inf)
        teams = len(config.detector.targets) if config.detector.per_target else 1
        self._tunings = teams * sum(each.fine_tuning.epochs > 0 for each in config.networks)

    def for_tuning(self, features: Features, task: TrainingTask, subsets: np.ndarray) -> float:
        """The seconds that the next fine-tuning may take, or 0 if too few are left."""
        config, learnt = self._config, len(np.unique(task.rows))
        views = learnt * affordable_views(learnt, config.head.views)
        views += (subsets != TRAIN).sum() * max(config.views, config.detector.views)
        steps = head_schedule(config, task).epochs * task.steps(config.head.batch)
        networks = sum((each.size / 64) ** 2 for each in config.networks)
        heads = len(config.networks) + _FOLDS
        work = networks * views + _STEP * steps * heads + _REPORTED * len(subsets) + _REPORT
        rest = work * features.seconds_a_view(task.rows) / (features.size / 64) ** 2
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
