"""What every count estimator must do, and the toy of docs/new-estimator.md."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from review_data import audit, decide, make_results
from scipy.special import softmax
from typer.testing import CliRunner

import taxasieve
from taxasieve.cli.main import app
from taxasieve.counting.audits.survey import RandomSample
from taxasieve.counting.estimators.checked import Recalibrated, Survey
from taxasieve.counting.estimators.draws import joint_draws
from taxasieve.counting.estimators.interval import Interval
from taxasieve.counting.estimators.label_shift import UNDECIDED
from taxasieve.counting.estimators.quantifiers import CORRECTED, QUANTIFIERS, DriftGuard
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.counting.estimators.sample import ModelSample
from taxasieve.store.validation import Validation

PAGE = Path(__file__).parents[2] / "docs" / "new-estimator.md"
TOY = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
CLASSES, CHECKS = 6, 60
# Each class, the first two together, and all of them.
MEMBERS = np.vstack([np.eye(CLASSES), np.arange(CLASSES) < 2, np.ones(CLASSES)])


def toy():
    exec(TOY, names := {})
    return names["Lottery"]()


def answers(truth, rng):
    """The exact posterior at even shares, and looks that never drift."""
    seen = rng.normal(size=(len(truth), CLASSES)) + 2.5 * np.eye(CLASSES)[truth]
    scores = softmax(2.5 * seen, axis=1).astype(np.float32)
    return scores, np.c_[rng.random(len(truth)), scores.max(1), rng.normal(size=(len(truth), 2))]


@cache
def model_errors():
    truth = np.repeat(np.arange(CLASSES), 500)
    scores, looks = answers(truth, np.random.default_rng(0))
    known = Validation(scores, truth, np.ones(len(truth)), looks, np.bincount(truth))
    return ModelErrors.of(known, detector=False)


def sample_of(seed, size=400, checks=CHECKS):
    """A sample whose first individuals, a random choice, have been checked; and its true counts."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(CLASSES, size, p=softmax(0.5 * rng.normal(size=CLASSES)))
    scores, looks = answers(truth, rng)
    decided = np.where(np.arange(size) < checks, truth, UNDECIDED)
    sample = ModelSample(scores, scores.argmax(1), decided, looks, MEMBERS, model_errors())
    return sample, np.bincount(truth, minlength=CLASSES)


def recalibrated(sample):
    nobody = np.zeros(len(sample.scores), bool)
    return Recalibrated(sample.scores, sample.scores, np.full(len(MEMBERS), 0.5), nobody)


def survey(sample):
    checked, scores = ~sample.undecided, sample.scores @ MEMBERS.T
    weights = np.full(checked.sum(), 1 / checked.mean())
    given = MEMBERS.T[sample.decided[checked]] > 0
    each = weights[0] - 1
    checks = RandomSample(
        weights,
        weights - 1,
        scores[checked],
        given,
        np.zeros(len(weights), bool),
        scores.sum(0),
        each,
        np.full(len(MEMBERS), each),
    )
    return Survey(checks, recalibrated(sample))


FIXED = {**QUANTIFIERS, "guard": DriftGuard(CORRECTED), "toy": toy()}
FITTED = {"recalibrated": recalibrated, "survey": survey}


@pytest.fixture(params=[*FIXED, *FITTED])
def estimate(request):
    name = request.param
    return lambda sample: (FIXED[name] if name in FIXED else FITTED[name](sample)).estimate(sample)


@pytest.mark.parametrize(("size", "checks"), [(400, CHECKS), (2, 1), (40, 39)])
def test_draws_are_possible_counts_and_repeat_with_their_seed(estimate, size, checks):
    sample, _ = sample_of(1, size, checks)
    found = estimate(sample)
    drawn, again, other = (found.draw(200, np.random.default_rng(s)) for s in (0, 0, 1))
    assert drawn.shape == (200, CLASSES) and drawn.dtype.kind == "i"
    assert (drawn.sum(1) == size).all() and (drawn >= sample.validated).all()
    assert (drawn == again).all() and (size < 400 or (drawn != other).any())
    point, low, high = vars(found.interval).values()
    assert (low <= point).all() and (point <= high).all() and (high <= size + 0.01).all()
    assert (low >= MEMBERS @ sample.validated - 0.01).all()


def test_draws_agree_with_the_limits(estimate):
    found = estimate(sample_of(2)[0])
    drawn = found.draw(4000, np.random.default_rng(0))
    point, low, high = (each[:CLASSES] for each in vars(found.interval).values())
    own = drawn.mean(0), *np.quantile(drawn, [0.025, 0.975], axis=0)
    # Draws add up to the sample even where the estimates do not.
    slack = 1 + 0.15 * (high - low) + abs(point.sum() - 400)
    assert (np.abs(np.array(own) - [point, low, high]) <= slack).all()


