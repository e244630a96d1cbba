"""What prediction gets from trained heads: evidence for each class, and a novelty score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from taxasieve.training.torch.networks import Head
from taxasieve.training.torch.novelty import Novelty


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


class WeightedHead(nn.Module):
    """One head. `share` (its evidence x the model's) gives its place and weight in the model."""

    def __init__(self, head: Head, evidence: nn.Module, share: Tensor) -> None:
        super().__init__()
        self.head, self.evidence = head, evidence
        self.register_buffer("share", share)

    def forward(self, features: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its part of the model's evidence, its last layer, and its logits."""
        embedding = self.head.embed(features, sizes)
        logits = self.head.output(embedding)
        return self.evidence(logits) @ self.get_buffer("share"), embedding, logits


class OutputHeads(nn.Module):
    """All the heads on one trunk. The first one also judges novelty."""

    def __init__(self, heads: Sequence[WeightedHead], features: Tensor, sizes: Tensor) -> None:
        """`features` and `sizes` are those of training images."""
        super().__init__()
        self.heads = nn.ModuleList(heads).eval()
        head = heads[0].head
        with torch.no_grad():
            familiar = torch.cat(list(map(head.embed, features.split(2048), sizes.split(2048))))
            self.novelty = Novelty(familiar, head.output(familiar))

    def forward(self, features: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        evidence, embeddings, logits = zip(*(v(features, sizes) for v in self.heads), strict=True)
        return torch.stack(evidence).sum(0), self.novelty(embeddings[0], logits[0])
