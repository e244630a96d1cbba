"""A classifier that is quick enough to refit after every label, and what to label next."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from taxasieve.embeddings.space import in_chunks, unit
from taxasieve.store.pooling import mean_scores
from taxasieve.training.data.sampling import capped

FEWEST_CHECKS = 30
_MOST_A_CLASS, _SHRINKAGE, _PRIOR, _TEMPERATURE, _FOLDS = 1000, 0.5, 0.5, 4.0, 5


class Suggester(NamedTuple):
    """Linear discriminant analysis with a shrunken covariance. One example a class is enough."""

    classes: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> "Suggester":
        """From these rows of the stored vectors, and their class numbers."""
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        kept = capped(codes, _MOST_A_CLASS, np.random.default_rng(0))
        known, codes = unit(vectors[rows[kept]]), codes[kept]
        means = mean_scores(codes, known)
        rest, width = known - means[codes], known.shape[1]
        usual = np.eye(width) * 0.6 / width
        covariance = (rest.T @ rest + width * usual) / (len(rest) - len(classes) + width)
        weights = np.linalg.solve((1 - _SHRINKAGE) * covariance + _SHRINKAGE * usual, means.T)
        # The mean of a few examples lies further out than their class's does.
        weights *= (sizes / (sizes + 0.5)).astype(np.float32)
        biases = -0.5 * (means.T * weights).sum(0) * sizes / (sizes + 0.5)
        biases = biases / _TEMPERATURE + _PRIOR * np.log(sizes)
        return cls(classes, (weights / _TEMPERATURE).astype("f4"), biases.astype("f4"))

    def __call__(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each vector's class, its second choice, and its probability, which is not calibrated."""

        def answer(some: np.ndarray) -> np.ndarray:
            posteriors = softmax(some @ self.weights + self.biases, axis=1)
            first = posteriors.argmax(1)
            return np.c_[first, runner_up(posteriors, first), posteriors.max(1)].astype(np.float32)

        first, second, confidence = in_chunks(vectors, answer).T
        return self.classes[first.astype(int)], self.classes[second.astype(int)], confidence


def held_out_answers(
    vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray, checks: np.ndarray
) -> np.ndarray:
    """The class of each of the rows `checks`, from a classifier that was not fitted on it."""
    answers = np.full(len(checks), -1)
    for fold in range(_FOLDS):
        others = ~np.isin(rows, checks[fold::_FOLDS])
        if others.any():
            fitted = Suggester.fit(vectors, rows[others], labels[others])
            answers[fold::_FOLDS] = fitted(vectors[checks[fold::_FOLDS]])[0]
    return answers


def runner_up(probabilities: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each item's most probable class other than the predicted one."""
    others = probabilities.copy()
    others[np.arange(len(predicted)), predicted] = -1
    return np.asarray(others.argmax(1))


def labelling_order(
    predicted: np.ndarray, confidence: np.ndarray, labelled: np.ndarray | None = None
) -> np.ndarray:
    """Positions of the items, those whose labels would help the next model most coming first.

    The predicted classes take turns, each offering its least confident item. By confidence alone,
    the commonest would fill the queue. With `labelled`, each class's number of labels, the classes
    with the fewest catch up first.
    """
    by_class = np.lexsort((confidence, predicted))
    sizes = np.bincount(predicted)
    turn = np.empty(len(predicted))
    turn[by_class] = np.arange(len(predicted)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.lexsort((confidence, turn if labelled is None else turn + labelled[predicted]))
