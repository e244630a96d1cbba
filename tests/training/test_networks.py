import numpy as np
import onnx
import pytest
import safetensors.torch
import timm
import torch

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging import synthetic
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import prepare, squares
from taxasieve.networks.engine import Engine
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.config import Network
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.finetuning import export, int8_accuracy, loop
from taxasieve.training.finetuning.freezing import freeze
from taxasieve.training.finetuning.networks import Trunk
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.recipes import changed, resolve
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import FrozenTrunk


def drawn(count, size):
    rng = np.random.default_rng(0)
    taxa = rng.choice(list(synthetic.TAXA), count)
    return squares([prepare(synthetic.draw(taxon, rng), False) for taxon in taxa], size)


@pytest.mark.parametrize("backbone", ["resnet18", "test_efficientnet", "test_convnext", "test_vit"])
def test_the_exported_trunk_equals_the_pytorch_one(backbone):
    trunk = Trunk(Network(backbone=backbone, pretrained=False, size=32), colour=False).eval()
    pixels = drawn(5, 32)
    with torch.no_grad():
        wanted = trunk(torch.from_numpy(pixels)).numpy()
    model = onnx.load_from_string(export.to_onnx(trunk, {"pixels": trunk.example}, ["features"]))
    export._fold_stem(model.graph)
    assert Engine(model.SerializeToString())(pixels=pixels)[0] == pytest.approx(wanted, abs=1e-4)


def test_compensated_rounding_beats_plain_rounding():
    torch.manual_seed(0)
    patches = torch.randn(2000, 8) @ torch.randn(8, 100) + 0.1 * torch.randn(2000, 100)
    levels = 20 * torch.randn(16, 100).clamp(-3, 3)
    rounded = int8_accuracy._round(levels, patches)
    assert torch.equal(rounded, rounded.round().clamp(-64, 64))
    plain, compensated = ((patches @ (x - levels).T).norm() for x in (levels.round(), rounded))
    assert compensated < 0.4 * plain


def test_weights_load_from_a_file_and_wrong_ones_are_named(tmp_path):
    model, path = timm.create_model("test_resnet"), str(tmp_path / "model.safetensors")
    safetensors.torch.save_file(model.state_dict(), path)
    trunk = Trunk(Network(backbone="test_resnet", weights=path, size=32), colour=True)
    assert torch.equal(trunk.backbone.layer1[0].conv1.weight, model.layer1[0].conv1.weight)
    with pytest.raises(TaxasieveError, match="--backbone"):
        Trunk(Network(weights=path), colour=True)
    with pytest.raises(TaxasieveError, match="nearest are 'resnet18'"):
        Trunk(Network(backbone="resnet_18"), colour=True)


@pytest.fixture(scope="module")
def shared_data(shapes, tiny_timm):
    config = resolve(tiny_timm, {"data": shapes})
    items = load_labelled(config, 1).items
    return config, ImageSet.of(items), choose_subsets(items, config).subsets


@pytest.mark.parametrize(("rounded", "kept"), [(0.796, True), (0.794, False)])
def test_int8_is_kept_only_within_half_a_point(shared_data, tmp_path, rounded, kept):
    config, image_set, _ = shared_data
    network, rows, seen = config.network.model_copy(update={"int8": True}), np.arange(0, 280, 4), {}

    def judge(features):
        seen[features.network.stem] = features.get(rows)[0].astype(float)
        return rounded if features.network.stem == "int8" else 0.8

    freeze(Trunk(network, False), tmp_path, network, image_set, rows, 1, judge)
    assert (f'"int8": {str(kept).lower()}') in (tmp_path / "trunk.json").read_text()
    said = FrozenTrunk.open(tmp_path, network, image_set, 1).warnings
    assert len(said) == (not kept)
    assert all("from 0.800 to 0.794" in each and "times as long" in each for each in said)
    assert 0 < np.abs(seen["int8"] - seen["float"]).mean() < 0.05 * np.abs(seen["float"]).mean()


def fine_tune(shared_data, cache, **schedule):
    config, image_set, _ = shared_data
    config = changed(config, {"network": {"fine_tuning": {"epochs": 3, "batch": 32, **schedule}}})
    truth = image_set.codes(sorted(image_set.items["label"].unique()))
    task = TrainingTask(rows=np.arange(len(truth)), answers=truth, outputs=5, originals=len(truth))
    whole, _ = Trainer(image_set, cache, 1).timm.fine_tune(config.network, task, config)
    pixels = torch.from_numpy(squares(image_set.particles(task.rows), 32))
    with torch.no_grad():
        return whole(pixels, torch.from_numpy(image_set.sizes)), truth


def test_fine_tuning_resumes_from_its_last_epoch_to_the_same_end(
    shared_data, tmp_path, monkeypatch
):
    save, epochs = loop.Job._save, []

    def save_and_die_once(job, adam, done):
        save(job, adam, done)
        epochs.append(done)
        if epochs == [1]:
            raise KeyboardInterrupt

    unbroken, _ = fine_tune(shared_data, tmp_path / "unbroken", augment=["rotation"])
    monkeypatch.setattr(loop.Job, "_save", save_and_die_once)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(shared_data, tmp_path / "broken", augment=["rotation"])
    resumed, _ = fine_tune(shared_data, tmp_path / "broken", augment=["rotation"])
    assert epochs == [1, 2, 3]
    assert torch.equal(resumed, unbroken)


def test_two_processes_learn_together(shared_data, tmp_path):
    logits, truth = fine_tune(shared_data, tmp_path, processes=2, epochs=6, rate=0.01)
    assert (logits.argmax(1).numpy() == truth).mean() > 0.7


def test_an_ensemble_of_a_fine_tuned_and_a_frozen_network(shared_data, tmp_path):
    config, image_set, subsets = shared_data
    changes = {"views": 2, "network": {"fine_tuning": {"epochs": 2, "frozen_stages": 1}}}
    config = changed(config, changes | {"companions": [config.network.model_dump()]})
    model = fit_classifier(Trainer(image_set, tmp_path, 1), config, subsets)
    test = np.flatnonzero(subsets == 2)
    assert len({member.trunk.folder for member in model.networks.members}) == 2
    assert (model.answers(test).predicted == image_set.codes(model.classes)[test]).mean() > 0.75
