"""What all ways of fine-tuning share: their inputs, their loss and their head."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.training.config import Config, FineTuning, HeadSettings
from taxasieve.training.finetuning.loop import Learner
from taxasieve.training.heads.fitting import require_finite
from taxasieve.training.heads.head import Head, input_scale
from taxasieve.training.heads.tasks import TrainingTask


@dataclass
class Tuning(Learner):
    # An entry of the registry whose `tuning` names this way.
    trunk: Any
    schedule: FineTuning
    images: ImageSet
    task: TrainingTask
    config: Config

    @abstractmethod
    def run(self, checkpoint: Path, seconds: float) -> Head | None:
        """Tune the trunk in place. Return the head too, if the model is to keep it."""

    def logit_gradient(self, logits: Tensor, entries: np.ndarray) -> Tensor:
        """The task's loss is differentiated in NumPy, as for a head on a frozen trunk."""
        gradient = self.task.gradient(logits.float().numpy(force=True), entries)
        require_finite(gradient)
        return torch.from_numpy(gradient).float().to(logits.device)


class TunedHead(nn.Module):
    """It has the layers of the NumPy `Head`."""

    def __init__(self, width: int, outputs: int, settings: HeadSettings, plain: bool) -> None:
        super().__init__()
        self.plain = plain
        width += 0 if plain else SIZE_FEATURES
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))
        layers: list[nn.Module] = []
        if settings.hidden:
            layers.append(nn.Linear(width, settings.hidden))
            layers += [nn.ReLU()] if plain else [nn.BatchNorm1d(settings.hidden), nn.GELU()]
        self.hidden = nn.Sequential(*layers)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(settings.hidden or width, outputs)

    @classmethod
    def of_linear(cls, head: Head) -> Self:
        """A copy of a NumPy head that has no hidden layer and is not plain."""
        width, outputs = head.learnt["output"].shape
        own = cls(width - SIZE_FEATURES, outputs, HeadSettings(hidden=0, dropout=0.0), plain=False)
        output = {"output.weight": head.learnt["output"].T, "output.bias": head.learnt["bias"]}
        own.load_state_dict({k: torch.tensor(v) for k, v in (head.measured | output).items()})
        return own

    def standardise(self, features: Tensor, sizes: Tensor) -> None:
        """Take the inputs' scale from a sample of them."""
        centre, gain = input_scale(features.numpy(force=True), sizes.numpy(force=True))
        self.get_buffer("centre").copy_(torch.from_numpy(centre))
        self.get_buffer("gain").copy_(torch.from_numpy(gain))

    def in_numpy(self) -> Head:
        """A plain head as a NumPy one."""
        matrices, biases = (
            [getattr(each, part).numpy(force=True).T for each in (self.output, *self.hidden[:1])]
            for part in ("weight", "bias")
        )
        learnt = dict(zip(("output", "hidden"), map(np.ascontiguousarray, matrices), strict=False))
        return Head(True, learnt | dict(zip(("bias", "shift"), biases, strict=False)), {})

    def forward(self, features: Tensor, sizes: Tensor) -> Tensor:
        inputs = features.float() if self.plain else torch.cat([features.float(), sizes], 1)
        scaled = (inputs - self.get_buffer("centre")) * self.get_buffer("gain")
        return self.output(self.dropout(self.hidden(scaled)))
