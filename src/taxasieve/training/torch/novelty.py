"""How unlike the training images an image is."""

import torch
from torch import Tensor, nn

_SHRINKAGE = 0.1
_ENTROPY_WEIGHT = 0.5


class Novelty(nn.Module):
    """log d² + H / 2, from a head's last layer and its logits.

    d is the Mahalanobis distance to the nearest class mean (Lee and others 2018), under one
    within-class covariance with 0.1 of its mean variance added to the diagonal. H is the entropy of
    the softmax. The first sees what lies outside all classes, the second what lies between them.
    """

    def __init__(self, embeddings: Tensor, logits: Tensor) -> None:
        """Both are of training images. Each counts towards the class that the head gives it."""
        super().__init__()
        classes = logits.argmax(1).unique(return_inverse=True)[1]
        centre = embeddings.mean(0)
        points = embeddings - centre
        sums = torch.zeros(int(classes.max()) + 1, points.shape[1]).index_add(0, classes, points)
        means = sums / classes.bincount()[:, None]
        within = points - means[classes]
        covariance = (within.T @ within).double() / len(within)
        floor = _SHRINKAGE * covariance.diag().mean() + 1e-4 * points.square().mean() + 1e-9
        root = torch.linalg.cholesky(covariance + floor * torch.eye(len(covariance)))
        whitening = torch.linalg.inv(root).T.float().contiguous()
        self.register_buffer("centre", centre)
        self.register_buffer("whitening", whitening)
        self.register_buffer("means", means @ whitening)

    def forward(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        points = (embeddings - self.get_buffer("centre")) @ self.get_buffer("whitening")
        means = self.get_buffer("means")
        nearest = (means.square().sum(1) - 2 * points @ means.T).amin(1) + points.square().sum(1)
        logs = logits.log_softmax(1)
        return nearest.clamp(min=1e-3).log() - _ENTROPY_WEIGHT * (logs.exp() * logs).sum(1)
