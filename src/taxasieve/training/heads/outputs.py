"""What prediction gets from trained heads: evidence for each class, and a novelty score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.networks.graphs import Graph
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.novelty import Novelty, Targets

# Writes into a graph how a head's logits become evidence for its first so many classes.
Reading = Callable[[Graph, str, int], str]


def as_they_are(graph: Graph, logits: str, classes: int) -> str:
    """A classifier's evidence is its logits."""
    return logits


def against_background(graph: Graph, logits: str, targets: int) -> str:
    """The log-odds of each target against all background classes, which follow the targets."""
    rest = graph.ReduceLogSumExp(graph.Slice(logits, [targets], [2**31], [1]), [1])
    return str(graph.Sub(graph.Slice(logits, [0], [targets], [1]), rest))


def against_other_targets(graph: Graph, logits: str, targets: int) -> str:
    """The logit of each softmax output: the same order as softmax, without rounding to 1."""
    others = graph.Add(graph.Unsqueeze(logits, [1]), -1e4 * np.eye(targets))
    return str(graph.Sub(logits, graph.ReduceLogSumExp(others, [2], keepdims=0)))


class WeightedHead(NamedTuple):
    """One head. `share` (its evidence x the model's) gives its place and weight in the model."""

    head: Head
    reading: Reading
    share: np.ndarray


def output_network(
    heads: Sequence[WeightedHead], width: int, novelty: Novelty, targets: Targets | None = None
) -> bytes:
    """All the heads on one trunk, which gives `width` features, as ONNX."""
    graph = Graph(features=(np.float16, ["n", width]), sizes=(np.float32, ["n", SIZE_FEATURES]))
    exact, parts = graph.floats("features"), []
    for each in heads:
        logits = each.head.write(graph, exact, "sizes")
        parts.append(graph.MatMul(each.reading(graph, logits, len(each.share)), each.share))
    strangeness, likeness = novelty.write(graph, exact, "sizes", targets)
    evidence = graph.Sum(*parts, *filter(None, [likeness])), ["n", heads[0].share.shape[1]]
    return graph.finished({"evidence": evidence, "novelty": (strangeness, ["n"])})
