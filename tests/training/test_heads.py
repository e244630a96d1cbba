"""The NumPy head and its optimiser, against PyTorch's own differentiation."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from taxasieve.networks.engine import Engine
from taxasieve.networks.graphs import Graph
from taxasieve.training import config
from taxasieve.training.finetuning.tuning import TunedHead
from taxasieve.training.heads.fitting import AdamW, views_to_learn
from taxasieve.training.heads.head import Head, input_scale
from taxasieve.training.heads.losses import ClassLoss
from taxasieve.training.heads.novelty import Novelty
from taxasieve.training.heads.outputs import WeightedHead, as_they_are, output_network

RNG = np.random.default_rng(0)
BATCH = RNG.random((40, 6)).astype(np.float16), RNG.random((40, 4), np.float32)
TRUTH = np.arange(40) % 3
every_head = pytest.mark.parametrize(("plain", "hidden"), [(0, 5), (0, 0), (1, 5), (1, 0)])


def new_head(plain, hidden):
    head = Head.new(BATCH, 3, config.HeadSettings(hidden=hidden), plain, 0)
    for value in head.learnt.values():
        value += np.random.default_rng(1).normal(0, 0.3, value.shape)
    return head


def gradients(head):
    return head.gradients(BATCH, lambda logits: ClassLoss().gradient(logits, TRUTH), 0, RNG)


@every_head
def test_the_gradients_are_the_true_ones(plain, hidden):
    head = new_head(plain, hidden)
    own = {name: torch.tensor(value, requires_grad=True) for name, value in head.learnt.items()}
    x = BATCH[0] if plain else (np.hstack(BATCH) - head.measured["centre"]) * head.measured["gain"]
    x = torch.tensor(x).float()
    if hidden and plain:
        x = (x @ own["hidden"] + own["shift"]).relu()
    elif hidden:
        x = functional.batch_norm(x @ own["hidden"], None, None, own["scale"], own["shift"], True)
        x = x * (1.702 * x).sigmoid()
    functional.cross_entropy(x @ own["output"] + own["bias"], torch.tensor(TRUTH)).backward()
    found = gradients(head)
    assert found.keys() == own.keys()
    for name, value in found.items():
        assert value == pytest.approx(own[name].grad.numpy(), abs=1e-5)


def test_adamw_takes_pytorchs_steps():
    learnt = {"matrix": RNG.random((3, 4), np.float32), "one": np.ones(1, np.float32)}
    twins = [torch.tensor(value, requires_grad=True) for value in learnt.values()]
    ours, theirs = AdamW(learnt, 0.3), torch.optim.AdamW(twins, 0.1, weight_decay=0.3)
    for _ in range(5):
        drawn = {name: RNG.standard_normal(x.shape, np.float32) for name, x in learnt.items()}
        for twin, each in zip(twins, drawn.values(), strict=True):
            twin.grad = torch.tensor(each)
        ours.step(drawn, 0.1)
        theirs.step()
    for twin, value in zip(twins, learnt.values(), strict=True):
        assert value == pytest.approx(twin.numpy(force=True), abs=1e-5)


@every_head
def test_the_saved_head_gives_the_same_logits_and_the_documented_novelty(plain, hidden):
    gradients(head := new_head(plain, hidden))
    classes = np.minimum(np.arange(40) % 8, 2)
    heads = [WeightedHead(head, as_they_are, np.eye(3) / 2)]
    network = output_network(heads, 6, Novelty(*BATCH, classes))
    evidence, novelty = Engine(network)(features=BATCH[0], sizes=BATCH[1])
    assert evidence == pytest.approx(head.logits(head.embed(*BATCH)) / 2, abs=1e-4)
    roots, weights = np.sqrt(BATCH[0].astype(float)), np.bincount(classes)[classes] ** -0.5
    points = np.c_[roots, BATCH[1]] * input_scale(roots, BATCH[1])[1]
    points -= np.average(points, 0, weights)
    within = points - [points[classes == each].mean(0) for each in classes]
    scatter = np.cov(within.T, aweights=weights, bias=True)
    floor = 0.3 * scatter.diagonal().mean()
    z = points @ np.linalg.inv(np.linalg.cholesky(scatter / floor + np.eye(10))).T
    units = z / np.linalg.norm(z, axis=1, keepdims=True)
    means = np.array([units[classes == each].mean(0) for each in range(3)])
    cosines = units @ means.T / np.linalg.norm(means, axis=1)
    assert novelty == pytest.approx(0.1 * np.log((z**2).sum(1)) - cosines.max(1), abs=1e-3)


@pytest.mark.parametrize("hidden", [0, 5])
def test_a_plain_head_leaves_pytorch_unchanged(hidden):
    tuned = TunedHead(6, 3, config.HeadSettings(hidden=hidden), plain=True).eval()
    head, wanted = tuned.in_numpy(), tuned(*map(torch.tensor, BATCH)).numpy(force=True)
    assert head.logits(head.embed(*BATCH)) == pytest.approx(wanted, abs=1e-5)


def test_the_distance_spares_a_targets_like_and_holds_back_the_rest():
    def cloud(axis, count):
        points = (5 * np.eye(12)[axis] + RNG.standard_normal((count, 12))).astype(np.float32)
        return points, np.zeros((count, 4), np.float32)

    learnt = [cloud(axis, count) for axis, count in enumerate([300, 1, 0, 300, 300])]
    classes = np.repeat(range(5), [len(each[0]) for each in learnt])
    novelty = Novelty(*map(np.concatenate, zip(*learnt, strict=True)), classes)
    targets = novelty.targets([(x[None], sizes) for x, sizes in learnt[:3]], cost=10)
    graph = Graph(features=(np.float32, ["n", 12]), sizes=(np.float32, ["n", 4]))
    _, gain = novelty.write(graph, "features", "sizes", targets)
    engine = Engine(graph.finished({"gain": (gain, ["n", 3])}))
    like, unlike = (engine(features=x, sizes=s)[0] for x, s in (cloud(0, 900), cloud(7, 900)))
    assert np.median(like[:, 0]) == pytest.approx(0, abs=0.35)
    assert np.median(unlike[:, 0]) < min(-3, np.quantile(like[:, 0], 0.05))
    assert not unlike[:, 1:].any()


@pytest.mark.parametrize(
    ("augment", "changes"),
    [(["flips", "turns"], [()]), (["flips", "rotation"], [(), ("rotation",)])],
)
def test_a_trunk_of_one_view_still_learns_from_an_augmentation_that_is_asked_for(augment, changes):
    slow = SimpleNamespace(most_views=1, framing="square")
    assert [view.changes for view in views_to_learn(slow, 100, augment, 8)] == changes
