import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chi2

from taxasieve.counting.estimators.backtest import needed_spread, winner
from taxasieve.counting.estimators.interval import (
    Interval,
    count_limits,
    log_odds,
    with_counting_error,
)
from taxasieve.counting.estimators.label_shift import UNDECIDED, correct_counts
from taxasieve.counting.estimators.quantifiers import CORRECTED, QUANTIFIERS, DriftGuard
from taxasieve.counting.estimators.reference import (
    ModelErrors,
    classifier_reference,
    detector_reference,
)
from taxasieve.counting.estimators.sample import ModelSample
from taxasieve.store.validation import Validation

CLASSES, METHODS = 8, list(QUANTIFIERS)


def scores_of(truth, rng, classes=CLASSES):
    """The exact posterior at even shares, of a model that is right three times in four."""
    seen = rng.normal(size=(len(truth), classes)) + 2.2 * np.eye(classes)[truth]
    return softmax(2.2 * seen, axis=1).astype(np.float32)


def reference_of(rng, examples=100):
    truth = np.repeat(np.arange(CLASSES), examples)
    return classifier_reference(scores_of(truth, rng), truth, np.bincount(truth))


def correct(reference, scores, decisions=None):
    return correct_counts(reference, scores, scores.argmax(1), decisions)


def looks(scores, rng, shift=0.0):
    """Novelty, confidence, size and elongation. `shift` moves the last two."""
    sizes = rng.normal(shift, 1, (len(scores), 2))
    return np.c_[rng.random(len(scores)), scores.max(1), sizes]


def sample_of(truth, rng, examples=300, shift=0.0):
    known = np.repeat(np.arange(CLASSES), examples)
    answers = scores_of(known, rng)
    validation = Validation(
        answers, known, np.ones(len(known)), looks(answers, rng), np.bincount(known)
    )
    scores = scores_of(truth, rng)
    nobody = np.full(len(truth), UNDECIDED)
    errors, features = ModelErrors.of(validation, detector=False), looks(scores, rng, shift)
    return ModelSample(scores, scores.argmax(1), nobody, features, np.eye(CLASSES), errors)


def guarded(sample):
    found = DriftGuard(CORRECTED).estimate(sample)
    return found.interval.estimate, found.method


@pytest.mark.parametrize(("sigma", "most"), [(0, 1.0), (2, 0.42)])
def test_the_correction_follows_a_bloom_at_no_cost_and_covers_the_truth(sigma, most):
    rng, errors, covered = np.random.default_rng(sigma), [], []
    for _ in range(40):
        truth = rng.choice(CLASSES, 1000, p=softmax(sigma * rng.normal(size=CLASSES)))
        sample, true = sample_of(truth, rng), np.bincount(truth, minlength=CLASSES)
        estimate, method = guarded(sample)
        low, high = sample.limits
        assert (estimate.sum(), method) == (pytest.approx(1000, abs=0.1), "corrected")
        errors.append([np.abs(each - true).sum() for each in (estimate, sample.raw)])
        covered += list((low <= true) & (true <= high))
    ours, theirs = np.sum(errors, axis=0)
    assert ours <= most * theirs
    assert np.mean(covered) >= 0.92


def test_the_guard_holds_back_the_correction_and_widens_the_interval_as_drift_grows():
    truth = np.random.default_rng(0).choice(CLASSES, 3000, p=softmax(np.arange(CLASSES) / 2))
    samples = [sample_of(truth, np.random.default_rng(1), shift=s) for s in (0, 0.6, 2)]
    # Two of the four looks are shifted by s standard deviations: the drift is s / sqrt(2).
    assert [each.drift for each in samples] == pytest.approx([0, 0.42, 1.41], abs=0.05)
    raw, found = samples[0].raw, [guarded(each) for each in samples]
    assert [method for _, method in found] == ["corrected", "cautious", "raw"]
    assert (found[0][0] > raw).any() and (found[1][0] <= raw).all() and (found[2][0] == raw).all()
    widths = [np.ptp(each.limits, axis=0) for each in samples]
    assert (np.diff(widths, axis=0) > 0).all()


