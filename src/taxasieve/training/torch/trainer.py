"""Trains networks on one image_set, sharing trunks and features through a cache folder."""

import copy
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import taxasieve
from taxasieve.data import progress
from taxasieve.data.errors import log
from taxasieve.data.files import digest
from taxasieve.training.config import Config, FineTuning, Network, Schedule
from taxasieve.training.features import Features
from taxasieve.training.image_set import ImageSet
from taxasieve.training.splits import TRAIN, VAL
from taxasieve.training.torch.distributed import run_in_processes
from taxasieve.training.torch.inputs import FeatureInputs, Inputs, PixelInputs
from taxasieve.training.torch.loop import Job
from taxasieve.training.torch.networks import Head, Trunk, Whole, require_weights
from taxasieve.training.torch.tasks import TrainingTask
from taxasieve.training.torch.trunks import (
    RECORD,
    FrozenTrunk,
    calibration_keys,
    discriminant_probabilities,
    expected_macro_f1,
    freeze,
)

_CHECK_IMAGES = 3000
# The share of an int8 trunk's calibration images that must be present for it to be reused.
_SAME_DATA = 0.5


class TrunkAndHead(NamedTuple):
    trunk: FrozenTrunk
    head: Head


class Trainer:
    # One in this many training images goes into a classifier's measure of novelty.
    familiar_stride = 1

    def __init__(self, image_set: ImageSet, cache: Path, threads: int, reuse: bool = False) -> None:
        """With `reuse`, an int8 trunk that was made for other splits of these images will do."""
        self._reuse = reuse
        self.image_set, self.cache, self.threads = image_set, cache, threads
        self._trunks: dict[str, FrozenTrunk] = {}
        torch.set_num_threads(threads)

    def learn(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> TrunkAndHead:
        """Teach a task to a network: to its head, or first to all of it if it is fine-tuned."""
        if not network.fine_tuning.epochs:
            trunk = self.pretrained(network, config, subsets)
            return TrunkAndHead(trunk, self.train_head(trunk, task, config))
        whole, name = self.fine_tune(network, task, config)
        if network.design == "plain":
            judge = partial(self._judge_head, whole.head, task, subsets)
            return TrunkAndHead(
                self._frozen(name, network, subsets, lambda: whole.trunk, judge), whole.head
            )
        # A head trained on the int8 trunk's own features makes up for what quantising changes.
        trunk = self._frozen(
            name, network, subsets, lambda: whole.trunk, partial(self._probe, subsets)
        )
        return TrunkAndHead(trunk, self.train_head(trunk, task, config))

    def pretrained(self, network: Network, config: Config, subsets: np.ndarray) -> FrozenTrunk:
        """The network's trunk as it comes."""
        build = partial(self._new_trunk, network, config.seed)
        name = self._trunk_name(network, config.seed)
        return self._frozen(name, network, subsets, build, partial(self._probe, subsets))

    def train_head(
        self,
        trunk: FrozenTrunk,
        task: TrainingTask,
        config: Config,
        start: Head | None = None,
        schedule: Schedule | None = None,
    ) -> Head:
        """Train a new head on a frozen trunk, or go on from a copy of `start`."""
        settings = config.head
        inputs = FeatureInputs(trunk.features, task, config.augment, settings.views)
        if start is None:
            head = self._new_head(trunk.features.width, trunk.settings, task, config)
            head.standardise(*_sample(inputs, task, 4096))
        else:
            head = copy.deepcopy(start)
        if schedule is None:
            steps = task.steps(settings.batch)
            epochs = min(
                max(settings.epochs, settings.min_steps // steps), settings.max_steps // steps
            )
            schedule = settings.model_copy(update={"epochs": max(1, epochs)})
        job = Job(head, task, inputs, schedule, config.seed)
        if task.open_ended:
            job.checkpoint = self._checkpoint(trunk.folder.name, task, config, schedule)
        with progress.task(_description(task, "Learning"), job.steps) as advance:
            job.run(advance)
        return head

    def fine_tune(self, network: Network, task: TrainingTask, config: Config) -> tuple[Whole, str]:
        """Train a trunk and a head together. Also returns a name for the result."""
        schedule = _affordable(network.fine_tuning, task)
        trunk = self._new_trunk(network, config.seed)
        trunk.freeze(schedule.frozen_stages)
        augment = [*config.augment, *schedule.augment]
        inputs = PixelInputs(self.image_set, task, augment, network.size, self.threads)
        head = self._new_head(trunk.width, network, task, config)
        if not head.plain:
            pixels, sizes = _sample(inputs, task, 256)
            with torch.no_grad():
                head.standardise(torch.cat([trunk(batch) for batch in pixels.split(16)]), sizes)
        whole = Whole(trunk, head).to(memory_format=torch.channels_last)
        checkpoint = self._checkpoint(
            self._trunk_name(network, config.seed), task, config, schedule
        )
        job = Job(whole, task, inputs, schedule, config.seed, checkpoint)
        # Weights of background images are learnt in one place, so that task is not shared out.
        processes = 1 if task.open_ended else schedule.processes or torch.cuda.device_count()
        with progress.task(_description(task, "Fine-tuning"), job.steps) as advance:
            if processes > 1:
                run_in_processes(job, processes, self.threads, advance)
            else:
                job.run(advance)
        return whole, checkpoint.stem

    def _new_trunk(self, network: Network, seed: int) -> Trunk:
        torch.manual_seed(seed)
        return Trunk(network, self.image_set.colour)

    def _new_head(self, width: int, network: Network, task: TrainingTask, config: Config) -> Head:
        torch.manual_seed(config.seed)
        return Head(width, task.outputs, config.head, network.design == "plain")

    def _trunk_name(self, network: Network, seed: int) -> str:
        require_weights(network)
        weights = network.weights and hashlib.sha256(Path(network.weights).read_bytes()).hexdigest()
        settings = network.model_dump(exclude={"weights", "fine_tuning"})
        random_start = None if network.pretrained else seed
        return digest(taxasieve.__version__, settings, weights, random_start, self.image_set.colour)

    def _checkpoint(
        self, trunk: str, task: TrainingTask, config: Config, schedule: Schedule
    ) -> Path:
        taught = config.model_dump(include={"seed", "augment", "head", "loss"})
        name = digest(
            trunk, task.name(self.image_set.keys), taught, config.detector.alpha, schedule
        )
        return self.cache / "checkpoints" / f"{name}.pt"

    def _frozen(
        self,
        name: str,
        network: Network,
        subsets: np.ndarray,
        build: Callable[[], Trunk],
        judge: Callable[[Features], float | None],
    ) -> FrozenTrunk:
        if name not in self._trunks:
            folder = self._trunk_folder(name, network, subsets)
            if not (folder / RECORD).exists():
                rows = np.flatnonzero(subsets == TRAIN)
                freeze(build(), folder, network, self.image_set, rows, self.threads, judge)
            self._trunks[name] = FrozenTrunk.open(folder, network, self.image_set, self.threads)
        return self._trunks[name]

    def _trunk_folder(self, name: str, network: Network, subsets: np.ndarray) -> Path:
        """Quantising and its check depend on the images, so an int8 trunk is named by them too."""
        home, keys = self.cache / "trunks", self.image_set.keys
        if not network.int8:
            return home / name
        for record in sorted(home.glob(f"{name}-*/{RECORD}")) if self._reuse else ():
            if np.isin(calibration_keys(record.parent), keys).mean() >= _SAME_DATA:
                return record.parent
        rows = np.r_[self._check_rows(subsets, TRAIN), self._check_rows(subsets, VAL)]
        labels = self.image_set.items["label"][rows].to_list()
        return home / f"{name}-{digest(keys[rows].tobytes(), subsets[rows].tobytes(), labels)}"

    def _check_rows(self, subsets: np.ndarray, subset: int) -> np.ndarray:
        rows = np.flatnonzero(subsets == subset)
        return np.sort(rows[np.argsort(self.image_set.keys[rows])[:_CHECK_IMAGES]])

    def _probe(self, subsets: np.ndarray, features: Features) -> float | None:
        """The validation macro F1 of a linear discriminant, which has no luck of training."""
        labels = self.image_set.items["label"].rank("dense").fill_null(0).to_numpy().astype(int)
        train, val = self._check_rows(subsets, TRAIN), self._check_rows(subsets, VAL)
        classes, truth = np.unique(labels[train], return_inverse=True)
        val = val[np.isin(labels[val], classes)]
        if len(val) == 0 or not 1 < len(classes) < len(train):
            return None
        known, new = (features.get(rows)[0].astype(np.float32) for rows in (train, val))
        answers = np.searchsorted(classes, labels[val])
        probabilities = discriminant_probabilities(known, truth, new, answers)
        return expected_macro_f1(probabilities, answers)

    def _judge_head(
        self, head: Head, task: TrainingTask, subsets: np.ndarray, features: Features
    ) -> float | None:
        """The validation macro F1 of a head that was trained with the float trunk."""
        labels = self.image_set.items["label"].fill_null("").to_numpy()
        answer = dict(zip(labels[task.rows], task.answers.tolist(), strict=True))
        val = self._check_rows(subsets, VAL)
        val = val[[label in answer for label in labels[val]]] if len(val) else val
        if len(val) == 0:
            return None
        with torch.no_grad():
            logits = head(
                torch.from_numpy(features.get(val)[0]), torch.from_numpy(self.image_set.sizes[val])
            )
        # Outlier Exposure has no output for background; it gets one here, at the mean or at 0.
        rest = logits.mean(1, keepdim=True) * (task.outputs > 1) + 1
        if task.answers.min() < 0:
            logits = torch.cat([logits, rest], 1)
        truth = np.array([answer[label] for label in labels[val]]) % logits.shape[1]
        return expected_macro_f1(logits.softmax(1).numpy(), truth)


def _description(task: TrainingTask, usual: str) -> str:
    return "Weighing the background" if task.open_ended else usual


def _sample(inputs: Inputs, task: TrainingTask, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    rng = np.random.default_rng(0)
    return next(inputs.load([rng.permutation(len(task.rows))[:count]], rng))


def _affordable(schedule: FineTuning, task: TrainingTask) -> FineTuning:
    if not schedule.cpu_images or torch.cuda.is_available():
        return schedule
    epochs = max(1, schedule.cpu_images // (task.steps(schedule.batch) * schedule.batch))
    if epochs >= schedule.epochs:
        return schedule
    log.info(f"Without a GPU, fine-tuning is cut from {schedule.epochs} to {epochs} epochs.")
    return schedule.model_copy(update={"epochs": epochs})
