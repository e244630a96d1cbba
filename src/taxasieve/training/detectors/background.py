"""Which background images a detector learns from, and how they fall into classes."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from taxasieve.imaging.augmentation import View
from taxasieve.networks.features import FeatureCache, standardiser
from taxasieve.store.pooling import numbered
from taxasieve.training.config import Config, Schedule
from taxasieve.training.data import sampling
from taxasieve.training.heads.tasks import WeightLearning
from taxasieve.training.recipes import changed
from taxasieve.training.trainer import Trainer

_MOST_CLUSTERS = 100
_IMAGES_PER_CLUSTER = 50
_CLUSTERED_AT_ONCE = 16_384


class BackgroundChoice(NamedTuple):
    """One entry a background image. `weights` are those of phase 1, where it ran."""

    kept: np.ndarray
    weights: np.ndarray | None = None


def classes_of(
    trainer: Trainer, rows: np.ndarray, config: Config, subsets: np.ndarray
) -> np.ndarray:
    """Number the background's own labels from 0, and after them clusters of unlabelled images."""
    classes = numbered(trainer.image_set.items["label"][rows])
    unlabelled = classes < 0
    if unlabelled.any():
        features = trainer.pretrained(config.network, config, subsets).features
        classes[unlabelled] = classes.max() + 1 + _clusters(features, rows[unlabelled], config.seed)
    return np.unique(classes, return_inverse=True)[1]


def _clusters(features: FeatureCache, rows: np.ndarray, seed: int) -> np.ndarray:
    """k-means on the directions of the standardised features."""
    # scikit-learn takes a second to load, and a labelled background does without it.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import normalize

    features.compute(rows, [View()])

    def load(chosen: np.ndarray) -> np.ndarray:
        return features.get(chosen)[0].astype(np.float32)

    sample = load(np.random.default_rng(seed).permutation(rows)[:_CLUSTERED_AT_ONCE])
    scaled = standardiser(sample)
    count = int(np.clip(len(rows) // _IMAGES_PER_CLUSTER, 1, _MOST_CLUSTERS))
    points = normalize(scaled(sample))
    clusters = KMeans(count, init=points[:count], n_init=1, max_iter=8)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters.fit(points)
    pieces = np.split(rows, range(_CLUSTERED_AT_ONCE, len(rows), _CLUSTERED_AT_ONCE))
    return np.concatenate([clusters.predict(normalize(scaled(load(p)))) for p in pieces])


def learn_weights(
    trainer: Trainer, task: WeightLearning, config: Config, subsets: np.ndarray
) -> np.ndarray:
    """Phase 1 of Background Resampling. Its network is thrown away; a checkpoint resumes it."""
    network, epochs = config.network, config.detector.mining_epochs
    if network.fine_tuning.epochs and not network.timed:
        longer = changed(config, {"network": {"fine_tuning": {"epochs": epochs}}}).network
        tuning, checkpoint = trainer.epoch_tuning(longer, task, config)
        tuning.run(checkpoint, math.inf)
    else:
        head = config.head
        schedule = Schedule(epochs=epochs, rate=head.rate, weight_decay=head.weight_decay)
        trunk = trainer.pretrained(network, config, subsets)
        trainer.train_head(trunk, task, config, schedule=schedule)
    return task.weights


def at_random(count: int, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Mark gamma of `count` images, and at least one."""
    return rng.permutation(count) < max(1, round(gamma * count))


def balanced(classes: np.ndarray, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Mark about gamma of the images, by one cap on every class."""
    cap = sampling.balancing_cap(classes, gamma * len(classes))
    return np.isin(np.arange(len(classes)), sampling.capped(classes, cap, rng))


def by_weight(weights: np.ndarray, gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Phase 2: mark each image with probability min(1, gamma N w / sum(w)), and the heaviest."""
    kept = rng.random(len(weights)) < sampling.keep_probabilities(weights, gamma)
    kept[weights.argmax()] = True
    return kept
