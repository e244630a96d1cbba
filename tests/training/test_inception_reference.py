"""The thesis's model and schedule, without its pretrained weights."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from taxasieve.training.finetuning.by_epochs import EpochTuning, TrunkWithHead
from taxasieve.training.finetuning.tuning import TunedHead
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.recipes import resolve

CONFIG = resolve({"network": {"pretrained": False}}, {"recipe": "inception-reference"})


def test_the_architecture():
    trunk = CONFIG.network.trunk(colour=True).module
    trunk.freeze(CONFIG.network.fine_tuning.frozen_stages)
    head = TunedHead(trunk.width, 39, CONFIG.head, CONFIG.network.design == "plain")
    whole = TrunkWithHead(trunk, head).eval()
    # InceptionV3 has 94 convolutions before its classifier.
    assert sum(isinstance(each, nn.Conv2d) for each in trunk.modules()) == 94
    assert all(each.requires_grad for each in whole.parameters())
    shapes = [tuple(each.shape) for each in head.parameters()]
    assert shapes == [(256, 2048), (256,), (39, 256), (39,)]
    first, bias, second, offset = head.parameters()
    pixels = torch.from_numpy(np.random.default_rng(0).integers(256, size=(1, 299, 299, 3)))
    with torch.no_grad():
        (last,) = trunk.backbone(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
        expected = (last.mean((2, 3)) @ first.T + bias).relu() @ second.T + offset
        found = whole(pixels.byte(), torch.ones(1, 4))
    assert last.shape == (1, 2048, 8, 8)
    assert (found - expected).abs().max() < 1e-3 * expected.abs().max()


def test_nothing_is_done_about_imbalance():
    assert (CONFIG.loss.name, CONFIG.loss.weights) == ("cross-entropy", "none")
    assert (CONFIG.sampling, CONFIG.prior_strength, CONFIG.views) == ("none", 0, 1)
    assert CONFIG.augment == CONFIG.network.fine_tuning.augment == ()
    assert (CONFIG.head.dropout, CONFIG.network.fine_tuning.cpu_images) == (0, 0)


def test_the_training_loop_follows_the_schedule(tmp_path, monkeypatch):
    steps, sizes = [], set()

    def load(tuning, batches, rng):
        sizes.update(map(len, batches))
        return ((batch, torch.ones(len(batch), 1), torch.ones(0)) for batch in batches)

    task = TrainingTask(rows=np.arange(64), answers=np.arange(64) % 2, outputs=2, originals=64)
    module = nn.Identity()
    module.width, module.freeze = 1, lambda stages: None
    trunk = SimpleNamespace(module=module, settings=CONFIG.network)
    monkeypatch.setattr(EpochTuning, "_load", load)
    tuning = EpochTuning(trunk, CONFIG.network.fine_tuning, None, task, CONFIG)
    with register_optimizer_step_pre_hook(lambda adam, *_: steps.append({**adam.param_groups[0]})):
        tuning.run(tmp_path / "checkpoint.pt", np.inf)
    # Equation 4.1: ten epochs at 0.001, and then 0.0001 exp(-0.1 e) from e = 1.
    rates = [1e-3] * 10 + [9.0484e-5, 8.1873e-5, 7.4082e-5, 6.7032e-5, 6.0653e-5]
    assert [step["lr"] for step in steps] == pytest.approx(np.repeat(rates, 2), rel=1e-4)
    assert {(step["betas"], step["weight_decay"]) for step in steps} == {((0.9, 0.999), 0)}
    assert sizes == {32}
