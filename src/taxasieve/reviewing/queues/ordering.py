"""The order in which doubtful items are worth an expert's time."""

import numpy as np


def runner_up(probabilities: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each item's most probable class other than the predicted one."""
    others = probabilities.copy()
    others[np.arange(len(predicted)), predicted] = -1
    return np.asarray(others.argmax(1))


def learning_order(predicted: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Positions of the items, those that teach the next model most coming first.

    The predicted taxa take turns, each offering its least confident item. By confidence alone, the
    commonest taxa would fill the queue, although they have the least to gain.
    """
    by_taxon = np.lexsort((confidence, predicted))
    sizes = np.bincount(predicted)
    turn = np.empty(len(predicted))
    turn[by_taxon] = np.arange(len(predicted)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.lexsort((confidence, turn))
