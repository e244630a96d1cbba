"""Shares the minutes that a user allows between fine-tuning and everything after it."""

import math
import time

import numpy as np

from taxasieve.data.errors import log
from taxasieve.training.config import Config, Network
from taxasieve.training.features import Features
from taxasieve.training.heads.learning import affordable_views, head_schedule
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.splits import TRAIN

# What a step of a head, an image's share of the report, and the rest of the report cost, each in
# views of one image at 64 px. They are on the high side.
_STEP, _REPORTED, _REPORT = 50, 1, 100_000
# Likewise a view by ResNet-18, and exporting it.
_TIMM_VIEW, _TIMM_EXPORT = 2, 200_000
# The views that a validation or test image gets, on average.
_HELD_OUT_VIEWS = 4
_COMPANIONS_SHARE = 0.35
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

    def affordable(self, features: Features, subsets: np.ndarray) -> Config:
        """The settings without companions from timm, if those would crowd out the fine-tuning."""
        config, rows = self._config, np.flatnonzero(subsets == TRAIN)
        work = sum(
            self._work(each, len(rows), subsets) + _TIMM_EXPORT
            for each in config.companions
            if not each.ours
        )
        minutes = work and work * _seconds_a_view(features, rows) / 60 / _COMPANIONS_SHARE
        if config.minutes is None or minutes <= config.minutes:
            return config
        log.info(
            f"With --minutes {math.ceil(1.1 * minutes)} or more, a second kind of network joins in."
        )
        return self.alone()

    def alone(self) -> Config:
        """Go on with our own networks only."""
        ours = tuple(each for each in self._config.companions if each.ours)
        self._config = self._config.model_copy(update={"companions": ours})
        return self._config

    def _work(self, network: Network, learnt: int, subsets: np.ndarray) -> float:
        """Of running a trunk on all images, in views."""
        views = learnt * affordable_views(learnt, self._config.head.views)
        views += int((subsets != TRAIN).sum()) * _HELD_OUT_VIEWS
        work = views * (network.size / 64) ** 2
        return work if network.ours else _TIMM_VIEW * work

    def for_tuning(self, features: Features, task: TrainingTask, subsets: np.ndarray) -> float:
        """The seconds that the next fine-tuning may take, or 0 if too few are left."""
        config = self._config
        steps = head_schedule(config, task).epochs * task.steps(config.head.batch)
        work = sum(self._work(each, len(np.unique(task.rows)), subsets) for each in config.networks)
        work += _STEP * steps * (len(config.networks) + _FOLDS) + _REPORTED * len(subsets) + _REPORT
        rest = work * _seconds_a_view(features, task.rows)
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


def _seconds_a_view(features: Features, rows: np.ndarray) -> float:
    return features.seconds_a_view(rows, affordable_views(len(rows), 8)) / (features.size / 64) ** 2
