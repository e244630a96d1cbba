import numpy as np
import pytest
from scipy.special import softmax

from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.calibration.thresholds import NEVER, review_thresholds
from taxasieve.training.probes import expected_macro_f1


def test_the_scale_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 6))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_scale(3 * logits, truth) == pytest.approx(1 / 3, rel=0.04)


def test_a_few_flawless_answers_prove_no_certainty():
    scores = 30 * np.eye(3)[[0, 1, 2, 0, 1]]
    assert softmax(fit_scale(scores, scores.argmax(1)) * scores, axis=1).max() < 0.99


def answers(rng, count):
    """Class 1 is less often right than it claims."""
    predicted = rng.choice(3, count, p=[0.6, 0.398, 0.002])
    confidence = rng.uniform(0.3, 1, count)
    return (
        predicted,
        confidence,
        rng.random(count) < confidence ** np.where(predicted == 1, 1.5, 0.7),
    )


def test_thresholds_reach_the_precision_on_new_data():
    rng = np.random.default_rng(1)
    validation = answers(rng, 3000)
    thresholds = review_thresholds(*validation, classes=4, precision=0.9)
    predicted, confidence, right = answers(rng, 100_000)
    assert right[confidence >= thresholds[predicted]].mean() == pytest.approx(0.9, abs=0.02)
    assert thresholds[1] > thresholds[0] + 0.05
    # Class 3 has no answers and gets the common threshold. Class 2's handful have only their say.
    few = (validation[0] == 2).sum()
    assert 0 < few < 10
    assert abs(thresholds[2] - thresholds[3]) <= (1 - 0.3) * few / (few + 30)


def test_a_precision_out_of_reach_marks_everything():
    right = np.arange(100) % 2 == 0
    thresholds = review_thresholds(np.zeros(100, int), np.linspace(0.5, 1, 100), right, 2, 0.9)
    assert thresholds.tolist() == [NEVER, NEVER]


def test_expected_macro_f1_by_hand():
    probabilities = np.array([[0.8, 0.2], [0.6, 0.4], [0.5, 0.5]])
    by_hand = (2 * 1.4 / (1.9 + 2) + 2 * 0.5 / (1.1 + 1)) / 2
    assert expected_macro_f1(probabilities, np.array([0, 0, 1])) == pytest.approx(by_hand)
