"""Every loss against values worked out on paper, and one contract that they all keep."""

from functools import partial
from itertools import product
from math import log
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from taxasieve import losses
from taxasieve.training.config import Loss
from taxasieve.training.heads import losses as training

COUNTS = [6, 3, 1]
# Their softmax is (1/2, 1/4, 1/4) and (1/10, 7/10, 2/10), so q is 1/2 and 1/5.
LOGITS = torch.tensor([[2.0, 1, 1], [1, 7, 2]], dtype=torch.float64).log()
TARGET = torch.tensor([0, 2])
NAMES, WEIGHTS = (get_args(Loss.model_fields[key].annotation) for key in ("name", "weights"))
every_loss = pytest.mark.parametrize(
    "settings",
    [Loss(name=name, weights=weights, gamma=0.5) for name, weights in product(NAMES, WEIGHTS)],
    ids=lambda each: f"{each.name}-{each.weights}",
)


def configured(settings, counts, importance=None):
    """The public loss that the settings name."""
    loss = {
        "cross-entropy": losses.cross_entropy,
        "focal": partial(losses.focal, gamma=settings.gamma, alpha=settings.alpha),
        "logit-adjusted": partial(losses.logit_adjusted, counts=counts, tau=settings.tau),
        "balanced-softmax": partial(losses.balanced_softmax, counts=counts),
    }[settings.name]
    return partial(loss, weights=torch.tensor(training.class_weights(settings, counts, importance)))


