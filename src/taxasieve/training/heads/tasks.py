"""What a network is shown and how it is scored, whether its trunk is frozen or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from taxasieve.core.files import digest
from taxasieve.training.heads.losses import ClassLoss, background_penalty, outlier_exposure_gradient

BACKGROUND = -1
_ASCENT_RATE, _ASCENT_MOMENTUM = 100, 0.9


@dataclass(kw_only=True)
class TrainingTask:
    """A list of entries, shown in random order. An image can be entered several times."""

    rows: np.ndarray
    answers: np.ndarray
    outputs: int
    # The entries from this one on are extra copies, which get further augmentation.
    originals: int
    copy_augment: tuple[str, ...] = ()
    loss: ClassLoss = field(default_factory=ClassLoss)
    # What the loss knows beyond the configuration: how much each class matters.
    importance: list[float] | None = None
    # An open-ended task decides itself when to stop, so it keeps a constant learning rate.
    open_ended = False

    def description(self, usual: str) -> str:
        """The title of its progress bar."""
        return "Weighing the background" if self.open_ended else usual

    def steps(self, batch: int) -> int:
        return max(1, len(self.rows) // batch)

    def batches(self, batch: int, rng: np.random.Generator) -> list[np.ndarray]:
        """One epoch, as arrays of entry numbers."""
        return np.array_split(rng.permutation(len(self.rows)), self.steps(batch))

    def gradient(self, logits: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """The gradient of a batch's loss with respect to its logits."""
        return self.loss.gradient(logits, self.answers[entries])

    def end_epoch(self) -> bool:
        """True to stop early."""
        return False

    def state(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold of the task itself."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        pass

    def name(self, keys: np.ndarray) -> str:
        """A hash of the images, their answers and how they are shown."""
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

    def gradient(self, logits: np.ndarray, entries: np.ndarray) -> np.ndarray:
        answers = self.answers[entries]
        other = answers == BACKGROUND
        weights = self._weigh(logits[other], entries[other])
        return outlier_exposure_gradient(logits, answers, self.alpha * weights / weights.sum())

    def _weigh(self, logits: np.ndarray, entries: np.ndarray) -> np.ndarray:
        return np.ones(len(entries))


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
        self._u, self._velocity = np.zeros((2, len(self.background)))
        self._terms: list[float] = []

    @property
    def weights(self) -> np.ndarray:
        """One for each background entry, in order."""
        return np.logaddexp(0, self._u)

    def _draw_background(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        chances = np.sqrt(self.weights)
        return rng.choice(self.background, shape, p=chances / chances.sum())

    def _weigh(self, logits: np.ndarray, entries: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.background, entries)
        u, penalty = self._u[places], background_penalty(logits)
        roots = np.sqrt(np.logaddexp(0, u) + 1e-12)
        term = float(roots @ penalty / roots.sum())
        gradient = self.alpha * (penalty - term) / roots.sum() * expit(u) / (2 * roots)
        self._velocity *= _ASCENT_MOMENTUM
        np.add.at(self._velocity, places, gradient)
        self._u += _ASCENT_RATE * self._velocity
        self._terms.append(term)
        return roots

    def end_epoch(self) -> bool:
        self.history.append(float(np.mean(self._terms)))
        self._terms = []
        return len(self.history) - 1 - int(np.argmin(self.history)) >= self.patience

    def state(self) -> dict[str, np.ndarray]:
        return {"u": self._u, "velocity": self._velocity, "history": np.array(self.history)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._u = state["u"].astype(float)
        self._velocity = state["velocity"]
        self.history = state["history"].tolist()
