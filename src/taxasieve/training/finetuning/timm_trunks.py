"""Trunks from timm: as they come, or fine-tuned together with a head."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.core.files import digest
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.config import Config, FineTuning, Network
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.features import Features
from taxasieve.training.finetuning.devices import best_device
from taxasieve.training.finetuning.distributed import run_in_processes
from taxasieve.training.finetuning.freezing import calibration_keys, freeze
from taxasieve.training.finetuning.inputs import PixelInputs
from taxasieve.training.finetuning.loop import Job
from taxasieve.training.finetuning.networks import Head, Trunk, Whole
from taxasieve.training.heads.head import Head as TrainedHead
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.probes import check_rows, expected_macro_f1, probe
from taxasieve.training.trunks import RECORD, FrozenTrunk, lesson_name, trunk_name

# The share of an int8 trunk's calibration images that must be present for it to be reused.
_SAME_DATA = 0.5


class TimmTrunks:
    def __init__(self, image_set: ImageSet, cache: Path, threads: int, reuse: bool = False) -> None:
        """With `reuse`, an int8 trunk that was made for other splits of these images will do."""
        self._image_set, self._cache, self._threads, self._reuse = image_set, cache, threads, reuse
        torch.set_num_threads(threads)

    def pretrained(self, network: Network, seed: int, subsets: np.ndarray) -> FrozenTrunk:
        name = trunk_name(network, seed, self._image_set.colour)
        build = partial(self._new_trunk, network, seed)
        return self._frozen(name, network, subsets, build, partial(probe, subsets))

    def tuned(
        self, network: Network, task: TrainingTask, config: Config, subsets: np.ndarray
    ) -> tuple[FrozenTrunk, TrainedHead | None]:
        """Only the papers' plain design keeps its head.

        Any other gets a new one on the int8 features, which makes up for what quantising changes.
        """
        whole, name = self.fine_tune(network, task, config)
        head = whole.head.in_numpy() if network.design == "plain" else None
        judge = partial(_judge_head, head, task, subsets) if head else partial(probe, subsets)
        return self._frozen(name, network, subsets, lambda: whole.trunk, judge), head

    def fine_tune(self, network: Network, task: TrainingTask, config: Config) -> tuple[Whole, str]:
        """Train a trunk and a head together. Also returns a name for the result."""
        images, schedule = self._image_set, _affordable(network.fine_tuning, task)
        start = trunk_name(network, config.seed, images.colour)
        trunk = self._new_trunk(network, config.seed)
        trunk.freeze(schedule.frozen_stages)
        augment = [*config.augment, *schedule.augment]
        inputs = PixelInputs(images, task, augment, network.size, self._threads)
        torch.manual_seed(config.seed)
        head = Head(trunk.width, task.outputs, config.head, network.design == "plain")
        if not head.plain:
            rng = np.random.default_rng(0)
            pixels, sizes = next(inputs.load([rng.permutation(len(task.rows))[:256]], rng))
            with torch.no_grad():
                head.standardise(torch.cat([trunk(batch) for batch in pixels.split(16)]), sizes)
        whole = Whole(trunk, head).to(memory_format=torch.channels_last)
        name = lesson_name(start, task.name(images.keys), config, schedule)
        job = Job(
            whole, task, inputs, schedule, config.seed, self._cache / f"checkpoints/{name}.pt"
        )
        # Weights of background images are learnt in one place, so that task is not shared out.
        processes = 1 if task.open_ended else schedule.processes or torch.cuda.device_count()
        with progress.task(task.description("Fine-tuning"), job.steps) as advance:
            if processes > 1:
                run_in_processes(job, processes, self._threads, advance)
            else:
                job.run(advance)
        return whole, name

    def _new_trunk(self, network: Network, seed: int) -> Trunk:
        torch.manual_seed(seed)
        return Trunk(network, self._image_set.colour)

    def _frozen(
        self,
        name: str,
        network: Network,
        subsets: np.ndarray,
        build: Callable[[], Trunk],
        judge: Callable[[Features], float | None],
    ) -> FrozenTrunk:
        folder = self._folder(name, network, subsets)
        if not (folder / RECORD).exists():
            rows = np.flatnonzero(subsets == TRAIN)
            freeze(build(), folder, network, self._image_set, rows, self._threads, judge)
        return FrozenTrunk.open(folder, network, self._image_set, self._threads)

    def _folder(self, name: str, network: Network, subsets: np.ndarray) -> Path:
        """Quantising and its check depend on the images, so an int8 trunk is named by them too."""
        home, keys = self._cache / "trunks", self._image_set.keys
        if not network.int8:
            return home / name
        for record in sorted(home.glob(f"{name}-*/{RECORD}")) if self._reuse else ():
            if np.isin(calibration_keys(record.parent), keys).mean() >= _SAME_DATA:
                return record.parent
        rows = np.concatenate([check_rows(self._image_set, subsets, s) for s in (TRAIN, VAL)])
        labels = self._image_set.items["label"][rows].to_list()
        return home / f"{name}-{digest(keys[rows].tobytes(), subsets[rows].tobytes(), labels)}"


def _judge_head(
    head: TrainedHead, task: TrainingTask, subsets: np.ndarray, features: Features
) -> float | None:
    """The validation macro F1 of a head that was trained with the float trunk."""
    images = features.image_set
    labels = images.items["label"].fill_null("").to_numpy()
    answer = dict(zip(labels[task.rows], task.answers.tolist(), strict=True))
    val = check_rows(images, subsets, VAL)
    val = val[[label in answer for label in labels[val]]] if len(val) else val
    if len(val) == 0:
        return None
    logits = head.logits(head.embed(features.get(val)[0], images.sizes[val]))
    if task.answers.min() < 0:
        # Outlier Exposure has no output for background; it gets one here, at the mean or at 0.
        logits = np.c_[logits, logits.mean(1) * (task.outputs > 1) + 1]
    truth = np.array([answer[label] for label in labels[val]]) % logits.shape[1]
    return expected_macro_f1(softmax(logits, 1), truth)


def _affordable(schedule: FineTuning, task: TrainingTask) -> FineTuning:
    if not schedule.cpu_images or best_device() != "cpu":
        return schedule
    epochs = max(1, schedule.cpu_images // (task.steps(schedule.batch) * schedule.batch))
    if epochs >= schedule.epochs:
        return schedule
    log.info(f"Without a GPU, fine-tuning is cut from {schedule.epochs} to {epochs} epochs.")
    return schedule.model_copy(update={"epochs": epochs})
