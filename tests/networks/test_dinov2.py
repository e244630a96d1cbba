"""The hand-written graph of DINOv2 against timm's PyTorch model, and its weights file."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from timm.layers import resample_abs_pos_embed

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging import synthetic
from taxasieve.imaging.preprocessing import prepare, squares
from taxasieve.networks.dinov2.module import DinoV2Module
from taxasieve.networks.engine import Extractor
from taxasieve.networks.sievenet.weights import SHIPPED
from taxasieve.training.config import DINOV2, Network

SIDE = 70
NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


@pytest.fixture(scope="module")
def reference(dinov2_file):
    state = {}
    for name, value in safetensors.torch.load_file(dinov2_file).items():
        for theirs, timms in NAMES.items():
            name = name.replace(theirs, timms)
        state[name] = value
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", each)) for each in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    del state["mask_token"]
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], [SIDE // 14] * 2)
    model = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE).eval()
    model.load_state_dict(state)
    return model


@pytest.mark.parametrize("colour", [False, True])
def test_it_gives_timms_tokens(reference, dinov2_file, colour):
    rng = np.random.default_rng(0)
    frames = squares([prepare(synthetic.draw(each, rng), colour) for each in synthetic.TAXA], SIDE)
    frames[..., 0] //= 2
    settings = reference.pretrained_cfg
    scaled = (frames / 255 - settings["mean"]) / settings["std"]
    with torch.no_grad():
        blocks = reference.get_intermediate_layers(
            torch.tensor(scaled).float().permute(0, 3, 1, 2),
            n=[5, 8, 11],
            return_prefix_tokens=True,
            norm=True,
        )
    expected = torch.cat(
        [x for patches, first in blocks for x in (first[:, 0], patches.mean(1))], 1
    )

    network = Network(backbone=DINOV2, weights=str(dinov2_file), size=SIDE, int8=False)
    found = Extractor(network.trunk(colour).float_graph(), "square", SIDE).of_frames(frames)
    assert found.astype(float) == pytest.approx(expected.numpy(), rel=2e-3, abs=2e-3)

    module = DinoV2Module(network.trunk().layers, SIDE, colour)
    learnable = module(torch.from_numpy(frames)).numpy(force=True)
    assert learnable == pytest.approx(expected.numpy(), rel=2e-3, abs=2e-3)


def test_another_networks_file_is_refused_by_name():
    with pytest.raises(TaxasieveError, match=r"as weights of dinov2-small.*facebook/dinov2-small"):
        Network(backbone=DINOV2, weights=str(SHIPPED)).trunk().float_graph()


def test_an_unreachable_hub_is_not_waited_for():
    program = """
import time
time.sleep = None
from taxasieve.networks.dinov2.weights import published_file
try:
    published_file()
except Exception as error:
    print(error, type(error.__cause__).__name__)
"""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        env = os.environ | hub | {"HF_HUB_OFFLINE": "0"}
        said = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert "--backbone dinov2-small --weights model.safetensors. Connect" in said
