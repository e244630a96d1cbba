"""The head: from a trunk's features and the sizes to logits, through one hidden layer or none."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.networks.graphs import Graph
from taxasieve.training import config

Arrays = dict[str, np.ndarray]
# Four size features would be drowned by some thousand others at their natural scale.
_SIZE_EMPHASIS = 5.0
# GELU is x sigmoid(1.702 x).
_GELU = 1.702
_MEMORY, _TINY = 0.9, 1e-5


def input_scale(features: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the gain that standardise a head's inputs, from a sample of them."""
    inputs = np.concatenate([features, sizes], 1, dtype=np.float32)
    spread = inputs.std(0)
    gain = 1 / (spread + 0.05 * spread[:-SIZE_FEATURES].mean() + 1e-6)
    gain[-SIZE_FEATURES:] = _SIZE_EMPHASIS / (spread[-SIZE_FEATURES:] + 0.1)
    return inputs.mean(0), gain


@dataclass
class Head:
    """A NumPy network of at most two layers. Its hidden layer has batch normalisation and GELU.

    A `plain` head is the papers': it gets the features as they are, without sizes, and has a ReLU.
    """

    plain: bool
    # `output` and `bias`; with a hidden layer also `hidden`, `shift` and, unless plain, `scale`.
    learnt: Arrays
    # Unless plain: the inputs' `centre` and `gain`, and the hidden layer's `mean` and `variance`.
    measured: Arrays

    @classmethod
    def new(
        cls,
        sample: tuple[np.ndarray, np.ndarray],
        outputs: int,
        settings: config.HeadSettings,
        plain: bool,
        seed: int,
    ) -> "Head":
        """`sample` holds the features and sizes of some training images."""
        rng, hidden = np.random.default_rng(seed), settings.hidden

        def random(inputs: int, units: int) -> np.ndarray:
            return (rng.uniform(-1, 1, (inputs, units)) / np.sqrt(inputs)).astype(np.float32)

        width = sample[0].shape[1] + (0 if plain else SIZE_FEATURES)
        learnt = {"output": random(hidden or width, outputs), "bias": np.zeros(outputs, np.float32)}
        measured = {} if plain else dict(zip(("centre", "gain"), input_scale(*sample), strict=True))
        if hidden:
            learnt |= {"hidden": random(width, hidden), "shift": np.zeros(hidden, np.float32)}
        if hidden and not plain:
            learnt["scale"] = np.ones(hidden, np.float32)
            measured |= {"mean": learnt["shift"].copy(), "variance": learnt["scale"].copy()}
        return cls(plain, learnt, measured)

    def _scaled(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if self.plain:
            return features.astype(np.float32)
        inputs = np.concatenate([features, sizes], 1, dtype=np.float32)
        inputs -= self.measured["centre"]
        inputs *= self.measured["gain"]
        return inputs

    def _hidden(self) -> tuple[np.ndarray, np.ndarray]:
        """The hidden layer's matrix and bias, with its normalisation folded in."""
        learnt = self.learnt
        if self.plain:
            return learnt["hidden"], learnt["shift"]
        factor = learnt["scale"] / np.sqrt(self.measured["variance"] + _TINY)
        return learnt["hidden"] * factor, learnt["shift"] - self.measured["mean"] * factor

    def _gate(self, units: np.ndarray) -> np.ndarray:
        return units > 0 if self.plain else 0.5 + 0.5 * np.tanh(_GELU / 2 * units)

    def embed(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The last layer before the logits."""
        inputs = self._scaled(features, sizes)
        if "hidden" not in self.learnt:
            return inputs
        matrix, bias = self._hidden()
        units = inputs @ matrix + bias
        return units * self._gate(units)

    def logits(self, embedding: np.ndarray) -> np.ndarray:
        return embedding @ self.learnt["output"] + self.learnt["bias"]

    def write(self, graph: Graph, features: str, sizes: str) -> str:
        """`embed` and then `logits`, as a part of a graph."""
        units = features
        if not self.plain:
            inputs = graph.Concat(features, sizes, axis=1)
            units = graph.Mul(graph.Sub(inputs, self.measured["centre"]), self.measured["gain"])
        if "hidden" in self.learnt:
            units = graph.Gemm(units, *self._hidden())
            if self.plain:
                units = graph.Relu(units)
            else:
                units = graph.Mul(units, graph.Sigmoid(graph.Mul(units, _GELU)))
        return str(graph.Gemm(units, self.learnt["output"], self.learnt["bias"]))

    def gradients(
        self,
        batch: tuple[np.ndarray, np.ndarray],
        gradient: Callable[[np.ndarray], np.ndarray],
        dropout: float,
        rng: np.random.Generator,
    ) -> Arrays:
        """Backpropagate to everything `learnt`. `gradient` gives the loss's for the logits."""
        learnt, inputs = self.learnt, self._scaled(*batch)
        embedding = inputs
        if "hidden" in learnt:
            units = inputs @ learnt["hidden"]
            if not self.plain:
                normal, spread = self._normalise(units)
                units = normal * learnt["scale"]
            units += learnt["shift"]
            gate = self._gate(units)
            embedding = units * gate
        kept = (rng.random(embedding.shape, np.float32) >= dropout) * np.float32(1 / (1 - dropout))
        shown = embedding * kept
        above = gradient(self.logits(shown))
        found = {"output": shown.T @ above, "bias": above.sum(0)}
        if "hidden" not in learnt:
            return found
        above = above @ learnt["output"].T * kept
        above *= gate if self.plain else gate + _GELU * embedding * (1 - gate)
        found["shift"] = above.sum(0)
        if not self.plain:
            found["scale"] = (above * normal).sum(0)
            above -= found["shift"] / len(above) + normal * (found["scale"] / len(above))
            above *= learnt["scale"] / spread
        return found | {"hidden": inputs.T @ above}

    def _normalise(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By the batch's own statistics, which the head's then move towards."""
        mean = units.mean(0)
        units -= mean
        variance = np.square(units).mean(0)
        for name, value in (("mean", mean), ("variance", variance)):
            self.measured[name] += (1 - _MEMORY) * (value - self.measured[name])
        spread = np.sqrt(variance + _TINY)
        return units / spread, spread
