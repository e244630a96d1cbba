"""Judges a trunk's features on validation images, without the luck of training a head."""

import warnings

import numpy as np
from scipy.special import softmax

from taxasieve.imaging.image_set import ImageSet
from taxasieve.store.labels import numbered
from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.features import Features, standardiser

_CHECK_IMAGES = 3000
_SHRINKAGE, _DIRECTIONS = 0.3, 384


def check_rows(image_set: ImageSet, subsets: np.ndarray, subset: int) -> np.ndarray:
    """Some rows of a subset, chosen by their pixels."""
    rows = np.flatnonzero(subsets == subset)
    return np.sort(rows[np.argsort(image_set.keys[rows])[:_CHECK_IMAGES]])


def probe(subsets: np.ndarray, features: Features) -> float | None:
    """The validation macro F1 of a linear discriminant."""
    labels = numbered(features.image_set.items["label"])
    train, val = (check_rows(features.image_set, subsets, each) for each in (TRAIN, VAL))
    classes, truth = np.unique(labels[train], return_inverse=True)
    val = val[np.isin(labels[val], classes)]
    if len(val) == 0 or not 1 < len(classes) < len(train):
        return None
    known, new = (features.get(rows)[0].astype(np.float32) for rows in (train, val))
    answers = np.searchsorted(classes, labels[val])
    return expected_macro_f1(discriminant_probabilities(known, truth, new, answers), answers)


def discriminant_probabilities(
    known: np.ndarray, labels: np.ndarray, new: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """A linear discriminant's answers for the features `new`, calibrated on their `truth`."""
    # scikit-learn takes a second to load, and most runs do without it.
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline

    scaled, classes = standardiser(known), labels.max() + 1
    model = make_pipeline(
        PCA(min(_DIRECTIONS, *known.shape), svd_solver="randomized", random_state=0),
        LinearDiscriminantAnalysis("lsqr", _SHRINKAGE, np.full(classes, 1 / classes)),
    )
    # It warns of classes with a single image.
    with warnings.catch_warnings(action="ignore"):
        logits = model.fit(scaled(known), labels).decision_function(scaled(new))
    # A discriminant in this many dimensions is far too sure of itself.
    logits = (logits if classes > 2 else np.c_[0 * logits, logits]) / 4
    return softmax(logits * fit_scale(logits, truth), axis=1)


def expected_macro_f1(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Macro F1 with each image counted by its probabilities.

    With hard answers, a few toss-ups in rare classes would move it by more than int8 ever does.
    """
    classes = probabilities.shape[1]
    hits = np.bincount(truth, probabilities[np.arange(len(truth)), truth], classes)
    present = np.bincount(truth, minlength=classes)
    return float((2 * hits[present > 0] / (probabilities.sum(0) + present)[present > 0]).mean())
