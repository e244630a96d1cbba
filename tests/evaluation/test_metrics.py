import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from taxasieve import TaxasieveError, metrics
from taxasieve.evaluation.scores import confusion
from taxasieve.evaluation.scores.assessment import calibration_error

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=40)


@given(pairs, st.sampled_from([0.5, 1.0, 2.0]))
def test_scores_of_labels_agree_with_scikit_learn(rows, beta):
    truth, predicted = np.array(rows).T
    counts = metrics.counts(truth, predicted)
    cells = reference.multilabel_confusion_matrix(truth, predicted).reshape(-1, 4)
    assert counts.select("tn", "fp", "fn", "tp").to_numpy().tolist() == cells.tolist()
    assert metrics.accuracy(counts) == pytest.approx(reference.accuracy_score(truth, predicted))
    table = metrics.per_class(counts, beta=beta)
    for mean in (None, "micro", "macro"):
        expected = reference.precision_recall_fscore_support(
            truth, predicted, beta=beta, average=mean, zero_division=0
        )
        for name, value in zip(("precision", "recall", "f_beta"), expected, strict=False):
            ours = metrics.average(counts, name, classes=mean, beta=beta) if mean else table[name]
            assert np.asarray(ours) == pytest.approx(value)
    overall = confusion.multiclass_mcc(confusion.ConfusionCounts.of(truth, predicted, 6))
    assert overall == pytest.approx(reference.matthews_corrcoef(truth, predicted))
    row = table.row(0, named=True)
    rest = truth != int(row["label"]), predicted != int(row["label"])
    assert row["specificity"] == pytest.approx(reference.recall_score(*rest, zero_division=0))
    assert row["npv"] == pytest.approx(reference.precision_score(*rest, zero_division=0))
    assert row["mcc"] == pytest.approx(reference.matthews_corrcoef(*rest))


@given(st.integers(0, 10**6), st.sampled_from([1, 6]))
def test_curves_agree_with_scikit_learn_also_with_ties(seed, digits):
    rng = np.random.default_rng(seed)
    truth = np.r_[0:3, rng.integers(0, 3, 30)]
    hot = np.eye(3)[truth]
    scores = (rng.random((33, 3)) + 0.3 * hot).round(digits)
    for mean in ("micro", "macro"):
        ours = metrics.average_precision(truth, scores, range(3), average=mean)
        assert ours == pytest.approx(reference.average_precision_score(hot, scores, average=mean))
        ours = metrics.roc_auc(truth, scores, range(3), average=mean)
        assert ours == pytest.approx(reference.roc_auc_score(hot, scores, average=mean))
    precision, recall, cuts = reference.precision_recall_curve(truth == 1, scores[:, 1])
    false, _, roc_cuts = reference.roc_curve(truth == 1, scores[:, 1], drop_intermediate=False)
    for cut, *point in metrics.curve(truth, scores, range(3), label=1).rows():
        at = cuts.searchsorted(cut)
        assert point == pytest.approx([recall[at], precision[at], false[roc_cuts == cut][0]])


# Precision is 1/2, 4/5 and 1; recall is 1/4, 4/5 and 2/3.
COUNTS = pl.DataFrame(
    {"label": list("abc"), "tp": [1, 8, 2], "fp": [1, 2, 0], "fn": [3, 2, 1], "tn": [12, 5, 14]}
)


def test_means_worked_by_hand():
    first = metrics.per_class(COUNTS).row(0, named=True)
    assert first["g_mean"] == pytest.approx((1 / 4 * 12 / 13) ** 0.5)
    assert first["g_measure"] == pytest.approx((1 / 4 * 1 / 2) ** 0.5)
    for name, mean in (("geometric", stats.gmean), ("harmonic", stats.hmean)):
        ours = metrics.average(COUNTS, "precision", classes=name)
        assert ours == pytest.approx(mean([0.5, 0.8, 1]))
        assert metrics.average(metrics.counts("ab", "aa"), classes=name) == 0


