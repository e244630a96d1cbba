import numpy as np
import polars as pl
import pytest
from scipy import stats

from taxasieve.evaluation.comparing.comparison import compare_answers
from taxasieve.evaluation.scores import resampling
from taxasieve.evaluation.scores.answers import encode
from taxasieve.evaluation.scores.assessment import Judging, assess


def answers(truth, predicted, views=1):
    table = pl.DataFrame({"label": list(truth), "prediction": list(predicted)})
    return encode(pl.concat([table.with_row_index("specimen")] * views), "ab")


def judge(truth, predicted, views=1, **options):
    return assess(answers(truth, predicted, views), Judging(**options)).metrics


@pytest.mark.parametrize(("hits", "total"), [(0, 5), (7, 10), (30, 30)])
def test_independent_items_get_clopper_pearson_bounds(hits, total):
    expected = stats.binomtest(hits, total).proportion_ci()
    assert resampling.exact_bounds(np.array(hits), np.array(total)) == pytest.approx(expected)
    # Sizes that differ by a hair go through the bootstrap, which has to agree.
    sizes = 1000 + np.arange(total) % 2
    drawn = resampling.share_bounds(
        sizes * (np.arange(total) < hits), sizes, np.random.default_rng(0)
    )
    assert drawn == pytest.approx(expected, abs=0.025)


def test_copies_of_a_specimen_do_not_narrow_its_intervals():
    one, many = (judge("a" * 20 + "b" * 20, "a" * 23 + "b" * 17, views) for views in (1, 50))
    for name in ("precision_interval", "recall_interval"):
        assert many["per_class"]["a"][name] == pytest.approx(one["per_class"]["a"][name])
    assert many["intervals"]["macro_f1"] == pytest.approx(one["intervals"]["macro_f1"], abs=0.02)


def test_a_small_test_without_errors_is_not_certain():
    found = judge("aaabbb", "aaabbb", views=100)
    assert found["per_class"]["a"]["recall_interval"] == pytest.approx([0.025 ** (1 / 3), 1])
    assert found["per_class"]["a"]["verdict"] == "not enough data"
    assert found["intervals"]["macro_f1"][0] < 0.7


@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [
        # 0.025 ** (1 / n) first reaches 0.8 at n = 17.
        (17, 0, "trust"),
        (16, 0, "not enough data"),
        (25, 4, "not enough data"),
        (26, 4, "check"),
        (0, 3, "check"),
    ],
)
def test_verdicts(right, wrong, verdict):
    found = judge("a" * (right + wrong) + "b", "a" * right + "b" * (wrong + 1))
    assert found["per_class"]["a"]["verdict"] == verdict


def test_a_class_of_two_specimens_is_never_judged():
    sizes = {"training_images": {"a": 9, "b": 9}, "training_specimens": {"a": 1, "b": 9}}
    assert judge("a" + "b" * 9, "b" + "a" * 9, **sizes)["per_class"]["a"]["verdict"] != "check"


@pytest.mark.parametrize(("fixed", "verdict"), [(0, "noise"), (3, "noise"), (9, "better")])
def test_paired_differences_follow_the_sign_test(fixed, verdict):
    truth = "a" * 100 + "b" * 100
    runs = {
        "old": answers(truth, "a" * 60 + "b" * 140, views=5),
        "new": answers(truth, "a" * (60 + fixed) + "b" * (140 - fixed), views=5),
    }
    found = compare_answers(runs, None, seed=0)["differences"]["new"]["accuracy"]
    assert (found["difference"], found["verdict"]) == (pytest.approx(fixed / 200), verdict)
    # Unpaired, the interval would be about 0.16 wide.
    assert 0 < found["high"] - found["low"] < 0.09
