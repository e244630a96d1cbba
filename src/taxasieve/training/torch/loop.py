"""The one training loop: heads and whole networks, on CPUs or GPUs, resumable by epoch."""

import io
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from taxasieve.data import progress
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.files import write_bytes
from taxasieve.training.config import Config, Schedule
from taxasieve.training.torch.inputs import Inputs
from taxasieve.training.torch.tasks import TrainingTask

logging.getLogger("accelerate").setLevel(logging.ERROR)


def learning_rate(schedule: Schedule, epochs_done: float) -> float:
    """The rate after `epochs_done` epochs, which may be a fraction."""
    epoch = int(epochs_done)
    if schedule.decay == "halving":
        return schedule.rate * 0.5 ** (epoch // 10)
    if schedule.decay == "inception":
        # From the 11th epoch on, rate / 10 x exp(-0.1 e), where e is 1 in the 11th.
        return schedule.rate * (1 if epoch < 10 else 0.1 * math.exp(-0.1 * (epoch - 9)))
    done = epochs_done / schedule.epochs
    return schedule.rate * min(0.04 + done / 0.1, (1 + math.cos(math.pi * done)) / 2)


def _accelerator() -> Accelerator:
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Accelerator(mixed_precision="bf16" if native else "fp16")
    # Without matrix units, bfloat16 is slower than float32: by 1.4x on a Xeon with AVX-512 BF16.
    abilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    native = abilities.get("amx_bf16", False)
    return Accelerator(cpu=True, mixed_precision="bf16" if native else "no")


@dataclass
class Job:
    """Training one model. Each epoch has its own seed, so resuming changes nothing."""

    model: torch.nn.Module
    task: TrainingTask
    inputs: Inputs
    schedule: Schedule
    seed: int
    checkpoint: Path | None = None

    @property
    def steps(self) -> int:
        return self.schedule.epochs * self.task.steps(self.schedule.batch)

    def run(self, advance: progress.Advance) -> None:
        """Train `model` in place. In a group of processes, each takes its share of every batch."""
        accelerator = _accelerator()
        schedule, rank = self.schedule, accelerator.process_index
        self.model.to(accelerator.device)
        trainable = [each for each in self.model.parameters() if each.requires_grad]
        adam = torch.optim.AdamW(trainable, weight_decay=schedule.weight_decay, fused=True)
        start = self._resume(adam)
        advance(start * self.task.steps(schedule.batch))
        model, optimiser = accelerator.prepare(self.model.train(), adam)
        for epoch in range(start, schedule.epochs):
            batches = self.task.batches(schedule.batch, np.random.default_rng([self.seed, epoch]))
            batches = [entries[rank :: accelerator.num_processes] for entries in batches]
            rng = np.random.default_rng([self.seed, epoch, rank + 1])
            torch.manual_seed(int(rng.integers(2**62)))
            for step, tensors in enumerate(self.inputs.load(batches, rng)):
                rate = learning_rate(schedule, epoch + step / len(batches))
                optimiser.param_groups[0]["lr"] = schedule.rate if self.task.open_ended else rate
                logits = model(*(tensor.to(accelerator.device) for tensor in tensors))
                loss = self.task.objective(logits, batches[step])
                optimiser.zero_grad()
                accelerator.backward(loss)
                optimiser.step()
                advance(1)
            if not loss.isfinite():
                raise TaxasieveError("Training diverged. Set a lower `rate` in the configuration.")
            stop = self.task.end_epoch()
            if rank == 0:
                self._save(adam, schedule.epochs if stop else epoch + 1)
            if stop:
                break
        accelerator.unwrap_model(model, keep_fp32_wrapper=False).cpu().eval()
        accelerator.end_training()

    def _save(self, adam: torch.optim.Optimizer, epochs_done: int) -> None:
        if self.checkpoint is not None:
            state = {
                "epochs": epochs_done,
                "model": self.model.state_dict(),
                "adam": adam.state_dict() if epochs_done < self.schedule.epochs else None,
                "task": self.task.state(),
            }
            buffer = io.BytesIO()
            torch.save(state, buffer)
            write_bytes(self.checkpoint, buffer.getvalue())

    def _resume(self, adam: torch.optim.Optimizer) -> int:
        if self.checkpoint is None or not self.checkpoint.exists():
            return 0
        state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        self.model.load_state_dict(state["model"])
        self.task.restore(state["task"])
        if state["adam"] is not None:
            adam.load_state_dict(state["adam"])
        return int(state["epochs"])


def wants_gpu(config: Config) -> bool:
    """Whether a cluster should give each training a GPU, going by this machine."""
    return bool(config.network.fine_tuning.epochs) and torch.cuda.is_available()
