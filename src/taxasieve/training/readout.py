"""What prediction gets from trained heads: evidence for each class, and a novelty score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxasieve.training.networks import Head

_PROTOTYPES = 512


def k_means(points: Tensor, count: int, seed: int) -> Tensor:
    """Unit vectors at the centres of `count` clusters of the points' directions."""
    points = functional.normalize(points)
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))
    centres = points[order[:count]]
    for _ in range(8):
        sums = (1e-3 * centres).index_add(0, (points @ centres.T).argmax(1), points)
        centres = functional.normalize(sums)
    return centres


class Classes(nn.Module):
    """A classifier's evidence is its logits."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits


class AgainstBackground(nn.Module):
    """The log-odds of each target against all background classes, which follow the targets."""

    def __init__(self, targets: int) -> None:
        super().__init__()
        self.targets = targets

    def forward(self, logits: Tensor) -> Tensor:
        rest = logits[:, self.targets :].logsumexp(1, keepdim=True)
        return logits[:, : self.targets] - rest


class AgainstOtherTargets(nn.Module):
    """The logit of each softmax output: the same order as softmax, without rounding to 1."""

    def __init__(self, targets: int) -> None:
        super().__init__()
        self.register_buffer("mask", -1e4 * torch.eye(targets))

    def forward(self, logits: Tensor) -> Tensor:
        return logits - (logits[:, None, :] + self.get_buffer("mask")).logsumexp(2)


class Voice(nn.Module):
    """One head. `share` (its evidence x the model's) gives its place and weight in the model."""

    def __init__(self, head: Head, evidence: nn.Module, share: Tensor) -> None:
        super().__init__()
        self.head, self.evidence = head, evidence
        self.register_buffer("share", share)

    def forward(self, embedding: Tensor) -> Tensor:
        return self.evidence(self.head.output(embedding)) @ self.get_buffer("share")


class Readout(nn.Module):
    """All the heads on one trunk.

    Novelty is the cosine distance, in the first head's hidden layer, to the nearest of 512
    prototypes of the training images.
    """

    def __init__(self, voices: Sequence[Voice], features: Tensor, sizes: Tensor, seed: int) -> None:
        super().__init__()
        self.voices = nn.ModuleList(voices).eval()
        with torch.no_grad():
            familiar = voices[0].head.embed(features, sizes)
        self.register_buffer("centre", familiar.mean(0))
        self.register_buffer("prototypes", k_means(familiar - familiar.mean(0), _PROTOTYPES, seed))

    def forward(self, features: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = [voice.head.embed(features, sizes) for voice in self.voices]  # type: ignore[union-attr, operator]
        evidence = [voice(each) for voice, each in zip(self.voices, embeddings, strict=True)]
        direction = functional.normalize(embeddings[0] - self.get_buffer("centre"))
        novelty = 1 - (direction @ self.get_buffer("prototypes").T).amax(1)
        return torch.stack(evidence).sum(0), novelty
