"""What a network is shown and how it is scored, whether its trunk is frozen or not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from taxasieve.data.files import digest
from taxasieve.training.torch import losses

BACKGROUND = -1


@dataclass(kw_only=True)
class TrainingTask:
    """A list of entries, shown in random order. An image can be entered several times."""

    rows: np.ndarray
    answers: np.ndarray
    outputs: int
    # The entries from this one on are extra copies, which get further augmentation.
    originals: int
    copy_augment: tuple[str, ...] = ()
    loss: Callable[[Tensor, Tensor], Tensor] = losses.cross_entropy
    # What the loss knows beyond the configuration: how much each class matters.
    importance: list[float] | None = None
    # An open-ended task decides itself when to stop, so it keeps a constant learning rate.
    open_ended = False

    def steps(self, batch: int) -> int:
        return max(1, len(self.rows) // batch)

    def batches(self, batch: int, rng: np.random.Generator) -> list[np.ndarray]:
        """One epoch, as arrays of entry numbers."""
        return np.array_split(rng.permutation(len(self.rows)), self.steps(batch))

    def objective(self, logits: Tensor, entries: np.ndarray) -> Tensor:
        return self.loss(logits, torch.from_numpy(self.answers[entries]).to(logits.device))

    def end_epoch(self) -> bool:
        """True to stop early."""
        return False

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold of the task itself."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass

    def name(self, keys: np.ndarray) -> str:
        """Differs between tasks that would teach something different."""
        shown = keys[self.rows].tobytes(), self.answers.tobytes(), self.importance
        return digest(type(self).__name__, *shown, self.outputs, self.originals, self.copy_augment)


@dataclass(kw_only=True)
class OutlierExposure(TrainingTask):
    """Each step shows 64 target and 64 background images, whatever the schedule's batch."""

    alpha: float
    half = 64

    def __post_init__(self) -> None:
        self.background = np.flatnonzero(self.answers == BACKGROUND)
        self.targets = np.flatnonzero(self.answers != BACKGROUND)

    def steps(self, batch: int) -> int:
        return max(1, max(len(self.targets), len(self.background)) // self.half)

    def batches(self, batch: int, rng: np.random.Generator) -> list[np.ndarray]:
        shape = (self.steps(batch), self.half)
        targets = np.resize(rng.permutation(self.targets), shape)
        return list(np.hstack([targets, self._draw_background(shape, rng)]))

    def _draw_background(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return np.resize(rng.permutation(self.background), shape)

    def objective(self, logits: Tensor, entries: np.ndarray) -> Tensor:
        answers = torch.from_numpy(self.answers[entries]).to(logits.device)
        other = answers == BACKGROUND
        weights = self._weigh(logits[other], entries[self.answers[entries] == BACKGROUND])
        return losses.outlier_exposure(
            logits[~other], answers[~other], logits[other], weights, alpha=self.alpha
        )

    def _weigh(self, logits: Tensor, entries: np.ndarray) -> Tensor | None:
        return None


@dataclass(kw_only=True)
class WeightLearning(OutlierExposure):
    """Phase 1 of Background Resampling: each background image has a weight w = softplus(u).

    The network descends on the w-weighted background term while u ascends on it. Images are drawn
    in proportion to sqrt(w) and weighted by sqrt(w), which together weigh them by w.
    """

    open_ended = True
    patience = 10
    history: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._u = torch.zeros(len(self.background), requires_grad=True)
        self._ascent = torch.optim.SGD([self._u], lr=100, momentum=0.9, maximize=True)
        self._terms: list[float] = []

    @property
    def weights(self) -> np.ndarray:
        """One for each background entry, in order."""
        return functional.softplus(self._u.detach().double()).numpy()

    def _draw_background(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        chances = np.sqrt(self.weights)
        return rng.choice(self.background, shape, p=chances / chances.sum())

    def _weigh(self, logits: Tensor, entries: np.ndarray) -> Tensor:
        u = self._u[torch.from_numpy(np.searchsorted(self.background, entries))]
        roots = (functional.softplus(u) + 1e-12).sqrt()
        term = (roots * losses.background_penalty(logits.detach()).cpu()).sum() / roots.sum()
        self._ascent.zero_grad()
        (self.alpha * term).backward()
        self._ascent.step()
        self._terms.append(term.item())
        return roots.detach().to(logits.device)

    def end_epoch(self) -> bool:
        self.history.append(float(np.mean(self._terms)))
        self._terms = []
        return len(self.history) - 1 - int(np.argmin(self.history)) >= self.patience

    def state(self) -> dict[str, Any]:
        return {"u": self._u.detach(), "ascent": self._ascent.state_dict(), "history": self.history}

    def restore(self, state: dict[str, Any]) -> None:
        self._u.data.copy_(state["u"])
        self._ascent.load_state_dict(state["ascent"])
        self.history = state["history"]