def test_limits_for_odds_that_are_off():
    # At even odds times 3, q is 3/4: 75 + 1.96 x sqrt(100 x 3/16) = 83.5. Down, 25 - 8.5 = 16.5.
    low, high = count_limits(log_odds(np.full((100, 1), 0.5)), np.log(3), np.log(3))
    assert (low[0], high[0]) == (17, 83)


def test_the_backtest_picks_a_method_only_for_a_lead_beyond_its_noise():
    errors = np.full((4, len(METHODS)), 10.0)
    errors[:, METHODS.index("corrected")] = [0, 0, 14, 22]
    assert winner(errors) == "raw"
    errors[:, METHODS.index("cautious")] = [9.5, 9.4, 9.6, 9.5]
    assert winner(errors) == "cautious"


def test_the_spread_is_the_conformal_quantile_of_the_large_counts():
    # Of 39 counts, ceil(0.95 x 40) = 38 must be covered. The small ones are ignored.
    needed = np.r_[np.zeros(36), 1, 2, 3, np.full(9, 4)]
    covered = np.arange(0, 4.01, 0.25)[:, None] >= needed
    assert needed_spread(covered, np.r_[np.full(39, 10), np.ones(9)]) == 2


def test_less_validation_data_gives_wider_intervals():
    rng = np.random.default_rng(0)
    scores = scores_of(rng.integers(CLASSES, size=5000), rng)
    few, many = (correct(reference_of(rng, n), scores).interval() for n in (10, 1000))
    assert (few.high - few.low > 2 * (many.high - many.low)).all()


@pytest.mark.parametrize("targets", [0, 30])
def test_a_detector_is_not_fooled_by_more_false_alarms_than_targets(targets):
    rng, found, raw = np.random.default_rng(targets), [], []

    def draw(present, background):
        truth = np.repeat([0, 1], [present, background])
        evidence = rng.normal(size=len(truth)) + 3.5 * (truth == 0) - 1.9
        return softmax(np.c_[evidence, 0 * evidence], axis=1).astype(np.float32), truth

    for _ in range(30):
        scores, truth = draw(200, 3000)
        reference = detector_reference(scores, truth, np.bincount(truth))
        scores, _ = draw(targets, 5000)
        interval = correct(reference, scores).interval()
        found.append([interval.low[0], interval.estimate[0], interval.high[0]])
        raw.append(np.count_nonzero(scores.argmax(1) == 0))
    low, estimate, high = np.array(found).T
    assert np.mean(raw) > 130 + targets
    assert np.abs(estimate - targets).mean() < 8
    assert np.mean((low <= targets) & (targets <= high)) >= 0.9


@pytest.mark.parametrize("picked", ["mistakes", "sure cases", "one predicted class"])
def test_hand_picked_decisions_are_not_taken_for_a_random_sample(picked):
    rng, covered = np.random.default_rng(1), []
    for _ in range(15):
        truth = rng.choice(CLASSES, 1000, p=softmax(rng.normal(size=CLASSES)))
        scores, true = scores_of(truth, rng), np.bincount(truth, minlength=CLASSES)
        chosen = {
            "mistakes": scores.argmax(1) != truth,
            "sure cases": scores.max(1) > 0.8,
            "one predicted class": scores.argmax(1) == 0,
        }[picked]
        found = correct(reference_of(rng), scores, np.where(chosen, truth, UNDECIDED)).interval()
        assert (found.low >= np.bincount(truth[chosen], minlength=CLASSES)).all()
        covered += list((found.low <= true) & (true <= found.high))
    assert np.mean(covered) >= 0.92


def test_a_group_of_all_classes_is_known_exactly():
    rng = np.random.default_rng(0)
    counts = correct(reference_of(rng), scores_of(np.arange(40) % CLASSES, rng))
    whole = counts.interval(np.ones((1, CLASSES)))
    assert whole.estimate == pytest.approx(40) and whole.high == pytest.approx(40)


def test_an_exact_count_gets_the_exact_poisson_limits():
    counts, weight = np.array([0.0, 1, 10, 500]), np.full(4, 8.0)
    water = with_counting_error(Interval(*[8 * counts] * 3), weight, weight)
    assert water.low / 8 == pytest.approx([0, *chi2.ppf(0.025, 2 * counts[1:]) / 2])
    assert water.high / 8 == pytest.approx(chi2.ppf(0.975, 2 * counts + 2) / 2)
