"""How unlike every class an image is: the one measure of familiarity.

The constants were chosen by leaving classes out in turn, with benchmarks/open_world/measures.py.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.networks.graphs import Graph
from taxasieve.store.pooling import mean_scores
from taxasieve.store.record import SKETCH_WIDTH
from taxasieve.training.heads.discriminant import roots, write_roots
from taxasieve.training.heads.head import input_scale

_SHRINKAGE, _LENGTH_WEIGHT = 0.3, 0.1
# Only this many directions of the scatter get a variance of their own, which keeps it quick.
_DIRECTIONS, _ROUNDS = 128, 2
_TINY = 1e-6


class Sketching(NamedTuple):
    """The network and the `spread` of a model's `Sketcher`."""

    network: bytes
    spread: float


class Targets(NamedTuple):
    """A detector's (features, targets) directions, their examples' usual distance, and its cost.

    A head learns only what tells the targets from the background that it was shown. A kind that is
    unlike both can still score high, and its distance from the target holds it back.
    """

    directions: np.ndarray
    usual: np.ndarray
    cost: np.ndarray


class Novelty:
    """0.1 log |z|² - the highest cosine between z and a class's mean direction.

    z is the square roots of the trunk's features, and the sizes, whitened by the scatter within
    classes. The cosine sees what lies between the classes, and the length what lies beyond them
    all. A head is no help here, since it learns to ignore whatever its own classes do not need.
    """

    def __init__(self, features: np.ndarray, sizes: np.ndarray, classes: np.ndarray) -> None:
        """From training images. A class of n images counts as the root of n."""
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        weights = (counts[codes] ** -0.5 / np.sqrt(counts).sum()).astype(np.float32)
        inputs = np.concatenate([roots(features), sizes], 1, dtype=np.float32)
        self._gain = input_scale(inputs[:, : features.shape[1]], sizes)[1]
        self._centre = weights @ inputs
        points = self._points(features, sizes)
        within = points - mean_scores(codes, points)[codes]
        within *= np.sqrt(weights)[:, None]
        variances, axes = _principal(within)
        width, total = points.shape[1], float(np.square(within).sum())
        floor = _SHRINKAGE * total / width + 1e-4 * float(np.square(points).mean()) + _TINY
        rest = floor + max(total - variances.sum(), 0) / max(width - len(variances), 1)
        # Up to a factor, z . z' is the plain product less the product along these.
        self._common = axes * np.sqrt((1 - rest / (variances + floor)).clip(0), dtype="f4")
        self._directions = self._towards(mean_scores(codes, self._unit(points)))

    def _points(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return (np.concatenate([roots(features), sizes], 1, dtype="f4") - self._centre) * self._gain

    def _squares(self, points: np.ndarray) -> np.ndarray:
        lengths = np.square(points).sum(1) - np.square(points @ self._common).sum(1)
        return np.maximum(lengths, _TINY)

    def _unit(self, points: np.ndarray) -> np.ndarray:
        return points / np.sqrt(self._squares(points))[:, None]

    def _towards(self, means: np.ndarray) -> np.ndarray:
        """(features, means). A `_unit` point's product with these is its cosine to each."""
        means = self._unit(means)
        return means.T - self._common @ (means @ self._common).T

    def targets(self, examples: Sequence[tuple[np.ndarray, np.ndarray]], cost: float) -> Targets:
        """From each target's (views, images, features) and sizes. One image says too little."""
        means, usual = [], []
        for views, sizes in examples:
            points = [self._points(features, sizes) for features in views]
            own = np.mean([self._unit(each) for each in points], axis=0)
            means.append(own.sum(0))
            # Each example is measured against the others, as a new one would be.
            cosines = (self._unit(points[0]) * self._towards(means[-1] - own).T).sum(1)
            distances = _LENGTH_WEIGHT * np.log(self._squares(points[0])) - cosines
            usual.append(np.median(distances) if len(own) > 1 else np.nan)
        costs = np.where(np.isnan(usual), 0.0, cost)
        return Targets(self._towards(np.array(means)), np.nan_to_num(usual), costs)

    def sketcher(self, features: np.ndarray, sizes: np.ndarray, classes: np.ndarray) -> Sketching:
        """From training images: the directions in which they differ most, once half whitened.

        Fully whitened, the images of a new taxon would not lie together.
        """
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        lengths = np.square(self._common).sum(0)
        damping = self._common * np.sqrt((1 - (1 - lengths).clip(0) ** 0.25) / (lengths + _TINY))
        points = self._points(features, sizes)
        points = _plain_unit(points - points @ damping @ damping.T)
        axes = _principal(points * counts[codes, None].astype("f4") ** -0.25)[1][:, -SKETCH_WIDTH:]
        axes = np.pad(axes, ((0, 0), (SKETCH_WIDTH - axes.shape[1], 0)))
        # The mean cosine between two images of a class follows from the length of their mean.
        means = np.square(mean_scores(codes, _plain_unit(points @ axes))).sum(1)
        spreads = ((1 - means) * counts / (counts - 1).clip(1))[counts >= min(10, counts.max())]
        width = features.shape[1]
        graph = Graph(features=(np.float16, ["n", width]), sizes=(np.float32, ["n", SIZE_FEATURES]))
        scaled = self._write_points(graph, graph.floats("features"), "sizes")
        sketch = graph.MatMul(scaled, axes - damping @ (damping.T @ axes))
        largest = graph.Add(graph.ReduceMax(graph.Abs(sketch), [1]), _TINY)
        levels = graph.Round(graph.Mul(graph.Div(sketch, largest), 127.0))
        network = graph.finished({"sketch": (levels, ["n", SKETCH_WIDTH])})
        return Sketching(network, float(np.median(spreads)))

    def _write_points(self, graph: Graph, features: str, sizes: str) -> str:
        inputs = graph.Concat(write_roots(graph, features), sizes, axis=1)
        return str(graph.Mul(graph.Sub(inputs, self._centre), self._gain))

    def write(
        self, graph: Graph, features: str, sizes: str, targets: Targets | None = None
    ) -> tuple[str, str | None]:
        """The novelty and, with `targets`, what is added to the evidence for each."""
        points = self._write_points(graph, features, sizes)
        plain, common = (
            graph.ReduceSumSquare(each, [1])
            for each in (points, graph.MatMul(points, self._common))
        )
        squares = graph.Max(graph.Sub(plain, common), _TINY)
        length, root = graph.Mul(graph.Log(squares), _LENGTH_WEIGHT), graph.Sqrt(squares)

        def distances(directions: np.ndarray) -> str:
            return str(graph.Sub(length, graph.Div(graph.MatMul(points, directions), root)))

        novelty = graph.ReduceMin(distances(self._directions), [1], keepdims=0)
        if targets is None:
            return novelty, None
        nearer = graph.Sub(targets.usual, distances(targets.directions))
        return novelty, graph.Mul(nearer, targets.cost)


def _plain_unit(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9)


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of rows' rows and their vectors (Halko and others 2011)."""
    start = np.random.default_rng(0).standard_normal((rows.shape[1], _DIRECTIONS), np.float32)
    basis = start[:, : min(rows.shape)]
    with threadpool_limits(1, "blas"):  # Threads only wait for each other in such small steps.
        for _ in range(_ROUNDS + 1):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        along = rows @ basis
        variances, turn = np.linalg.eigh((along.T @ along).astype(float))
    return variances.clip(0), basis @ turn.astype(np.float32)
