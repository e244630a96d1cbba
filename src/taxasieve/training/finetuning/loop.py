"""The one loop that trains a PyTorch network, for fine-tuning and for pretraining."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from taxasieve.core import progress
from taxasieve.core.files import atomic

# Progress is reported in this many parts.
PARTS = 1000
_SAVE_SECONDS = 60


class Learner(ABC):
    """A model with its optimisers, and what one step of its training does.

    `step` counts the steps taken, and `done` runs from 0 to 1. A learner seeds its random draws
    from `step`, so that resuming changes nothing.
    """

    model: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    steps: float = math.inf
    # Training can stop early, or be saved, only after a multiple of this many steps.
    period = 1
    step, done = 0, 0.0

    @abstractmethod
    def differentiate(self) -> None:
        """Give each parameter its gradient on the next batch."""

    @abstractmethod
    def rates(self) -> Sequence[float]:
        """Each optimiser's learning rate for the next step."""

    def end_period(self) -> bool:
        """True to stop early."""
        return False

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint must hold beside the model and the optimisers."""
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:  # noqa: B027
        """Take back what `state` gave."""

    def train(
        self,
        checkpoint: Path,
        advance: progress.Advance,
        seconds: float = math.inf,
        saves: bool = True,
    ) -> None:
        """Go on from `checkpoint` until the steps or the seconds are used up."""
        self.resume(checkpoint)
        start = saved = time.monotonic()
        before = self.done
        advance(int(before * PARTS))
        while self.done < 1:
            self.differentiate()
            for optimiser, rate in zip(self.optimisers, self.rates(), strict=True):
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
            self.step += 1
            now, shown = time.monotonic(), int(self.done * PARTS)
            spent = before + (1 - before) * (now - start) / seconds
            pause = self.step % self.period == 0
            stop = pause and self.end_period()
            self.done = 1.0 if stop else min(1.0, max(self.step / self.steps, spent))
            if saves and (self.done == 1 or (pause and now - saved > _SAVE_SECONDS)):
                self._save(checkpoint)
                saved = now
            advance(int(self.done * PARTS) - shown)

    def _save(self, checkpoint: Path) -> None:
        saved = {
            "step": self.step,
            "done": self.done,
            "model": self.model.state_dict(),
            "optimisers": [each.state_dict() for each in self.optimisers if self.done < 1],
            "learner": self.state(),
        }
        with atomic(checkpoint) as temporary, temporary.open("wb") as file:
            torch.save(saved, file)

    def resume(self, checkpoint: Path) -> None:
        if checkpoint.exists():
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            self.step, self.done = saved["step"], saved["done"]
            self.model.load_state_dict(saved["model"])
            for optimiser, state in zip(self.optimisers, saved["optimisers"], strict=False):
                optimiser.load_state_dict(state)
            self.restore(saved["learner"])


@contextmanager
def piece_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that take whole pieces of a batch, which is faster than sharing every layer."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads) as pool:
            yield pool
    finally:
        torch.set_num_threads(before)


def sum_gradients(parameters: Sequence[Tensor], pieces: Iterable[Sequence[Tensor]]) -> None:
    """Give each parameter the sum of its gradients on the pieces of a batch."""
    for parameter, parts in zip(parameters, zip(*pieces, strict=True), strict=True):
        parameter.grad = torch.empty_like(parameter).copy_(sum(parts[1:], parts[0]))


def best_device() -> str:
    """An NVIDIA GPU, an Apple one, or else the CPU."""
    if has_gpu():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def suits_bfloat16() -> bool:
    """It halves the time with Intel's AMX, and with AVX-512 BF16 on AMD, which alone has SSE4a.

    On an Intel processor with only the latter, it takes 1.4 times as long as float32.
    """
    abilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return bool(
        abilities.get("amx_bf16") or (abilities.get("avx512_bf16") and abilities.get("sse4a"))
    )


def in_bfloat16(device: str) -> torch.autocast:
    """A context for the calling thread, on a processor where that halves a convolution's time."""
    return torch.autocast("cpu", torch.bfloat16, enabled=device == "cpu" and suits_bfloat16())


def has_gpu() -> bool:
    """Whether a cluster should give each fine-tuning a GPU, going by this machine."""
    return torch.cuda.is_available()
