"""The training loop of timm networks: on CPUs or GPUs, resumable by epoch."""

import io
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from taxasieve.core import progress
from taxasieve.core.files import write_bytes
from taxasieve.training.config import Schedule
from taxasieve.training.finetuning.devices import best_device
from taxasieve.training.finetuning.inputs import Inputs
from taxasieve.training.heads.fitting import learning_rate, require_finite
from taxasieve.training.heads.tasks import TrainingTask

logging.getLogger("accelerate").setLevel(logging.ERROR)


def _accelerator() -> Accelerator:
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Accelerator(mixed_precision="bf16" if native else "fp16")
    if best_device() == "mps":
        return Accelerator(mixed_precision="no")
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
                slopes = self.task.slopes(logits.float().numpy(force=True), batches[step])
                require_finite(slopes)
                optimiser.zero_grad()
                accelerator.backward(
                    (logits * torch.from_numpy(slopes).float().to(logits.device)).sum()
                )
                optimiser.step()
                advance(1)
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
                "task": {name: torch.tensor(each) for name, each in self.task.state().items()},
            }
            buffer = io.BytesIO()
            torch.save(state, buffer)
            write_bytes(self.checkpoint, buffer.getvalue())

    def _resume(self, adam: torch.optim.Optimizer) -> int:
        if self.checkpoint is None or not self.checkpoint.exists():
            return 0
        state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        self.model.load_state_dict(state["model"])
        self.task.restore({name: np.asarray(each) for name, each in state["task"].items()})
        if state["adam"] is not None:
            adam.load_state_dict(state["adam"])
        return int(state["epochs"])


def has_gpu() -> bool:
    """Whether a cluster should give each fine-tuning a GPU, going by this machine."""
    return torch.cuda.is_available()
