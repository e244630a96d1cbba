"""Scores a trunk's features on validation images, to compare its int8 and float graphs."""

import warnings

import numpy as np
from scipy.special import softmax

from taxasieve.imaging.image_set import ImageSet
from taxasieve.networks.features import FeatureCache, standardiser
from taxasieve.store.pooling import numbered
from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.data.splits import TRAIN, VAL
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.tasks import TrainingTask

_CHECK_IMAGES = 3000
_SHRINKAGE, _DIRECTIONS = 0.3, 384


def check_rows(image_set: ImageSet, subsets: np.ndarray, subset: int) -> np.ndarray:
    """Some rows of a subset, chosen by their pixels."""
    rows = np.flatnonzero(subsets == subset)
    return np.sort(rows[np.argsort(image_set.keys[rows])[:_CHECK_IMAGES]])


def probe(subsets: np.ndarray, features: FeatureCache) -> float | None:
    """The validation macro F1 of a linear discriminant, which unlike a head is not random."""
    labels = numbered(features.image_set.items["label"])
    train, val = (check_rows(features.image_set, subsets, each) for each in (TRAIN, VAL))
    classes, truth = np.unique(labels[train], return_inverse=True)
    val = val[np.isin(labels[val], classes)]
    if len(val) == 0 or not 1 < len(classes) < len(train):
        return None
    known, new = (features.get(rows)[0].astype(np.float32) for rows in (train, val))
    # scikit-learn takes a second to load, and most runs do without it.
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline

    scaled, count = standardiser(known), len(classes)
    model = make_pipeline(
        PCA(min(_DIRECTIONS, *known.shape), svd_solver="randomized", random_state=0),
        LinearDiscriminantAnalysis("lsqr", _SHRINKAGE, np.full(count, 1 / count)),
    )
    # It warns of classes with a single image.
    with warnings.catch_warnings(action="ignore"):
        logits = model.fit(scaled(known), truth).decision_function(scaled(new))
    # A discriminant in this many dimensions is far too sure of itself.
    logits = (logits if count > 2 else np.c_[0 * logits, logits]) / 4
    answers = np.searchsorted(classes, labels[val])
    return expected_macro_f1(softmax(logits * fit_scale(logits, answers), axis=1), answers)


def score_head(
    head: Head, task: TrainingTask, subsets: np.ndarray, features: FeatureCache
) -> float | None:
    """The validation macro F1 of a head that was trained with the float trunk."""
    images = features.image_set
    labels = images.items["label"].fill_null("").to_numpy()
    answer = dict(zip(labels[task.rows], task.answers.tolist(), strict=True))
    val = check_rows(images, subsets, VAL)
    val = val[[label in answer for label in labels[val]]] if len(val) else val
    if len(val) == 0:
        return None
    logits = head.logits(head.embed(features.get(val)[0], images.sizes[val]))
    if task.answers.min() < 0:
        # Outlier Exposure has no output for background; it gets one here, at the mean or at 0.
        logits = np.c_[logits, logits.mean(1) * (task.outputs > 1) + 1]
    truth = np.array([answer[label] for label in labels[val]]) % logits.shape[1]
    return expected_macro_f1(softmax(logits, 1), truth)


def expected_macro_f1(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Macro F1 with each image counted by its probabilities.

    With hard answers, a few toss-ups in rare classes would move it by more than int8 ever does.
    """
    classes = probabilities.shape[1]
    hits = np.bincount(truth, probabilities[np.arange(len(truth)), truth], classes)
    present = np.bincount(truth, minlength=classes)
    return float((2 * hits[present > 0] / (probabilities.sum(0) + present)[present > 0]).mean())