def test_cumulative_orders_worked_by_hand():
    def running(order):
        return dict(metrics.cumulative(COUNTS, "recall", order=order).rows())

    assert running("metric") == pytest.approx({"a": 1 / 4, "c": 3 / 7, "b": 11 / 17})
    assert running("size") == pytest.approx({"c": 2 / 3, "a": 3 / 7, "b": 11 / 17})
    assert running(["b", "c", "a"]) == pytest.approx({"b": 0.8, "c": 10 / 13, "a": 11 / 17})
    assert metrics.cumulative_auc(COUNTS, "recall") == pytest.approx((1 / 8 + 3 / 7 + 11 / 34) / 3)
    assert metrics.cumulative_auc(metrics.counts("abcd", "abcd")) == 3 / 4


def test_the_four_averages_over_classes_and_folds():
    counts = metrics.counts("aaabab", "aabbbb", folds="111122")
    # Recall of a is 2/3 in fold 1 and 0/1 in fold 2. That of b is 1/1 in both.
    expected = {
        ("micro", "micro"): 4 / 6,
        ("micro", "macro"): (3 / 4 + 1 / 2) / 2,
        ("macro", "micro"): (2 / 4 + 1) / 2,
        ("macro", "macro"): (2 / 3 + 1 + 0 + 1) / 4,
    }
    arrays = (counts[name].to_numpy().reshape(2, 2) for name in ("tp", "fp", "fn", "tn"))
    named = confusion.fold_averages(confusion.recall, confusion.ConfusionCounts(*arrays))
    for (classes, folds), value in expected.items():
        assert metrics.average(counts, "recall", classes=classes, folds=folds) == pytest.approx(
            value
        )
        assert named[f"{classes}_classes_{folds}_folds"] == pytest.approx(value)


def test_taxonomic_scores_and_votes(tmp_path):
    (tmp_path / "t.csv").write_text("label,family,genus\na,F,A\nb,F,B\nc,G,\n")
    assert metrics.lcse("aabc", "abcb", tmp_path / "t.csv") == (0 + 0.5 + 1 + 1) / 4
    by_rank = metrics.accuracy_by_rank("aabc", "abcb", tmp_path / "t.csv")
    assert by_rank == {"family": 2 / 4, "genus": 1 / 3}
    assert metrics.vote("xxy", [10.0, 9.0, 10.0]) == {"x": "9", "y": "10"}
    assert metrics.vote("xx", "ab", [[0.4, 0.6], [0.9, 0.1]], "ba") == {"x": "b"}


def test_counts_may_be_a_pandas_table():
    counts = metrics.counts("aaabab", "aabbbb", folds="111122")
    table = pd.DataFrame(counts.to_dict(as_series=False))
    assert metrics.per_class(table).equals(metrics.per_class(counts))


@pytest.mark.parametrize("name", metrics.__all__)
def test_every_argument_is_explained(name):
    function = getattr(metrics, name)
    explained, _ = inspect.getdoc(function).split("Args:")[1].split("Returns:")
    for argument in inspect.signature(function).parameters:
        assert f"\n    {argument}: " in explained


def test_calibration_error_worked_by_hand():
    confidence, right = np.array([0.95, 1.0, 0.5, 0.3]), np.array([True, False, True, False])
    assert calibration_error(confidence, right) == pytest.approx((0.95 + 0.5 + 0.3) / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.counts("ab", "a"), "differ in length"),
        (lambda: metrics.counts([1.0, np.nan], [1, 1]), "missing values"),
        (lambda: metrics.average(COUNTS, "f2"), "Choose from 'precision'"),
        (lambda: metrics.accuracy(["a"]), r"Use metrics\.counts"),
        (lambda: metrics.cumulative(COUNTS, order=["a"]), "order lacks 'b', 'c'"),
        (lambda: metrics.roc_auc("ab", [[1], [0]], "ab"), r"shape \(2, 2\)"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(TaxasieveError, match=message):
        call()
