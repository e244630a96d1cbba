import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxasieve.store.items import make_items
from taxasieve.training.config import Config
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL, SplitUnits, link
from taxasieve.training.data.subsets import choose_subsets


def items(labels, **columns):
    pixels = columns.pop("pixels", range(len(labels)))
    table = make_items({"id": [str(i) for i in range(len(labels))], "label": labels, **columns})
    return table.with_columns(pixels=pl.Series(pixels, dtype=pl.UInt64))


def sides_of(keys, subsets):
    return {key: set(subsets[np.asarray(keys) == key].tolist()) for key in set(keys)}


def test_each_class_is_split_70_20_10_and_tiny_ones_only_train():
    labels = ["a"] * 200 + ["b"] * 30 + ["c"] * 3 + ["d"] * 2 + ["e"]
    subsets = choose_subsets(items(labels), Config()).subsets
    counts = {n: np.bincount(subsets[np.array(labels) == n], minlength=3).tolist() for n in "abcde"}
    assert counts == {
        "a": [140, 20, 40],
        "b": [21, 3, 6],
        "c": [2, 0, 1],
        "d": [2, 0, 0],
        "e": [1, 0, 0],
    }


def test_the_seed_decides_the_split():
    table = items(["a", "b"] * 50)
    first, again, other = (choose_subsets(table, Config(seed=s)).subsets for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@given(st.lists(st.tuples(*(st.integers(0, n) for n in (3, 40, 200, 9))), min_size=1, max_size=150))
def test_specimens_and_copies_stay_whole_and_every_class_is_trained(rows):
    labels, specimens, pixels, samples = map(list, zip(*rows, strict=True))
    names = {"specimen": list(map(str, specimens)), "sample": list(map(str, samples))}
    subsets = choose_subsets(
        items(list(map(str, labels)), pixels=pixels, **names), Config()
    ).subsets
    for keys in (list(map(str, zip(samples, specimens, strict=True))), pixels):
        assert all(len(found) == 1 for found in sides_of(keys, subsets).values())
    assert all(TRAIN in found for found in sides_of(labels, subsets).values())


def test_whole_samples_are_held_out_but_never_a_class_that_is_only_there():
    samples = [f"s{i // 20}" for i in range(400)]
    labels = ["rare"] * 5 + ["a", "b"] * 197 + ["a"]
    split = choose_subsets(items(labels, sample=samples), Config())
    by_sample = sides_of(samples, split.subsets)
    assert all(len(found) == 1 for found in by_sample.values())
    assert by_sample["s0"] == {TRAIN}
    assert (split.subsets == TEST).mean() == pytest.approx(0.2, abs=0.051)
    assert "Whole samples" in split.kind


def test_one_sample_a_class_falls_back_to_images_and_says_so():
    labels = ["a"] * 50 + ["b"] * 50
    split = choose_subsets(items(labels, sample=labels), Config())
    assert sides_of(labels, split.subsets) == dict.fromkeys("ab", {TRAIN, VAL, TEST})  # noqa: RUF024
    assert "could not be held out" in split.kind


def test_a_given_split_keeps_its_test_and_loses_the_other_views_of_those_animals():
    given_split = ["train", "test", "train", "val", "train", "test", *["train"] * 4]
    pixels = [0, 1, 2, 3, 4, 4, 5, 6, 7, 8]
    table = items(list("aaaabbaabb"), split=given_split, specimen=list("xxyyzwmnop"), pixels=pixels)
    split = choose_subsets(table, Config())
    assert split.subsets.tolist() == [UNUSED, TEST, UNUSED, VAL, UNUSED, TEST, *[TRAIN] * 4]
    (warning,) = split.warnings
    assert "3 specimen(s) or set(s)" in warning and "3 of the others are not used" in warning


def test_a_given_split_that_leaks_throughout_is_drawn_anew():
    specimens = [str(i // 4) for i in range(160)]
    given_split = ["train", "train", "val", "test"] * 40
    table = items(["a"] * 80 + ["b"] * 80, split=given_split, specimen=specimens)
    split = choose_subsets(table, Config())
    assert all(len(found) == 1 for found in sides_of(specimens, split.subsets).values())
    assert np.bincount(split.subsets).tolist() == [112, 16, 32]
    assert "a new split was drawn" in split.warnings[0]


def test_a_given_split_with_one_stray_copy_is_kept_and_the_copy_is_counted():
    table = items(
        ["a", "b"] * 300, split=["train", "val", "test"] * 200, pixels=[2, *range(1, 600)]
    )
    split = choose_subsets(table, Config())
    assert split.subsets.tolist() == [TRAIN, VAL, TEST] * 200
    assert "1 set(s) of identical images" in split.warnings[0]


def test_links_are_transitive():
    groups = link([np.array([0, 0, 1, 1, -1, -1]), np.array([-1, 5, 5, -1, -1, -1])])
    assert len(set(groups[:4])) == 1 and len(set(groups)) == 3


def test_folds_test_each_specimen_once():
    specimens = np.repeat(np.arange(60), 3)
    folds = np.array(SplitUnits(specimens % 3, specimens).folds(4, 0.1, seed=0))
    assert ((folds == TEST).sum(0) == 1).all()
    assert all(len(found) == 1 for fold in folds for found in sides_of(specimens, fold).values())
