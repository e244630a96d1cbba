from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxasieve.evaluation.scores import ranks
from taxasieve.prediction.ranks import ConfidentRank
from taxasieve.store.pooling import mean_scores, vote
from taxasieve.store.taxonomy import Taxonomy

LINEAGES = {
    "Leuctra nigra": ("Plecoptera", "Leuctridae", "Leuctra", "Leuctra nigra"),
    "Leuctra sp.": ("Plecoptera", "Leuctridae", "Leuctra"),
    "Nemoura sp.": ("Plecoptera", "Nemouridae", "Nemoura"),
    "Simuliidae": ("Diptera", "Simuliidae"),
    "debris": (),
}
TAXONOMY = Taxonomy(ranks=("order", "family", "genus", "species"), lineages=LINEAGES)
CLASSES = list(LINEAGES)
TRUTH, PREDICTED = np.array([[0, 0], [1, 0], [0, 1], [0, 2], [3, 0], [4, 3]]).T


def test_lcse():
    costs = ranks.lcse_costs(TAXONOMY, CLASSES, TRUTH, PREDICTED)
    assert costs == pytest.approx([0, 1 / 3, 1 / 4, 3 / 4, 1, 1])


def test_accuracy_by_rank():
    assert ranks.accuracy_by_rank(TAXONOMY, CLASSES, TRUTH, PREDICTED) == {
        "order": (4 / 5, 5),
        "family": (3 / 5, 5),
        "genus": (3 / 4, 4),
        "species": (1 / 3, 3),
    }


def test_the_deepest_confident_rank():
    rows = [[0.95, 0.05, 0, 0, 0], [0.5, 0.42, 0.08, 0, 0], [0.5, 0, 0.5, 0, 0], [0, 0, 0, 0, 1]]
    rows += [[0.5, 0, 0, 0.5, 0], [np.nan] * 5]
    taxa, levels, confidence = ConfidentRank(TAXONOMY, CLASSES)(np.array(rows), 0.9)
    assert list(taxa) == ["Leuctra nigra", "Leuctra", "Plecoptera", "debris", None, None]
    assert list(levels) == ["species", "genus", "order", "label", None, None]
    assert confidence == pytest.approx([0.95, 0.92, 1, 1, np.nan, np.nan], nan_ok=True)


@given(st.integers(0, 10**6))
def test_votes_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    specimens = rng.permutation(np.r_[np.arange(8), rng.integers(0, 8, 16)])
    scores = rng.dirichlet(np.ones(3), 24)
    predicted, means = scores.argmax(axis=1), mean_scores(specimens, scores)
    for specimen in range(8):
        votes = Counter(predicted[specimens == specimen])
        mean = scores[specimens == specimen].mean(axis=0)
        tied = [label for label in votes if votes[label] == max(votes.values())]
        assert vote(specimens, predicted)[specimen] == min(tied)
        assert vote(specimens, predicted, means)[specimen] == max(tied, key=mean.__getitem__)
        assert vote(specimens, predicted, means, "mean")[specimen] == mean.argmax()


@pytest.mark.parametrize(
    ("images", "scores", "answer"),
    [
        ("aaa bbb ooo", (0.2, 0.25, 0.55), "b"),
        ("aaa bb oooo", (0.1, 0.2, 0.7), "a"),
        ("a b ooo", (0.4, 0.4, 0.2), "o"),
        ("aa b ooo", (0.25, 0.3, 0.45), "a"),
        ("aa b ooo", (0.2, 0.2, 0.6), "o"),
    ],
)
@pytest.mark.parametrize("classes", ["abo", "aob"])
def test_a_detectors_targets_vote_together_against_the_background(images, scores, answer, classes):
    predicted = np.array([classes.index(each) for each in images.replace(" ", "")])
    means = np.array([[scores["abo".index(each)] for each in classes]])
    (found,) = vote(np.zeros_like(predicted), predicted, means, "alarms", classes.index("o"))
    assert classes[found] == answer
