"""How far an image lies from each of a detector's targets."""

from typing import NamedTuple

import numpy as np

from taxasieve.networks.graphs import Graph
from taxasieve.training.heads.head import input_scale

_FLOOR, _LEAST_SPREAD = 1.02, 0.2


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
            points = unit((np.concatenate(each, 1, dtype=np.float32) - centre) * gain)
            directions.append(unit(points.sum(0)))
            # Each example is measured against the others, as a new one would be.
            distances = np.log(_FLOOR - (points * unit(points.sum(0) - points)).sum(1))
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


def unit(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9)
