import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxasieve.training.data import sampling

class_sizes = st.lists(st.integers(1, 40), min_size=2, max_size=8)


def shuffled_labels(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


def test_the_mean_class_size():
    assert sampling.mean_class_size(np.repeat([0, 4, 9], [20, 7, 3])) == 10


@given(class_sizes, st.integers(1, 40))
def test_oversampling_fills_small_classes_evenly(sizes, target):
    labels = shuffled_labels(sizes)
    copies = sampling.duplicates_up_to(labels, target, np.random.default_rng(0))
    assert np.bincount(np.r_[labels, labels[copies]]).tolist() == [max(n, target) for n in sizes]
    repeats = np.bincount(copies, minlength=len(labels))
    assert all(np.ptp(repeats[labels == label]) <= 1 for label in range(len(sizes)))


@given(class_sizes, st.integers(1, 40))
def test_undersampling_cuts_large_classes_without_repeats(sizes, target):
    labels = shuffled_labels(sizes)
    kept = sampling.capped(labels, target, np.random.default_rng(0))
    assert np.bincount(labels[kept]).tolist() == [min(n, target) for n in sizes]
    assert len(set(kept)) == len(kept)


def test_undersampling_gives_every_image_the_same_chance():
    rng = np.random.default_rng(0)
    kept = np.concatenate([sampling.capped(np.zeros(10), 3, rng) for _ in range(1000)])
    assert np.bincount(kept) / 1000 == pytest.approx(0.3, abs=0.05)


@given(class_sizes, st.integers(1, 300))
def test_the_balancing_cap_matches_a_search(sizes, total):
    caps = range(1, max(sizes) + 1)
    best = min(caps, key=lambda cap: abs(sum(min(n, cap) for n in sizes) - total))
    assert sampling.balancing_cap(shuffled_labels(sizes), total) == best


def test_keep_probabilities():
    found = sampling.keep_probabilities(np.array([1.0, 1, 2, 12]), gamma=0.5)
    assert found.tolist() == [0.125, 0.125, 0.25, 1]
