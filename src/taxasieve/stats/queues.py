"""The order in which doubtful items are worth an expert's time."""

import numpy as np


def top_two(probabilities: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's runner-up class, and the prediction's lead over it in probability."""
    rows = np.arange(len(predicted))
    others = probabilities.copy()
    others[rows, predicted] = -1
    runner_up = others.argmax(1)
    return runner_up, probabilities[rows, predicted] - probabilities[rows, runner_up]


def learning_order(predicted: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Positions of the items, those that teach the next model most coming first.

    The predicted taxa take turns, each offering its closest call. By margin alone, the commonest
    taxa would fill the queue, although they have the least to gain.
    """
    by_taxon = np.lexsort((margin, predicted))
    sizes = np.bincount(predicted)
    turn = np.empty(len(predicted))
    turn[by_taxon] = np.arange(len(predicted)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.lexsort((margin, turn))
