import numpy as np
import pytest

from taxasieve.store.taxonomy import Taxonomy
from taxasieve.studies.imbalance import repeated
from taxasieve.studies.imbalance.repeated import Outcome, Scoring


def outcome(truth, predicted):
    return Outcome(np.array(truth), np.array(predicted), 0.5, len(truth))


def test_corrected_bounds_worked_by_hand():
    # s is 0.02, the table's t for 3 degrees of freedom 3.182, and sqrt(1/4 + 2/7) is 0.7319.
    found = repeated.corrected_bounds(np.array([0.59, 0.59, 0.59, 0.63]), 2 / 7)
    assert found == pytest.approx([0.6 - 0.04658, 0.6 + 0.04658], abs=2e-5)


def test_overlapping_splits_keep_their_coverage_only_with_the_correction():
    rng = np.random.default_rng(0)
    gains = rng.standard_normal((100, 2000))
    means = np.array([gains[rng.permutation(100)[:20]].mean(axis=0) for _ in range(10)])
    corrected, plain = (
        (repeated.corrected_bounds(means, overlap).prod(axis=1) < 0).mean()
        for overlap in (20 / 80, 0)
    )
    assert 0.93 < corrected < 0.97
    assert plain < 0.8


def test_the_rarest_quarter_has_only_tested_classes():
    sizes = np.array([50, 1, 9, 7, 80, 20])
    assert np.flatnonzero(repeated.rarest_quarter(sizes, sizes > 1)).tolist() == [2, 3]


def test_scores_worked_by_hand():
    lineages = {"a": ("F", "A"), "b": ("F", "B"), "c": ("G", "C")}
    tree = Taxonomy(ranks=("family", "genus"), lineages=lineages)
    scoring = Scoring(list("abc"), np.array([False, False, True]), tree, np.array([1, 0, 3]))
    found = scoring.scores(outcome([0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 2, 2]))
    # F1 is 4/5, 1/2 and 2/3. One mistake stays within the family, and one leaves it.
    expected = {"rare_precision": 1 / 2, "rare_recall": 1, "rare_f1": 2 / 3, "lcse": 1.5 / 6}
    expected |= {"macro_f1": 59 / 90, "importance_weighted_f1": 0.7}
    assert {key: found[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("fixed", "verdict", "sure"), [(1, "noise", []), (20, "better", ["b"])])
def test_splits_that_agree_exactly_on_one_image_prove_nothing(fixed, verdict, sure):
    truth = [0] * 200 + [1] * 30
    before, after = ([outcome(truth, [0] * (230 - n) + [1] * n)] * 4 for n in (10, 10 + fixed))
    scoring = Scoring(list("ab"), np.array([False, True]))
    table = repeated.summarise({"old": before, "new": after}, "old", scoring, 2 / 7)
    assert table["new"]["accuracy"]["change"]["difference"] == pytest.approx(fixed / 230)
    assert table["new"]["accuracy"]["change"]["verdict"] == verdict
    assert table["new"]["rare_f1"]["change"]["verdict"] == verdict
    assert repeated.changed_classes(before, after, scoring, 2 / 7)[-1:] == sure
