"""The linear discriminant that answers beside a classifier's head."""

from types import SimpleNamespace

import numpy as np
import pytest

from taxasieve.networks.engine import Engine
from taxasieve.training.config import Loss
from taxasieve.training.heads.discriminant import (
    discriminant_share,
    fit_discriminant,
    linear_discriminant,
)
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.losses import ClassLoss
from taxasieve.training.heads.novelty import Novelty
from taxasieve.training.heads.outputs import WeightedHead, as_they_are, output_network
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.recipes import resolve, to_toml


def test_it_is_fishers_with_a_shrunken_covariance():
    rng, truth = np.random.default_rng(0), np.arange(12) % 3
    points = (rng.normal(size=(12, 20)) + truth[:, None]).astype(np.float32)
    means = np.array([points[truth == each].mean(0) for each in range(3)])
    covariance = sum(np.outer(each, each) for each in points - means[truth]) / 12
    inverse = np.linalg.inv(covariance + 0.5 * np.trace(covariance) / 20 * np.eye(20))
    distances = np.array([[(x - mean) @ inverse @ (x - mean) for mean in means] for x in points])
    matrix, bias = linear_discriminant(points, truth, 3, 0.5)
    logits = points @ matrix + bias
    expected = (distances[:, :1] - distances) / 2
    assert logits - logits[:, :1] == pytest.approx(expected, abs=1e-3)


def drawn(truth, seed):
    """Features of both signs, whose mean tells the class, and sizes that tell nothing."""
    noise = np.random.default_rng(seed).normal(size=(len(truth), 12))
    return (6 * np.eye(8)[truth] + noise[:, :8]).astype(np.float16), noise[:, 8:].astype("f4")


def fitted(truth, features, sizes, outputs=3, **more):
    """It stands beside a head whose logit is twice a class's own feature."""
    cache = SimpleNamespace(
        most_views=1,
        framing="square",
        image_set=SimpleNamespace(sizes=sizes),
        get=lambda rows, views: features[None, rows],
    )
    rows = np.arange(len(truth))
    task = TrainingTask(rows=rows, answers=truth, outputs=outputs, originals=len(truth), **more)
    head = Head(True, {"output": 2 * np.eye(8, outputs), "bias": np.zeros(outputs)}, {})
    return fit_discriminant(cache, task, resolve(None, {}), head)


def test_it_finds_a_class_of_five_images_and_its_graph_answers_alike():
    truth, new = np.repeat([0, 1, 2], [300, 300, 5]), np.arange(300) % 3
    own, inputs = fitted(truth, *drawn(truth, 0)), drawn(new, 1)
    logits = own.logits(own.embed(*inputs))
    assert (logits.argmax(1) == new)[new == 2].mean() > 0.8
    heads = [WeightedHead(own, as_they_are, np.eye(3))]
    graph = output_network(heads, inputs[0].shape[1], Novelty(*inputs, new))
    found, _ = Engine(graph)(features=inputs[0], sizes=inputs[1])
    assert found == pytest.approx(logits, abs=1e-3)


def test_it_is_as_sure_as_the_head_beside_it():
    truth = np.arange(900) % 3
    own = fitted(truth, *(inputs := drawn(truth, 0)))
    logits = own.logits(own.embed(*inputs))
    # The head's logits are 12, 0 and 0 on average, so the true one leads their mean by 8.
    assert logits[np.arange(900), truth].mean() - logits.mean() == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(
    ("loss", "importance", "odds"),
    [
        (Loss(weights="inverse-frequency"), None, [1, 2, 4]),
        (Loss(name="balanced-softmax"), None, [1, 2, 4]),
        (Loss(), [1, 9, 0.25], [1, 3, 0.5]),
    ],
)
def test_it_leans_towards_the_classes_that_the_loss_favours(loss, importance, odds):
    truth = np.repeat([0, 1, 2], counts := [160, 40, 10])
    plain = fitted(truth, *(inputs := drawn(truth, 0)))
    own = fitted(truth, *inputs, loss=ClassLoss.of(loss, counts, importance))
    shift = own.learnt["bias"] - plain.learnt["bias"]
    assert np.exp(shift - shift[0]) == pytest.approx(odds, rel=1e-3)


def test_a_class_that_a_fold_lacks_is_not_given_out():
    truth, new = np.arange(200) % 2, np.arange(2000) % 2
    own = fitted(truth, *drawn(truth, 0))
    between = ((a[::2] + a[1::2]) / 2 for a in drawn(new, 1))
    assert (own.logits(own.embed(*between)).argmax(1) < 2).all()


def test_one_image_of_each_class_is_enough():
    truth = np.arange(3)
    own = fitted(truth, *(inputs := drawn(truth, 0)))
    assert (own.logits(own.embed(*inputs)).argmax(1) == truth).all()


@pytest.mark.parametrize(("images", "share"), [(100, 0.5), (9_000, 0.25), (20_000, 0)])
def test_it_gives_way_to_a_head_that_has_many_images(images, share):
    rows = np.arange(images)
    task = TrainingTask(rows=rows, answers=rows % 2, outputs=2, originals=images)
    assert discriminant_share(task, resolve(None, {})) == share


def test_a_run_without_it_is_repeated_without_it(tmp_path):
    saved = tmp_path / "config.toml"
    saved.write_text(to_toml(resolve({"head": {"discriminant": False}}, {})))
    assert resolve(saved, {}).head.discriminant is False
