"""Trains networks on one set of images, sharing trunks and features through a cache folder."""

import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.budget import Budget
from taxasieve.training.config import Config, Network, Schedule
from taxasieve.training.heads.fitting import FeatureInputs, fit, head_schedule
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.sievenet import export, weights
from taxasieve.training.trunks import RECORD, FrozenTrunk, lesson_name, trunk_name

if TYPE_CHECKING:
    from taxasieve.training.finetuning.timm_trunks import TimmTrunks


class TrunkAndHead(NamedTuple):
    trunk: FrozenTrunk
    head: Head


class Trainer:
    """PyTorch is loaded only for fine-tuning and for timm's trunks."""

    # One in this many training images goes into a classifier's measure of novelty.
    familiar_stride = 1
    # Without one for the whole run, each fine-tuning starts its own clock.
    budget: Budget | None = None

    def __init__(self, image_set: ImageSet, cache: Path, threads: int, reuse: bool = False) -> None:
        """With `reuse`, an int8 trunk that was made for other splits of these images will do."""
        self._reuse = reuse
        self.image_set, self.cache, self.threads = image_set, cache, threads
        self._trunks: dict[str, FrozenTrunk] = {}

    @cached_property
    def timm(self) -> "TimmTrunks":
        from taxasieve.training.finetuning.timm_trunks import TimmTrunks

        return TimmTrunks(self.image_set, self.cache, self.threads, self._reuse)

    def begin(self, config: Config, subsets: np.ndarray, start: float) -> Config:
        """Start a whole run's budget. Return the settings, less companions that it cannot have.

        Beside SieveNet's fine-tuning, one from timm is left out if it is too slow or cannot load.
        """
        self.budget = Budget(config, start)
        if not (config.network.ours and config.network.fine_tuning.epochs):
            return config
        config = self.budget.affordable(
            self.pretrained(config.network, config, subsets).features, subsets
        )
        try:
            for network in config.companions:
                self.pretrained(network, config, subsets)
        except TaxasieveError as error:
            reason = str(error).partition(" Check the")[0]
            log.warning(f"{reason} The model is made without that network, and is less accurate.")
            return self.budget.alone()
        return config

    def learn(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> TrunkAndHead:
        """Teach a task to a network: to its head, or first to all of it if it is fine-tuned."""
        head = None
        if not network.fine_tuning.epochs:
            trunk = self.pretrained(network, config, subsets)
        elif network.ours:
            trunk = self._tuned(network, task, config, subsets)
        else:
            trunk, head = self.timm.tuned(network, task, config, subsets)
        return TrunkAndHead(trunk, head or self.train_head(trunk, task, config))

    def pretrained(self, network: Network, config: Config, subsets: np.ndarray) -> FrozenTrunk:
        """The network's trunk as it comes."""
        network = network.frozen()
        name = trunk_name(network, config.seed, self.image_set.colour)
        if name not in self._trunks and network.ours:
            if not (self.cache / "trunks" / name / RECORD).exists():
                self._export(name, network, weights.load(network))
            self._trunks[name] = self._open(name, network)
        elif name not in self._trunks:
            self._trunks[name] = self.timm.pretrained(network, config.seed, subsets)
        return self._trunks[name]

    def _tuned(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> FrozenTrunk:
        from taxasieve.training.finetuning.tuning import Tuning

        start, images = self.pretrained(network, config, subsets), self.image_set
        name = lesson_name(start.folder.name, task.name(images.keys), config, network.fine_tuning)
        if not (self.cache / "trunks" / name / RECORD).exists():
            tuning = Tuning(images, network, task, config, self.threads)
            seconds = (self.budget or Budget(config)).for_tuning(start.features, task, subsets)
            if seconds <= 0:
                return start
            checkpoint = self.cache / "checkpoints" / f"{name}.pt"
            self._export(name, network, tuning.run(seconds, checkpoint))
            checkpoint.unlink(missing_ok=True)
        return self._open(name, network)

    def _export(self, name: str, network: Network, own: weights.Weights) -> None:
        export.freeze(own, self.cache / "trunks" / name, network, self.image_set.colour)

    def _open(self, name: str, network: Network) -> FrozenTrunk:
        return FrozenTrunk.open(self.cache / "trunks" / name, network, self.image_set, self.threads)

    def train_head(
        self,
        trunk: FrozenTrunk,
        task: TrainingTask,
        config: Config,
        start: Head | None = None,
        schedule: Schedule | None = None,
    ) -> Head:
        """Train a new head on a frozen trunk, or go on from a copy of `start`."""
        inputs = FeatureInputs(trunk.features, task, config.augment, config.head.views)
        plain = trunk.settings.design == "plain"
        head = copy.deepcopy(start) or Head.new(
            inputs.sample(4096), task.outputs, config.head, plain, config.seed
        )
        schedule, checkpoint = schedule or head_schedule(config, task), None
        if task.open_ended:
            name = lesson_name(trunk.folder.name, task.name(self.image_set.keys), config, schedule)
            checkpoint = self.cache / "checkpoints" / f"{name}.safetensors"
        steps = schedule.epochs * task.steps(schedule.batch)
        with (
            threadpool_limits(self.threads, "blas"),
            progress.task(task.description("Learning"), steps) as advance,
        ):
            fit(head, task, inputs, schedule, config, advance, checkpoint)
        return head
