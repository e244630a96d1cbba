import numpy as np
import onnx
import pytest
import safetensors.torch
import timm
import torch

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging import synthetic
from taxasieve.imaging.preprocessing import prepare, squares
from taxasieve.networks.engine import Engine
from taxasieve.networks.timm import export, int8_accuracy
from taxasieve.networks.timm.module import TimmModule
from taxasieve.training.config import RESNET, Network


def drawn(count, size):
    rng = np.random.default_rng(0)
    taxa = rng.choice(list(synthetic.TAXA), count)
    return squares([prepare(synthetic.draw(taxon, rng), False) for taxon in taxa], size)


@pytest.mark.parametrize("backbone", ["resnet18", "test_efficientnet", "test_convnext", "test_vit"])
def test_the_exported_trunk_equals_the_pytorch_one(backbone):
    trunk = TimmModule(Network(backbone=backbone, pretrained=False, size=32), colour=False).eval()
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
    trunk = TimmModule(Network(backbone="test_resnet", weights=path, size=32), colour=True)
    assert torch.equal(trunk.backbone.layer1[0].conv1.weight, model.layer1[0].conv1.weight)
    with pytest.raises(TaxasieveError, match="--backbone"):
        TimmModule(Network(backbone=RESNET, weights=path), colour=True)
    with pytest.raises(TaxasieveError, match="nearest are 'resnet18'"):
        Network(backbone="resnet_18").trunk()
