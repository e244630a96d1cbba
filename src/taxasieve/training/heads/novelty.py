"""How unlike the training images an image is."""

import numpy as np
from scipy.linalg import solve_triangular

from taxasieve.networks.graphs import Graph

_SHRINKAGE = 0.1
_ENTROPY_WEIGHT = 0.5


def whitened_classes(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that whitens the scatter within classes, and the class means behind it.

    That covariance has 0.1 of its mean variance added to the diagonal. `points` are centred.
    """
    classes = np.unique(classes, return_inverse=True)[1]
    means = np.stack([points[classes == each].mean(0) for each in range(classes.max() + 1)])
    within = points - means[classes]
    covariance = (within.T @ within).astype(float) / len(within)
    floor = _SHRINKAGE * covariance.diagonal().mean() + 1e-4 * np.square(points).mean() + 1e-9
    identity = np.eye(len(covariance))
    root = np.linalg.cholesky(covariance + floor * identity)
    whitening = solve_triangular(root, identity, lower=True).T.astype(np.float32)
    return whitening, means @ whitening


class Novelty:
    """log d² + H / 2, from a head's last layer and its logits.

    d is the Mahalanobis distance to the nearest class mean (Lee and others 2018), under one
    within-class covariance. H is the entropy of the softmax. The first sees what lies outside all
    classes, the second what lies between them.
    """

    def __init__(self, embeddings: np.ndarray, logits: np.ndarray) -> None:
        """Both are of training images. Each counts towards the class that the head gives it."""
        self._centre = embeddings.mean(0)
        self._whitening, self._means = whitened_classes(embeddings - self._centre, logits.argmax(1))

    def write(self, graph: Graph, embeddings: str, logits: str) -> str:
        points = graph.MatMul(graph.Sub(embeddings, self._centre), self._whitening)
        beyond = graph.Gemm(points, -2 * self._means.T, np.square(self._means).sum(1))
        nearest = graph.Add(
            graph.ReduceMin(beyond, [1], keepdims=0), graph.ReduceSumSquare(points, [1], keepdims=0)
        )
        logs = graph.LogSoftmax(logits, axis=1)
        certainty = graph.ReduceSum(graph.Mul(graph.Exp(logs), logs), [1], keepdims=0)
        distance = graph.Log(graph.Max(nearest, 1e-3))
        return str(graph.Sub(distance, graph.Mul(certainty, _ENTROPY_WEIGHT)))
