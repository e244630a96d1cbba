"""Fine-tunes a timm trunk with AdamW for whole epochs, on CPUs or GPUs."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.core.threads import threaded
from taxasieve.imaging.augmentation import render_at_random
from taxasieve.networks.timm.trunk import Timm
from taxasieve.training.config import FineTuning
from taxasieve.training.finetuning.distributed import run_in_processes
from taxasieve.training.finetuning.loop import PARTS, best_device, suits_bfloat16
from taxasieve.training.finetuning.tuning import TunedHead, Tuning
from taxasieve.training.heads.fitting import learning_rate
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.tasks import TrainingTask

logging.getLogger("accelerate").setLevel(logging.ERROR)
# Some entries of a task, with their augmented frames and their sizes.
Batch = tuple[np.ndarray, Tensor, Tensor]


class TrunkWithHead(nn.Module):
    def __init__(self, trunk: nn.Module, head: TunedHead) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    def forward(self, pixels: Tensor, sizes: Tensor) -> Tensor:
        return self.head(self.trunk(pixels), sizes)


@dataclass
class EpochTuning(Tuning):
    trunk: Timm

    def __post_init__(self) -> None:
        trunk, task, config = self.trunk, self.task, self.config
        self.schedule = schedule = _affordable(self.schedule, task)
        self._augment = [*config.augment, *schedule.augment]
        self.period = task.steps(schedule.batch)
        self.steps = schedule.epochs * self.period
        module, plain = trunk.module, trunk.settings.design == "plain"
        module.freeze(schedule.frozen_stages)
        torch.manual_seed(config.seed)
        self._head = TunedHead(module.width, task.outputs, config.head, plain)
        if not plain:
            rng = np.random.default_rng(0)
            _, pixels, sizes = next(self._load([rng.permutation(len(task.rows))[:256]], rng))
            with torch.no_grad():
                self._head.standardise(torch.cat(list(map(module, pixels.split(16)))), sizes)
        self.model = TrunkWithHead(module, self._head).to(memory_format=torch.channels_last)

    def run(self, checkpoint: Path, seconds: float) -> Head | None:
        """It has no time limit. Only the papers' plain design keeps its head."""
        # Weights of background images are learnt in one place, so that task is not shared out.
        processes = self.schedule.processes or torch.cuda.device_count()
        with progress.task(self.task.description("Fine-tuning"), PARTS) as advance:
            if processes > 1 and not self.task.open_ended:
                run_in_processes(self._work, checkpoint, processes, self.trunk.threads, advance)
            else:
                self._work(checkpoint, advance)
        return self._head.in_numpy() if self._head.plain else None

    def _work(self, checkpoint: Path, advance: progress.Advance) -> None:
        """In a group of processes, each takes its share of every batch."""
        self._accelerator = accelerator = _accelerator()
        self.model.to(accelerator.device)
        trainable = [each for each in self.model.parameters() if each.requires_grad]
        adam = torch.optim.AdamW(trainable, weight_decay=self.schedule.weight_decay, fused=True)
        self._forward, *self.optimisers = accelerator.prepare(self.model.train(), adam)
        self.train(checkpoint, advance, saves=accelerator.is_main_process)
        accelerator.unwrap_model(self._forward, keep_fp32_wrapper=False).cpu().eval()
        accelerator.end_training()

    def rates(self) -> list[float]:
        if self.task.open_ended:
            return [self.schedule.rate]
        epoch, place = divmod(self.step, self.period)
        return [learning_rate(self.schedule, epoch + place / self.period)]

    def differentiate(self) -> None:
        accelerator, (epoch, place) = self._accelerator, divmod(self.step, self.period)
        if place == 0:
            rank, rng = accelerator.process_index, np.random.default_rng([self.config.seed, epoch])
            batches = self.task.batches(self.schedule.batch, rng)
            rng = np.random.default_rng([self.config.seed, epoch, rank + 1])
            torch.manual_seed(int(rng.integers(2**62)))
            shares = [entries[rank :: accelerator.num_processes] for entries in batches]
            self._epoch = self._load(shares, rng)
        entries, *inputs = next(self._epoch)
        logits = self._forward(*(each.to(accelerator.device) for each in inputs))
        self.optimisers[0].zero_grad()
        accelerator.backward((logits * self.logit_gradient(logits, entries)).sum())

    def end_period(self) -> bool:
        return self.task.end_epoch()

    def state(self) -> dict[str, Tensor]:
        return {name: torch.tensor(each) for name, each in self.task.state().items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.task.restore({name: each.numpy() for name, each in state.items()})

    def _load(self, batches: Sequence[np.ndarray], rng: np.random.Generator) -> Iterator[Batch]:
        """Decode and augment afresh, on threads that run ahead of the network."""
        task, of_copies = self.task, [*self._augment, *self.task.copy_augment]

        def load(entries: np.ndarray, rng: np.random.Generator) -> Batch:
            rows, copies = task.rows[entries], entries >= task.originals
            frames = [
                render_at_random(each, of_copies if copy else self._augment, self.trunk.side, rng)
                for each, copy in zip(self.images.particles(rows), copies, strict=True)
            ]
            sizes = torch.from_numpy(self.images.sizes[rows])
            return entries, torch.from_numpy(np.concatenate(frames)), sizes

        jobs = zip(batches, rng.spawn(len(batches)), strict=True)
        return threaded(lambda job: load(*job), jobs, self.trunk.threads)


def _affordable(schedule: FineTuning, task: TrainingTask) -> FineTuning:
    if not schedule.cpu_images or best_device() != "cpu":
        return schedule
    epochs = max(1, schedule.cpu_images // (task.steps(schedule.batch) * schedule.batch))
    if epochs >= schedule.epochs:
        return schedule
    log.info(f"Without a GPU, fine-tuning is cut from {schedule.epochs} to {epochs} epochs.")
    return schedule.model_copy(update={"epochs": epochs})


def _accelerator() -> Accelerator:
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Accelerator(mixed_precision="bf16" if native else "fp16")
    if best_device() == "mps":
        return Accelerator(mixed_precision="no")
    return Accelerator(cpu=True, mixed_precision="bf16" if suits_bfloat16() else "no")
