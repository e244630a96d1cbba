"""A classifier that is quick enough to follow a person's labels, and an estimate of its worth."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from taxasieve.embeddings.space import in_chunks, unit
from taxasieve.store.pooling import mean_scores
from taxasieve.training.data.sampling import capped

FEWEST_CHECKS = 30
_A_CLASS, _SHRINKAGE, _PRIOR, _TEMPERATURE, _FOLDS = 1000, 0.5, 0.5, 4.0, 5


class Suggester(NamedTuple):
    """Linear discriminants with one shrunken covariance, which one example a class can fit."""

    classes: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> "Suggester":
        """From these rows of the stored vectors, and their class numbers."""
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        kept = capped(codes, _A_CLASS, np.random.default_rng(0))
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
            chances = softmax(some @ self.weights + self.biases, axis=1)
            first, rows = chances.argmax(1), np.arange(len(some))
            top = chances[rows, first]
            chances[rows, first] = -1
            return np.c_[first, chances.argmax(1), top].astype(np.float32)

        first, second, chance = in_chunks(vectors, answer).T
        return self.classes[first.astype(int)], self.classes[second.astype(int)], chance


def held_out_answers(
    vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray, checks: np.ndarray
) -> np.ndarray:
    """The class of each of the rows `checks`, from a classifier that did not learn from it."""
    answers = np.full(len(checks), -1)
    for fold in range(_FOLDS):
        others = ~np.isin(rows, checks[fold::_FOLDS])
        if others.any():
            fitted = Suggester.fit(vectors, rows[others], labels[others])
            answers[fold::_FOLDS] = fitted(vectors[checks[fold::_FOLDS]])[0]
    return answers


def teaching_order(suggested: np.ndarray, chance: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Positions of the suggestions, so that the classes with the fewest labels catch up first.

    `labelled` counts each class's labels. A class offers its most doubtful images first, which
    teaches more than its likeliest do.
    """
    by_class = np.lexsort((chance, suggested))
    sizes = np.bincount(suggested)
    turn = np.empty(len(suggested))
    turn[by_class] = np.arange(len(suggested)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.lexsort((chance, turn + labelled[suggested]))
