"""A model learns how to pool a specimen's images, and every command then pools alike."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import taxasieve
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.pooling import MEAN, LearntPooling
from taxasieve.training.calibration.specimens import fit_pooling, sure_lead
from taxasieve.training.config import SIEVENET


def test_pooling_is_a_power_mean_raised_to_what_the_images_are_worth():
    pooling = LearntPooling(power=0.5, correlation=1 / 3, most_images=2)
    images = np.float32([[0.64, 0.36], [0.36, 0.64], [0.64, 0.36], [0.96, 0.04], [0.7, 0.3]])
    pooled = pooling(np.array([0, 0, 0, 1, 2]), images)
    # Three images count as two, which are worth 2 / (1 + 1/3) = 1.5.
    odds = ((0.8 + 0.6 + 0.8) / (0.6 + 0.8 + 0.6)) ** (2 * 1.5)
    assert pooled[:, 0] == pytest.approx([odds / (1 + odds), 0.96, 0.7], abs=1e-4)
    assert MEAN(np.array([0, 0]), images[3:]) == pytest.approx(np.array([[0.83, 0.17]]))


def test_no_single_image_vetoes_a_class_and_a_class_without_scores_gets_none():
    images = np.float32([[0.99, 0.01, 0]] * 9 + [[0, 1, 0]])
    (pooled,) = LearntPooling(power=0.05)(np.zeros(10, int), images)
    assert pooled[0] > 0.9 and pooled[2] == pytest.approx(0, abs=1e-6)


def seen(copies, specimens=3000):
    """Exact probabilities of three classes from four looks, each repeated `copies` times."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=specimens).repeat(4)
    looks = np.eye(3)[truth] + rng.normal(size=(len(truth), 3))
    rows = np.arange(len(truth)) // copies * copies
    return softmax(looks[rows], axis=1).astype("f4"), truth, np.arange(len(truth)) // 4


@pytest.mark.parametrize(("copies", "worth"), [(1, 4), (2, 2), (4, 1)])
def test_it_learns_how_many_independent_images_a_specimen_is_worth(copies, worth):
    probabilities, truth, specimens = seen(copies)
    pooling = fit_pooling(probabilities, truth, specimens)
    assert 4 / (1 + 3 * pooling.correlation) == pytest.approx(worth, rel=0.25)
    pooled = pooling(specimens, probabilities)
    assert pooled.max(1).mean() == pytest.approx((pooled.argmax(1) == truth[::4]).mean(), abs=0.04)


def test_a_few_specimens_are_pooled_by_the_mean():
    assert fit_pooling(*seen(1, specimens=29)) == MEAN


def test_a_sure_lead_is_two_standard_deviations_of_the_lead_within_specimens():
    evidence = np.tile([[9.0, 1, -5], [5, 3, 0]], (40, 1))
    # The leads are 8 and 2, whose standard deviation is the root of 18.
    assert sure_lead(evidence, np.arange(80) // 2) == pytest.approx(2 * 18**0.5)
    assert sure_lead(evidence, np.arange(80)) is None


def test_the_report_predict_evaluate_and_compare_agree_on_each_specimen(tiny, tmp_path, animals):
    # Any second network will do, and this one is quick.
    config = tiny | {"second_look": {"backbone": SIEVENET, "size": 48}, "split": {"val": 0.35}}
    reported = taxasieve.train(animals, run := tmp_path / "run", config=config, threads=1)
    manifest = open_model(run).manifest
    assert reported["pooling"] == "learnt" and manifest.cascade.by_specimen
    tested = pl.read_csv(run / "predictions.csv", infer_schema=False)
    table = pl.read_csv(animals, infer_schema=False).filter(
        pl.col("specimen").is_in(tested["specimen"].implode())
    )
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(new := animals.with_name("new.csv"))
    taxasieve.predict(run, new, tmp_path / "out", threads=2)
    named = pl.read_csv(tmp_path / "out" / "specimens.csv", infer_schema=False)
    named = named.join(table.unique("specimen"), "specimen")
    accuracy = reported["vote"]["accuracy"]
    assert accuracy < 1 and (named["prediction"] == named["label"]).mean() == pytest.approx(
        accuracy
    )
    images = pl.read_csv(tmp_path / "out" / "predictions.csv").join(tested, "id")
    assert images["confidence"].to_numpy() == pytest.approx(
        images["confidence_right"].cast(float).to_numpy(), abs=1e-3
    )
    scores = tested.select(pl.col("^score_.*$").cast(pl.Float32)).to_numpy()
    names, codes = np.unique(tested["specimen"].to_numpy(), return_inverse=True)
    expected = dict(zip(names, manifest.rule.pooling(codes, scores).max(1), strict=True))
    found = dict(named.select("specimen", pl.col("confidence").cast(float)).rows())
    assert found == pytest.approx(expected, abs=2e-3)
    listed = table.with_columns(image=f"{animals.parent}/" + pl.col("image"))
    in_memory = taxasieve.Model.load(run).predict(listed)["confidence"].sort()
    assert in_memory.to_numpy() == pytest.approx(images["confidence"].sort().to_numpy(), abs=1e-3)
    again = taxasieve.evaluate(new, tmp_path / "scored", model=run)
    assert (again["pooling"], again["vote"]["accuracy"]) == ("learnt", accuracy)
    compared = taxasieve.compare([run, run / "predictions.csv"], tmp_path / "compared")
    assert compared["vote"]["scores"]["run"]["accuracy"] == accuracy
