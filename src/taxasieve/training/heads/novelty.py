"""How far an image lies from the training images: from all classes, and from each target."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from taxasieve.networks.graphs import Graph
from taxasieve.training.heads.discriminant import within_classes
from taxasieve.training.heads.head import input_scale

_SHRINKAGE = 0.1
_ENTROPY_WEIGHT = 0.5
_FLOOR, _LEAST_SPREAD = 1.02, 0.2


def _whitened_classes(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that whitens the scatter within classes, and the class means behind it.

    That covariance has 0.1 of its mean variance added to the diagonal. `points` are centred.
    """
    present, classes = np.unique(classes, return_inverse=True)
    means, covariance = within_classes(points, classes, len(present))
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
        self._whitening, self._means = _whitened_classes(
            embeddings - self._centre, logits.argmax(1)
        )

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


class Distance(NamedTuple):
    """log(1.02 - cosine) to a target's mean direction, in standard deviations of its examples.

    A head learns only what tells the targets from the background that it was shown. A kind that is
    unlike both can still score high, and this distance holds it back.
    """

    centre: np.ndarray
    gain: np.ndarray
    # (features, targets). Then for each target its usual distance, and what one unit beyond costs.
    directions: np.ndarray
    usual: np.ndarray
    cost: np.ndarray

    @classmethod
    def fit(
        cls,
        ordinary: tuple[np.ndarray, np.ndarray],
        examples: list[tuple[np.ndarray, np.ndarray]],
        weight: float,
    ) -> "Distance":
        """Both hold features and sizes: of a sample of all training images, and of each target."""
        centre, gain = input_scale(*ordinary)
        directions, usual, scatter = [], [], [np.zeros(0)]
        for each in examples:
            points = _unit((np.concatenate(each, 1, dtype=np.float32) - centre) * gain)
            directions.append(_unit(points.sum(0)))
            # Each example is measured against the others, as a new one would be.
            distances = np.log(_FLOOR - (points * _unit(points.sum(0) - points)).sum(1))
            usual.append(np.median(distances) if len(points) > 1 else np.nan)
            scatter.append(distances - usual[-1])
        known, deviations = ~np.isnan(usual), np.concatenate(scatter)
        deviations = deviations[~np.isnan(deviations)]
        spread = np.sqrt(np.square(deviations).sum() / max(1, len(deviations)))
        cost = known * weight / max(spread, _LEAST_SPREAD)
        return cls(centre, gain, np.stack(directions, 1), np.nan_to_num(usual), cost)

    def write(self, graph: Graph, features: str, sizes: str) -> str:
        """What is taken off each target's evidence."""
        points = graph.Mul(graph.Sub(graph.Concat(features, sizes, axis=1), self.centre), self.gain)
        length = graph.Add(graph.ReduceL2(points, [1]), 1e-9)
        cosines = graph.Div(graph.MatMul(points, self.directions), length)
        distances = graph.Log(graph.Sub(_FLOOR, cosines))
        return str(graph.Mul(graph.Sub(distances, self.usual), self.cost))


def _unit(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9)