def test_limits_and_draws_hold_the_truth(estimate):
    by_limits, by_draws = [], []
    for seed in range(30):
        sample, true = sample_of(seed)
        found, rows = estimate(sample), MEMBERS[:-1]
        low, high = found.interval.low[:-1], found.interval.high[:-1]
        by_limits.append((low <= rows @ true) & (rows @ true <= high))
        drawn = found.draw(500, np.random.default_rng(0)) @ rows.T
        low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
        by_draws.append((low <= rows @ true) & (rows @ true <= high))
    assert np.mean(by_limits) >= 0.9 and np.mean(by_draws) >= 0.9


def test_what_one_look_alike_gains_the_other_loses():
    # Two pairs of taxa are each confused with one another alone.
    posteriors = np.repeat([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]], 200, axis=0)
    counts = Interval(*(np.full(4, each) for each in (100.0, 60.0, 140.0)))
    drawn = joint_draws(counts, posteriors, 4000, np.random.default_rng(0))
    # Limits 40 away are 1.96 standard deviations of 20.4.
    assert drawn.std(0) == pytest.approx(20.4, rel=0.05)
    assert np.corrcoef(drawn.T)[0, 1] < -0.95 and drawn[:, :2].sum(1).std() < 5


def test_a_taxon_that_is_probably_absent_is_absent_from_most_draws():
    counts = Interval(np.array([99.6, 0.4]), np.array([95.0, 0]), np.array([100.0, 5]))
    drawn = joint_draws(counts, np.tile([0.996, 0.004], (100, 1)), 4000, np.random.default_rng(0))
    assert (drawn[:, 1] == 0).mean() > 0.8 and np.quantile(drawn[:, 1], 0.975) in (4, 5, 6)


def long_tail(common, rare):
    """Draws of the common taxon, in a sample of 1,000 that has a hundred rare ones too."""
    counts = Interval(*np.array([common, *[rare] * 100], float).T)
    posteriors = np.tile([0.9, *[0.001] * 100], (1000, 1))
    return joint_draws(counts, posteriors, 4000, np.random.default_rng(0))[:, 0]


def test_many_absent_taxa_take_few_individuals_from_the_common_one():
    # Each is 5 in 2.5% of the draws, which takes 12.5 in all.
    assert long_tail((1000, 850, 1000), (0, 0, 5)).mean() >= 985


def test_false_alarms_come_and_go_together_as_the_common_taxon_needs():
    low, high = np.quantile(long_tail((900, 800, 1000), (1, 0, 6)), [0.025, 0.975])
    assert low <= 840 and high >= 960


def test_one_class_has_every_individual():
    counts = Interval(*np.full((3, 1), 7.0))
    assert (joint_draws(counts, np.ones((7, 1)), 5, np.random.default_rng(0)) == 7).all()


def test_a_counts_draws_have_the_taxa_that_the_model_lacks(tmp_path):
    results, truth = make_results(tmp_path / "out", size=200)
    decide(results, {next(each for each in truth if truth[each] == "Novum"): "Novum"})
    draws = taxasieve.Results.open(results.folder).draws(50, by="month")
    assert draws["sample"].unique(maintain_order=True).to_list() == ["2024-01", "2024-02"]
    assert (draws.filter(sample="2024-01")["Novum"] >= 1).all()
    audit(results, truth, "all", ["s1", "s2"], 150)
    draws = taxasieve.Results.open(results.folder).draws(500).filter(sample="s1")
    low, high = np.quantile(draws["Novum"], [0.025, 0.975])
    drawn = draws.drop("sample", "draw").to_numpy()
    true = sum(name.startswith("s1") and label == "Novum" for name, label in truth.items())
    assert (drawn.sum(1) == 200).all() and 0 < low <= true <= high < 50


def test_the_toy_works_through_the_command(tmp_path, monkeypatch):
    assert len(TOY.splitlines()) < 60
    monkeypatch.setitem(QUANTIFIERS, "lottery", toy())
    make_results(tmp_path / "out")
    table = tmp_path / "counts.csv"
    arguments = ["count", tmp_path / "out", "-o", table, "--method", "lottery", "--page"]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    counts = pl.read_csv(table)
    assert set(counts["method"]) == {"lottery"}
    assert counts["estimate"].sum() == pytest.approx(120, abs=0.05)
    assert (counts["low"] < counts["high"]).all()
    assert "counted by drawing each image" in table.with_suffix(".html").read_text()
