"""A linear discriminant, which answers beside a classifier's head.

A head hardly learns a class of a few images. A discriminant needs only that class's mean, since it
takes the scatter around the mean from all classes.
"""

import numpy as np
from scipy.linalg import solve

from taxasieve.networks.features import FeatureCache
from taxasieve.networks.graphs import Graph
from taxasieve.training.config import Config
from taxasieve.training.heads.fitting import views_to_learn
from taxasieve.training.heads.head import Head, input_scale
from taxasieve.training.heads.tasks import TrainingTask

_SHRINKAGE = 0.05
# Its prior is the head's to this power. Without one, rare classes take from overlapping ones.
_PRIOR = 0.5
# Its share of the evidence falls from a half to nothing between these numbers of training images.
# A head that has learnt from more is better by itself.
_FEW, _MANY = 6_000, 12_000
# More than these would hardly change the means or the covariance.
_MOST_VIEWS_IN_ALL = 40_000


def discriminant_share(task: TrainingTask, config: Config) -> float:
    if not config.head.discriminant:
        return 0.0
    return float(np.interp(task.originals, (_FEW, _MANY), (0.5, 0)))


def within_classes(
    points: np.ndarray, truth: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The class means, 0 for a class without points, and the covariance around them."""
    means = np.zeros((classes, points.shape[1]), points.dtype)
    for each in np.unique(truth):
        means[each] = points[truth == each].mean(0)
    within = points - means[truth]
    return means, (within.T @ within).astype(float) / len(points)


def linear_discriminant(
    points: np.ndarray, truth: np.ndarray, classes: int, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and bias that give log likelihoods, under one covariance for all classes.

    That covariance has `shrinkage` times its mean variance added to the diagonal. A class without
    points gets the mean logit of the others, so that it never leads.
    """
    means, covariance = within_classes(points, truth, classes)
    covariance[np.diag_indices(len(covariance))] += shrinkage * covariance.diagonal().mean() + 1e-6
    matrix = solve(covariance, means.T, assume_a="pos").astype(np.float32)
    bias, absent = -(means.T * matrix).sum(0) / 2, np.bincount(truth, minlength=classes) == 0
    matrix[:, absent] = matrix[:, ~absent].mean(1, keepdims=True)
    bias[absent] = bias[~absent].mean()
    return matrix, bias


class Discriminant(Head):
    """It takes the features' square roots, which lie more evenly around their means."""

    def _scaled(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return super()._scaled(roots(features), sizes)

    def write(self, graph: Graph, features: str, sizes: str) -> str:
        return super().write(graph, write_roots(graph, features), sizes)


def roots(features: np.ndarray) -> np.ndarray:
    exact = features.astype(np.float32)
    return np.copysign(np.sqrt(np.abs(exact)), exact)


def write_roots(graph: Graph, features: str) -> str:
    return str(graph.Mul(graph.Sign(features), graph.Sqrt(graph.Abs(features))))


def fit_discriminant(
    features: FeatureCache, task: TrainingTask, config: Config, beside: Head
) -> Discriminant:
    """It is scaled to be as sure of the training images as the head `beside` it."""
    rows, truth = task.rows[: task.originals], task.answers[: task.originals]
    prior = task.loss.log_prior(np.bincount(task.answers, minlength=task.outputs))
    views = views_to_learn(features, task.originals, config.augment, config.head.views)
    bank = features.get(rows, views[: max(1, _MOST_VIEWS_IN_ALL // len(rows))])
    sizes = features.image_set.sizes[rows]
    centre, gain = input_scale(roots(bank[0]), sizes)
    own = Discriminant(False, {}, {"centre": centre, "gain": gain})
    points = np.concatenate([own.embed(view, sizes) for view in bank])
    matrix, bias = linear_discriminant(points, np.tile(truth, len(bank)), task.outputs, _SHRINKAGE)
    wanted = _margin(beside.logits(beside.embed(bank[0], sizes)), truth)
    scale = np.float32(wanted / _margin(points[: len(rows)] @ matrix + bias, truth))
    own.learnt = {"output": scale * matrix, "bias": scale * bias + np.float32(_PRIOR * prior)}
    return own


def _margin(logits: np.ndarray, truth: np.ndarray) -> float:
    """How far the true class's logit lies above the mean of all, on average."""
    return max(float(logits[np.arange(len(truth)), truth].mean() - logits.mean()), 1e-3)
