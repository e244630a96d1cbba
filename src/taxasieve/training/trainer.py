"""Trains networks on one set of images, sharing trunks and features through a cache folder."""

import copy
import json
import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import digest
from taxasieve.imaging.image_set import ImageSet
from taxasieve.networks.trunk import Trunk
from taxasieve.training.budget import Budget
from taxasieve.training.config import Config, Network, Schedule
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.heads.discriminant import fit_discriminant
from taxasieve.training.heads.fitting import FeatureInputs, fit, head_schedule
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.probes import check_rows, probe, score_head
from taxasieve.training.trunks import (
    CALIBRATION_KEYS,
    RECORD,
    FrozenTrunk,
    Judge,
    freeze,
    trunk_name,
)

if TYPE_CHECKING:
    from taxasieve.training.finetuning.by_epochs import EpochTuning
    from taxasieve.training.finetuning.tuning import Tuning

# The share of an int8 trunk's calibration images that must be present for it to be reused.
_SAME_DATA = 0.5
_LINEAR_RATE = 5e-4


class TrunkAndHead(NamedTuple):
    trunk: FrozenTrunk
    head: Head


class Trainer:
    # One in this many training images goes into a classifier's measure of novelty.
    familiar_stride = 1
    # Without one for the whole run, each fine-tuning starts its own clock.
    budget: Budget | None = None

    def __init__(self, image_set: ImageSet, cache: Path, threads: int, reuse: bool = False) -> None:
        """With `reuse`, an int8 trunk that was made for other splits of these images will do."""
        self._reuse = reuse
        self.image_set, self.cache, self.threads = image_set, cache, threads
        self._pretrained: dict[tuple[Network, int | None], FrozenTrunk] = {}

    def begin(self, config: Config, subsets: np.ndarray, start: float) -> Config:
        """Start a whole run's budget. Return the settings, less companions that it cannot have.

        Beside a timed fine-tuning, another kind of network is left out if it is too slow or cannot
        be loaded.
        """
        self.budget = Budget(config, start)
        if not config.network.timed:
            return config
        config = self.budget.affordable(self.pretrained(config.network, config, subsets), subsets)
        for network in config.companions:
            try:
                self.pretrained(network, config, subsets)
            except TaxasieveError as error:
                log.warning(
                    f"The model is made without {network.backbone}, and is less accurate. {error}"
                )
                return self.budget.alone()
        return config

    def learn(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> TrunkAndHead:
        """Fit a network to a task: its head, or first all of it if it is fine-tuned."""
        if network.timed:
            trunk, head = self._tuned_in_time(network, task, config, subsets), None
        elif network.fine_tuning.epochs:
            trunk, head = self._tuned_by_epochs(network, task, config, subsets)
        else:
            trunk, head = self.pretrained(network, config, subsets), None
        # A new head on the int8 features makes up for what quantising changes.
        return TrunkAndHead(trunk, head or self.train_head(trunk, task, config))

    def pretrained(self, network: Network, config: Config, subsets: np.ndarray) -> FrozenTrunk:
        """The network's trunk without fine-tuning."""
        network, colour = network.frozen(), self.image_set.colour
        key = network, None if network.pretrained else config.seed
        if key not in self._pretrained:
            folder = self._folder(trunk_name(network, config.seed, colour), network, subsets)
            trunk = network.trunk(colour, config.seed, self.threads)
            judge = partial(probe, subsets)
            self._pretrained[key] = self._frozen(trunk, network, folder, subsets, judge)
        return self._pretrained[key]

    def epoch_tuning(
        self, network: Network, task: TrainingTask, config: Config
    ) -> tuple["EpochTuning", Path]:
        """A timm network's fine-tuning, ready to `run`, and its checkpoint. This loads PyTorch."""
        from taxasieve.training.finetuning.by_epochs import EpochTuning

        images = self.image_set
        trunk: Any = network.trunk(images.colour, config.seed, self.threads)
        tuning = EpochTuning(trunk, network.fine_tuning, images, task, config)
        start = trunk_name(network, config.seed, images.colour)
        return tuning, self._checkpoint(start, task, config, tuning.schedule).with_suffix(".pt")

    def _tuned_by_epochs(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> tuple[FrozenTrunk, Head | None]:
        """Its checkpoint is kept, since that holds a head or serves for further splits."""
        tuning, checkpoint = self.epoch_tuning(network, task, config)
        folder = self._folder(checkpoint.stem, network, subsets)
        if network.design != "plain" and (trunk := self._tuned_before(folder, network)):
            return trunk, None
        head = tuning.run(checkpoint, math.inf)
        judge = partial(score_head, head, task, subsets) if head else partial(probe, subsets)
        return self._frozen(tuning.trunk, network, folder, subsets, judge), head

    def _tuned_in_time(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> FrozenTrunk:
        colour = self.image_set.colour
        # It draws rare classes more often only where priors are adjusted.
        name = digest(trunk_name(network, config.seed, colour), bool(config.prior_strength))
        checkpoint = self._checkpoint(name, task, config, network.fine_tuning).with_suffix(".pt")
        folder = self._folder(checkpoint.stem, network, subsets)
        if trunk := self._tuned_before(folder, network):
            return trunk
        start = self.pretrained(network, config, subsets)
        # Preparing takes time too, so the budget is asked only afterwards.
        tuning = self._timed_tuning(network, start, task, config)
        if (seconds := (self.budget or Budget(config)).for_tuning(start, task, subsets)) <= 0:
            return start
        tuning.run(checkpoint, seconds)
        trunk = self._frozen(tuning.trunk, network, folder, subsets, partial(probe, subsets))
        checkpoint.unlink(missing_ok=True)
        return trunk

    def _timed_tuning(
        self, network: Network, start: FrozenTrunk, task: TrainingTask, config: Config
    ) -> "Tuning":
        from taxasieve.training.finetuning.dinov2 import DinoV2Tuning
        from taxasieve.training.finetuning.sievenet import SieveNetTuning

        trunk: Any = network.trunk(self.image_set.colour, config.seed, self.threads)
        given = trunk, network.fine_tuning, self.image_set, task, config
        if trunk.tuning == "sievenet":
            return SieveNetTuning(*given)
        linear = config.head.model_copy(update={"hidden": 0, "rate": _LINEAR_RATE})
        head = self.train_head(start, task, config.model_copy(update={"head": linear}))
        return DinoV2Tuning(*given, head)

    def _tuned_before(self, folder: Path, network: Network) -> FrozenTrunk | None:
        if not (folder / RECORD).exists():
            return None
        if self.budget:
            self.budget.pass_on()
        return FrozenTrunk(folder, network, self.image_set, self.threads)

    def _frozen(
        self, trunk: Trunk, network: Network, folder: Path, subsets: np.ndarray, judge: Judge
    ) -> FrozenTrunk:
        if not (folder / RECORD).exists():
            freeze(trunk, folder, self.image_set, np.flatnonzero(subsets == TRAIN), judge)
        return FrozenTrunk(folder, network, self.image_set, self.threads)

    def _folder(self, name: str, network: Network, subsets: np.ndarray) -> Path:
        """A checked int8 graph depends on the images, so its folder is named by them too."""
        home, keys = self.cache / "trunks", self.image_set.keys
        if not (network.int8 and network.entry.checks_int8):
            return home / name
        for record in sorted(home.glob(f"{name}-*/{RECORD}")) if self._reuse else ():
            used = np.array(json.loads(record.with_name(CALIBRATION_KEYS).read_bytes()), np.uint64)
            if np.isin(used, keys).mean() >= _SAME_DATA:
                return record.parent
        rows = np.concatenate([check_rows(self.image_set, subsets, s) for s in (TRAIN, VAL)])
        labels = self.image_set.items["label"][rows].to_list()
        return home / f"{name}-{digest(keys[rows].tobytes(), subsets[rows].tobytes(), labels)}"

    def _checkpoint(
        self, trunk: str, task: TrainingTask, config: Config, schedule: Schedule
    ) -> Path:
        """Named by a hash of all that decides how a training ends. It has no suffix yet."""
        settings = config.model_dump(include={"seed", "augment", "head", "loss", "minutes"})
        shown = task.name(self.image_set.keys)
        name = digest(trunk, shown, settings, config.detector.alpha, schedule)
        return self.cache / "checkpoints" / name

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
            checkpoint = self._checkpoint(trunk.folder.name, task, config, schedule)
            checkpoint = checkpoint.with_suffix(".safetensors")
        steps = schedule.epochs * task.steps(schedule.batch)
        with (
            threadpool_limits(self.threads, "blas"),
            progress.task(task.description("Learning"), steps) as advance,
        ):
            fit(head, task, inputs, schedule, config, advance, checkpoint)
        return head

    def discriminant(
        self, trunk: FrozenTrunk, task: TrainingTask, config: Config, beside: Head
    ) -> Head:
        with threadpool_limits(self.threads, "blas"):
            return fit_discriminant(trunk.features, task, config, beside)
