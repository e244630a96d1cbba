import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score

from taxasieve.evaluation.scores.detection import lower_tail, operating_point, precision_at
from taxasieve.studies.detection import protocol as protocol
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL
from taxasieve.training.detectors.background import at_random, balanced, by_weight


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_precision_is_that_of_a_counted_stream():
    # 100,000 particles, 100 targets: 90 right, 5 misnamed, and 999 of 99,900 others accepted.
    assert precision_at(1000, 0.9, 0.95, 0.01) == pytest.approx(90 / (95 + 999))
    assert precision_at(1000, 0, 0, 0) is None


def test_operating_point_matches_counts_and_exact_intervals():
    truth = np.repeat([0, 0, 0, 1, 2, 2], [17, 1, 2, 20, 4, 196])
    predicted = np.repeat([0, 1, 2, 1, 0, 2], [17, 1, 2, 20, 4, 196])
    both, first, second = operating_point(truth, predicted, 2, np.arange(240), 0)
    assert [p["recall"]["share"] for p in (both, first, second)] == [37 / 40, 0.85, 1]
    assert [p["false_alarms"]["share"] for p in (both, first, second)] == [0.02, 0.02, 0]
    assert both["recall"]["interval"] == pytest.approx(tuple(binomtest(37, 40).proportion_ci()))
    assert both["precision"]["100"]["share"] == pytest.approx(0.925 / (0.95 + 99 * 0.02))
    # No false alarm in 200 images proves nothing about 1 in 10,000.
    assert second["precision"]["10000"]["share"] is None
    worst = second["precision"]["10000"]["interval"][0]
    low, high = binomtest(20, 20).proportion_ci().low, binomtest(0, 200).proportion_ci().high
    assert worst == pytest.approx(low / (low + 9999 * high))


def test_images_of_one_specimen_widen_the_interval():
    truth, predicted = np.repeat([0, 1], [100, 10]), np.repeat([0, 1], [80, 30])
    apart, together = (
        np.ptp(operating_point(truth, predicted, 1, units, 0)[0]["recall"]["interval"])
        for units in (np.arange(110), np.arange(110) // 10)
    )
    assert together > 2 * apart


def test_lower_tail_finds_an_exponential_quantile_beyond_the_sample(rng):
    levels = [lower_tail(-rng.exponential(2, 100), 0.001) for _ in range(300)]
    assert np.mean(levels) == pytest.approx(2 * np.log(0.001), rel=0.06)


def test_each_sampling_keeps_about_gamma(rng):
    assert at_random(1000, 0.05, rng).sum() == 50
    classes = np.repeat([0, 1, 2], [900, 90, 10])
    assert np.bincount(classes[balanced(classes, 0.05, rng)]).tolist() == [20, 20, 10]
    kept = by_weight(np.tile([1.0, 9.0], 50_000), 0.05, rng)
    assert [kept[::2].mean(), kept[1::2].mean()] == pytest.approx([0.01, 0.09], rel=0.1)


def test_scores_equal_scikit_learns(rng):
    truth, predicted = rng.integers(4, size=(2, 200))
    confusion = np.zeros((1, 4, 4))
    np.add.at(confusion[0], (truth, predicted), 1)
    assert protocol.scores(confusion) == pytest.approx(
        {
            "accuracy": accuracy_score(truth, predicted),
            "macro_f1": f1_score(truth, predicted, average="macro"),
            "macro_f1_targets": f1_score(truth, predicted, labels=[0, 1, 2], average="macro"),
            "recall": (truth == predicted)[truth < 3].mean(),
            "false_alarms_per_1000": 1000 * (predicted[truth == 3] < 3).mean(),
        }
    )


@pytest.mark.parametrize("ratio", protocol.RATIOS)
def test_each_ratio_weighs_targets_and_novel_images_exactly(ratio, rng):
    truth = np.repeat([0, 1], [40, 200])
    predicted = np.repeat([0, 1, 0, 1], [30, 10, 20, 180])
    scores = protocol.at_ratio(truth, predicted, 1, ratio, rng)
    assert scores["accuracy"] == pytest.approx((0.75 + 0.9 * ratio) / (1 + ratio))
    assert scores["false_alarms_per_1000"] == pytest.approx(100)


def test_days_count_equally_whatever_their_size(rng):
    truth, predicted = np.repeat([0, 1], [8, 110]), np.repeat([0, 0, 1], [8, 5, 105])
    days = np.repeat([0, 1, 2], [8, 10, 100])
    scores = protocol.under_shift(truth, predicted, 1, days, False, rng)
    assert scores["false_alarms_per_1000"] == pytest.approx(250)
    assert scores["accuracy"] == pytest.approx((11 / 16 + 1) / 2)
    simulated = protocol.under_shift(truth, predicted, 1, days, True, rng)
    assert 0 < simulated["false_alarms_per_1000"] < 500


def test_the_first_year_trains_and_the_last_is_tested(rng):
    dates = ["2006-06-01", "2006-07-01", "2010-01-01", "2014-03-01", "2014-04-01"]
    when = protocol.periods(np.array(dates * 3, "datetime64[D]"))
    subsets = np.array([TEST, VAL, TRAIN, TRAIN, VAL] * 3)
    layout = protocol.lay_out(np.repeat([0, 1, 2], 5), subsets, [0], [2], when, 0, rng)
    assert layout.subsets.reshape(3, 5).tolist() == [
        [TEST, VAL, TRAIN, TRAIN, VAL],
        [TRAIN, VAL, UNUSED, TEST, TEST],
        [TEST] * 5,
    ]


def test_one_year_is_cut_by_days_and_few_dates_give_no_periods():
    days = np.datetime64("2020-05-01") + np.arange(10)
    assert protocol.periods(days).late.tolist() == [False] * 6 + [True] * 4
    assert protocol.periods(days[:3]) is None
    assert protocol.periods(np.r_[days, np.full(5, "NaT", "datetime64[D]")]) is None
