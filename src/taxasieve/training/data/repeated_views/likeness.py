"""How alike two images of one class are, beside two that are drawn at random."""

from functools import cached_property

import cv2
import numpy as np

from taxasieve.core.threads import threaded
from taxasieve.imaging.framing import ZERO
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import MEASURES
from taxasieve.imaging.viewing import Viewer
from taxasieve.networks.features import standardiser, untrained
from taxasieve.store.images import Pixels
from taxasieve.store.pooling import mean_scores

_BATCH, _AT_ONCE = 64, 8192
_DIMENSIONS, _WHITENING, _MEASURES_WEIGHT = 128, 0.4, 0.6
# At this many pixels a side, an organism keeps its form and shows nothing of the focus.
_FORM_SIDE, _FORM_CONTRAST = 12, 160


class Likeness:
    """Always uses the shipped trunk, so that runs on any backbone get the same split.

    An image is looked at only when it is first asked about.
    """

    _IN_COLOUR = True

    def __init__(
        self, images: ImageSet, classes: np.ndarray, sample: np.ndarray, threads: int
    ) -> None:
        """`classes` are numbered from 0, and the rows of `sample` include some of each."""
        self._images, self._classes, self._threads = images, classes, threads
        self._sample = sample
        _, self._extractor = untrained(images.colour and self._IN_COLOUR)
        features = self._features(sample)
        self._means = mean_scores(classes[sample], features)
        centred = features - self._means[classes[sample]]
        self._scale_trunk, self._scale_measures = map(standardiser, _blocks(centred))
        scaled = self._scale_trunk(_blocks(centred)[0])
        # Whitening a small sample fully would make all its images equally unlike.
        kept = min(_DIMENSIONS, max(2, len(sample) // 4))
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        axes = axes[:, -kept:] * (variances[-kept:].clip(0) + 1e-6) ** -_WHITENING
        self._axes = axes / (np.sqrt(((scaled @ axes) ** 2).sum(1).mean()) + 1e-9)
        self._vectors = np.zeros((len(classes), kept + len(MEASURES)), np.float16)
        self._known = np.zeros(len(classes), bool)
        self._keep(sample, features)
        partners = random_partners(classes[sample])
        self._by_chance = np.sort(
            self._cosines(sample[partners >= 0], sample[partners[partners >= 0]])
        )

    @cached_property
    def of_forms(self) -> "Likeness":
        """The likeness of the organisms alone, without the light and focus that a sample shares."""
        return _FormLikeness(self._images, self._classes, self._sample, self._threads)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        def look(some: np.ndarray) -> np.ndarray:
            viewer = Viewer(self._images.particles(some))
            frames = self._extractor.frames(viewer, np.arange(len(some)))
            trunk, measures = self._describe(frames, viewer.measures)
            return np.c_[np.sqrt(np.abs(trunk, dtype=np.float32)), measures]

        batches = np.split(rows, range(_BATCH, len(rows), _BATCH))
        return np.concatenate(list(threaded(look, batches, self._threads)))

    def _describe(self, frames: Pixels, measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._extractor.of_frames(frames), measures

    def _keep(self, rows: np.ndarray, features: np.ndarray) -> None:
        trunk, measures = _blocks(features - self._means[self._classes[rows]])
        weight = _MEASURES_WEIGHT / np.sqrt(len(MEASURES))
        found = np.c_[
            self._scale_trunk(trunk) @ self._axes, weight * self._scale_measures(measures)
        ]
        self._vectors[rows] = found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-9)
        self._known[rows] = True

    def _cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        new = np.union1d(first, second)
        new = new[~self._known[new]]
        for start in range(0, len(new), _AT_ONCE):
            self._keep(rows := new[start : start + _AT_ONCE], self._features(rows))
        pairs = self._vectors[first], self._vectors[second]
        return np.asarray(np.einsum("ij,ij->i", *pairs, dtype=np.float32))

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each pair of rows, the share of random pairs that are more alike: 0.5 by chance."""
        cosines = self._cosines(first, second)
        below = sum(np.searchsorted(self._by_chance, cosines, side) for side in ("left", "right"))
        return np.asarray(1 - below / (2 * len(self._by_chance)))


class _FormLikeness(Likeness):
    """Sees each organism coarsely, in grey and at one contrast. Not its size: a sieve sets that."""

    _IN_COLOUR = False

    def _describe(self, frames: Pixels, measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        forms = np.array([_form(frame[..., 0]) for frame in frames])
        return self._extractor.of_frames(forms[..., None]), np.zeros_like(measures)


def _form(frame: Pixels) -> Pixels:
    small = cv2.resize(frame, (_FORM_SIDE, _FORM_SIDE), interpolation=cv2.INTER_AREA)
    blurred = cv2.resize(small, frame.shape[::-1], interpolation=cv2.INTER_CUBIC)
    ink = blurred.astype(np.float32) - ZERO
    return np.asarray((ZERO + ink * _FORM_CONTRAST / max(ink.max(), 1)).clip(0, 255), np.uint8)


def _blocks(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return features[:, : -len(MEASURES)], features[:, -len(MEASURES) :]


def random_partners(groups: np.ndarray) -> np.ndarray:
    """For each position, another one of its group, or -1 if it is alone there."""
    order = np.argsort(groups, kind="stable")
    _, first, number, sizes = np.unique(
        groups[order], return_index=True, return_inverse=True, return_counts=True
    )
    first, sizes = first[number], sizes[number]
    steps = np.random.default_rng(0).integers(1, np.maximum(sizes, 2)).astype(int)
    partners = np.empty(len(groups), int)
    chosen = order.take(first + (np.arange(len(groups)) - first + steps) % sizes)
    partners[order] = np.where(sizes > 1, chosen, -1)
    return partners


def is_nearer(near: np.ndarray, far: np.ndarray, margin: float, errors: float) -> bool:
    """Whether one set of distances lies below another by `margin`, and by `errors` times noise."""
    if min(len(near), len(far)) < 2:
        return False
    # By chance distances are uniform, with a variance of 1/12. Few of them may scatter far less.
    error = np.sqrt((1 / len(near) + 1 / len(far)) / 12)
    return bool(far.mean() - near.mean() >= max(margin, errors * error))
