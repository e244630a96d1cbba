import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chi2

from taxasieve.counting.correction.estimator import UNDECIDED, Interval, correct_counts
from taxasieve.counting.correction.reference import classifier_reference, detector_reference
from taxasieve.counting.poisson import with_counting_error

CLASSES = 8


def scores_of(truth, rng, classes=CLASSES):
    """The exact posterior at even shares, of a model that is right three times in four."""
    seen = rng.normal(size=(len(truth), classes)) + 2.2 * np.eye(classes)[truth]
    return softmax(2.2 * seen, axis=1).astype(np.float32)


def reference_of(rng, examples=100):
    truth = np.repeat(np.arange(CLASSES), examples)
    return classifier_reference(scores_of(truth, rng), truth, np.bincount(truth))


def correct(reference, scores, decisions=None):
    return correct_counts(reference, scores, scores.argmax(1), decisions)


# At sigma 0 this model's errors cancel exactly, so the correction can only add a little noise.
@pytest.mark.parametrize(("sigma", "most"), [(0, 1.15), (2, 0.42)])
def test_the_correction_follows_a_bloom_at_little_cost_and_covers_the_truth(sigma, most):
    rng, errors, covered = np.random.default_rng(sigma), [], []
    for _ in range(40):
        truth = rng.choice(CLASSES, 1000, p=softmax(sigma * rng.normal(size=CLASSES)))
        scores, true = scores_of(truth, rng), np.bincount(truth, minlength=CLASSES)
        found = correct(reference_of(rng, 300), scores).interval()
        raw = np.bincount(scores.argmax(1), minlength=CLASSES)
        assert found.estimate.sum() == pytest.approx(1000, abs=0.1)
        errors.append([np.abs(found.estimate - true).sum(), np.abs(raw - true).sum()])
        covered += list((found.low <= true) & (true <= found.high))
    ours, theirs = np.sum(errors, axis=0)
    assert ours <= most * theirs
    assert np.mean(covered) >= 0.92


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