def batch(seed):
    generator = torch.Generator().manual_seed(seed)
    logits = 3 * torch.randn(8, 3, generator=generator, dtype=torch.float64)
    return logits, torch.randint(3, (8,), generator=generator)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (losses.one_minus_frequency_weights(COUNTS), [0.4, 0.7, 0.9]),
        (losses.inverse_frequency_weights(COUNTS, "published"), [1 / 9, 2 / 9, 6 / 9]),
        (losses.inverse_frequency_weights(COUNTS), [1 / 3, 2 / 3, 2]),
        # An empty class weighs as much as the smallest that has images.
        (losses.inverse_frequency_weights([4, 2, 0], "published"), [0.2, 0.4, 0.4]),
        # The effective numbers at beta 1/2 are 63/32, 7/4 and 1.
        (losses.class_balanced_weights(COUNTS, 0.5, "published"), [32 / 63, 4 / 7, 1]),
        (losses.class_balanced_weights(COUNTS, 0.5), [96 / 131, 108 / 131, 189 / 131]),
        # The largest class has 3, so beta is 2/3, and the effective numbers 19/9, 5/3 and 1.
        (losses.class_balanced_weights([3, 2, 1], None, "published"), [9 / 19, 3 / 5, 1]),
    ],
)
def test_class_weights(found, expected):
    assert found.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [
        ({}, log(2), log(5)),
        ({"weights": "one-minus-frequency"}, 0.4 * log(2), 0.9 * log(5)),
        ({"weights": "inverse-frequency"}, log(2) / 3, 2 * log(5)),
        ({"weights": "inverse-frequency", "scaling": "published"}, log(2) / 9, log(5) * 2 / 3),
        ({"weights": "class-balanced", "beta": 0.5}, log(2) * 96 / 131, log(5) * 189 / 131),
        ({"name": "focal"}, 0.25 * log(2), 0.64 * log(5)),
        ({"name": "focal", "gamma": 1, "alpha": 0.25}, 0.125 * log(2), 0.2 * log(5)),
        (
            {"name": "focal", "weights": "class-balanced", "beta": 0.5, "scaling": "published"},
            8 / 63 * log(2),
            0.64 * log(5),
        ),
        # n e^z is (12, 3, 1) and (6, 21, 2).
        ({"name": "balanced-softmax"}, log(16 / 12), log(29 / 2)),
        ({"name": "logit-adjusted", "tau": 1}, log(16 / 12), log(29 / 2)),
        # n² e^z is (72, 9, 1) and (36, 63, 2).
        ({"name": "logit-adjusted", "tau": 2}, log(82 / 72), log(101 / 2)),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_losses(settings, first, second):
    found = configured(Loss(**settings), COUNTS)(LOGITS, TARGET)
    assert found.item() == pytest.approx((first + second) / 2)


def test_importance_multiplies_the_weights():
    loss = configured(Loss(weights="one-minus-frequency"), COUNTS, importance=[1, 1, 4])
    assert loss(LOGITS, TARGET).item() == pytest.approx((0.2 * log(2) + 1.8 * log(5)) / 2)


def test_outlier_exposure():
    # KL(uniform ‖ p) is the mean of log(1 / 3p).
    first, second = log(32 / 27) / 3, log(1000 / 378) / 3
    found = losses.outlier_exposure(LOGITS, TARGET, LOGITS, torch.tensor([3.0, 1.0]))
    assert found.item() == pytest.approx(log(10) / 2 + 0.5 * (3 * first + second) / 4)
    # One output is a sigmoid: 3/4 on the target, and 4/5 on the background.
    target, background = torch.tensor([[log(3)]]), torch.tensor([[log(4)]])
    found = losses.outlier_exposure(target, torch.tensor([0]), background, alpha=2)
    assert found.item() == pytest.approx(log(4 / 3) + 2 * log(5))


@given(st.integers(0, 10_000))
def test_losses_that_reduce_to_cross_entropy(seed):
    logits, target = batch(seed)
    expected = torch.nn.functional.cross_entropy(logits, target).item()
    for found in (
        losses.cross_entropy(logits, target),
        losses.focal(logits, target, gamma=0),
        losses.logit_adjusted(logits, target, counts=COUNTS, tau=0),
        losses.balanced_softmax(logits, target, counts=[5, 5, 5]),
    ):
        assert found.item() == pytest.approx(expected, rel=1e-12)


@every_loss
def test_a_loss_is_a_mean_that_ignores_offsets_and_the_order_of_classes(settings):
    logits, target = batch(0)
    loss = configured(settings, COUNTS)
    whole = loss(logits, target).item()
    singly = [
        loss(row[None], label[None]).item() for row, label in zip(logits, target, strict=True)
    ]
    assert min(singly) > 0
    assert whole == pytest.approx(sum(singly) / 8)
    assert loss(logits + 100, target).item() == pytest.approx(whole)
    reversed_classes = configured(settings, COUNTS[::-1])
    assert reversed_classes(logits.flip(1), 2 - target).item() == pytest.approx(whole)


@every_loss
def test_a_loss_has_the_true_gradient_which_raises_the_true_class(settings):
    logits, target = batch(1)
    loss = configured(settings, COUNTS)
    assert torch.autograd.gradcheck(lambda x: loss(x, target), logits.requires_grad_())
    loss(logits, target).backward()
    assert torch.equal(logits.grad < 0, torch.eye(3, dtype=torch.bool)[target])
    used = training.ClassLoss.of(settings, COUNTS).gradient(
        logits.numpy(force=True), target.numpy()
    )
    assert used == pytest.approx(logits.grad.numpy(), rel=1e-5)


@every_loss
def test_training_minimises_the_public_loss(settings):
    """Its value is the integral of training's gradient, from logits at which the loss is 0."""
    (logits, target), used = batch(3), training.ClassLoss.of(settings, COUNTS, [1, 2, 5])
    sure = 40 * np.eye(3)[target]
    path = logits.numpy() - sure
    value, _ = quad(lambda t: (used.gradient(sure + t * path, target.numpy()) * path).sum(), 0, 1)
    public = configured(settings, COUNTS, [1, 2, 5])(logits, target)
    assert value == pytest.approx(public.item(), rel=1e-5)


@pytest.mark.parametrize("outputs", [1, 3])
def test_training_weighs_the_background_by_the_public_penalty(outputs):
    logits, sure = batch(4)[0][:, :outputs], 99 * torch.eye(outputs, dtype=torch.float64)[:1]
    public = [losses.outlier_exposure(sure, TARGET[:1], row[None], alpha=1) for row in logits]
    assert training.background_penalty(logits.numpy()) == pytest.approx(np.array(public))


@pytest.mark.parametrize("outputs", [1, 3])
def test_training_follows_the_gradient_of_outlier_exposure(outputs):
    logits, target = batch(2)
    logits, truth = (
        logits[:, :outputs].requires_grad_(),
        torch.tensor([*target[:5] % outputs, -1, -1, -1]),
    )
    weights = torch.tensor([1.0, 2, 5])
    losses.outlier_exposure(logits[:5], truth[:5], logits[5:], weights, alpha=0.7).backward()
    used = training.outlier_exposure_gradient(
        logits.numpy(force=True), truth.numpy(), 0.7 * weights.numpy() / 8
    )
    assert used == pytest.approx(logits.grad.numpy(), rel=1e-5)


@every_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_loss_stays_finite_when_sure_and_with_an_empty_class(settings, dtype):
    logits = torch.tensor([[1e4, 0, -1e4]] * 2, dtype=dtype, requires_grad=True)
    loss = configured(settings, [6, 0, 1])
    assert loss(logits[:1], TARGET[:1]).item() == pytest.approx(0)
    loss(logits, TARGET).backward()
    assert logits.grad.isfinite().all()
    assert logits.grad[1, 2] < 0
    used = training.ClassLoss.of(settings, [6, 0, 1])
    found = used.gradient(logits.float().numpy(force=True), TARGET.numpy())
    assert found == pytest.approx(logits.grad.float().numpy(), rel=0.02, abs=1e-5)
