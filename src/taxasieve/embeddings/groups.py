"""Groups of look-alikes, by k-means on the sphere, and the individuals that fit nowhere."""

import numpy as np

from taxasieve.embeddings.space import in_chunks, stored, unit
from taxasieve.store.pooling import add_scores, mean_scores

GROUP_SIZE, MOST_GROUPS, LIMIT = 20, 2000, 100_000
# More than this many individuals, or groups, are first parted coarsely.
_AT_ONCE, _GROUPS_AT_ONCE = 8000, 400
_ROUNDS, _NEIGHBOURS, _REFERENCES = 12, 8, 2048


def usual_count(individuals: int) -> int:
    return int(np.clip(round(individuals / GROUP_SIZE), 1, MOST_GROUPS))


def form_groups(vectors: np.ndarray, count: int) -> np.ndarray:
    """A group number from 0 for each stored vector. There are `count`, or fewer among copies."""
    rng, count = np.random.default_rng(0), min(count, len(vectors))
    if count <= 1:
        return np.zeros(len(vectors), np.int32)
    if len(vectors) <= _AT_ONCE and len(vectors) <= 100 * count:
        vectors = _smoothed(vectors)
    elif count > _GROUPS_AT_ONCE or len(vectors) <= 100 * count:
        coarse = _k_means(vectors, int(np.clip(2 * len(vectors) // _AT_ONCE, 2, 64)), rng)
        if coarse.any():
            return _within(vectors, coarse, count)
    return _k_means(vectors, count, rng)


def _within(vectors: np.ndarray, coarse: np.ndarray, count: int) -> np.ndarray:
    """Form groups within each coarse group, in proportion to its size."""
    sizes, groups, first = np.bincount(coarse), np.empty(len(vectors), np.int32), 0
    shares = np.diff(np.rint(np.r_[0, sizes.cumsum()] * count / len(vectors))).astype(int)
    for number, share in enumerate(shares):
        own = coarse == number
        groups[own] = first + (found := form_groups(vectors[own], max(share, 1)))
        first += found.max() + 1
    return groups


def _smoothed(vectors: np.ndarray) -> np.ndarray:
    """Each vector moved towards its nearest neighbours, which makes small groups purer."""
    every, count = unit(vectors), min(_NEIGHBOURS, len(vectors) // 8)

    def moved(some: np.ndarray) -> np.ndarray:
        nearest = np.argpartition(some @ every.T, -count - 1)[:, -count - 1 :]
        return stored(some + 2 * every[nearest].mean(1))

    return in_chunks(vectors, moved, 1024)


def _k_means(vectors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Spherical k-means, started by greedy k-means++ and fitted on a sample."""
    sample = unit(vectors[rng.permutation(len(vectors))[: max(_AT_ONCE, 10 * count)]])
    chosen, distances = [0], np.maximum(1 - sample @ sample[0], 0)
    while len(chosen) < count and (weights := distances.astype(float).cumsum())[-1] > 1e-3:
        tried = weights.searchsorted(rng.random(3) * weights[-1])
        after = np.minimum(distances, np.maximum(1 - sample[tried] @ sample.T, 0))
        chosen.append(tried[best := after.sum(1).argmin()])
        distances = after[best]
    centres = sample[chosen]
    for _ in range(_ROUNDS):
        nearest = np.unique((sample @ centres.T).argmax(1), return_inverse=True)[1]
        centres = unit(mean_scores(nearest, sample))
    found = in_chunks(vectors, lambda some: (some @ centres.T).argmax(1))
    return np.unique(found, return_inverse=True)[1].astype(np.int32)


def centres_of(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, dimensions) means of unit vectors. The length of one says how tight its group is."""
    sums = np.zeros((groups.max(initial=-1) + 1, vectors.shape[1]), np.float32)
    for start in range(0, len(groups), 65_536):
        span = slice(start, start + 65_536)
        add_scores(sums, groups[span], unit(vectors[span]))
    return sums / np.maximum(np.bincount(groups), 1)[:, None].astype(np.float32)


def typicality(vectors: np.ndarray, groups: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each vector's cosine with its group's centre."""
    spans = (slice(start, start + 8192) for start in range(0, max(len(groups), 1), 8192))
    return np.concatenate([(unit(vectors[s]) * unit(centres[groups[s]])).sum(1) for s in spans])


def priority(sizes: np.ndarray, tight: np.ndarray) -> np.ndarray:
    """Higher for the groups that are worth naming first: the large and tight ones."""
    return np.sqrt(sizes) * tight**2


def tightness(sizes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The mean cosine between two different members; 0 for a group of one."""
    return ((sizes * (centres**2).sum(1) - 1) / np.maximum(sizes - 1, 1)).clip(0)


def strangeness(vectors: np.ndarray) -> np.ndarray:
    """Each vector's cosine distance from the nearest of a random sample, high for rare kinds."""
    sample = unit(vectors[np.random.default_rng(0).permutation(len(vectors))[:_REFERENCES]])

    def distance(some: np.ndarray) -> np.ndarray:
        cosines = some @ sample.T
        cosines[cosines > 0.999] = -1
        return 1 - cosines.max(1, initial=-1)

    return in_chunks(vectors, distance, 1024)
