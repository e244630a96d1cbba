"""SieveNet's shipped weights and its ONNX graphs."""

import zipfile

import numpy as np
import polars as pl
import pytest
import torch

from taxasieve.imaging import synthetic
from taxasieve.imaging.preprocessing import prepare
from taxasieve.imaging.viewing import Viewer
from taxasieve.networks.engine import Engine
from taxasieve.networks.sievenet import weights
from taxasieve.networks.sievenet.module import SieveNetModule
from taxasieve.networks.sievenet.trunk import write_graph
from taxasieve.store.images import decode, pixel_hash

SHIPPED = weights.load(weights.SHIPPED)


def frames(size, colour=False):
    rng = np.random.default_rng(0)
    drawn = [prepare(synthetic.draw(taxon, rng), colour) for taxon in list(synthetic.TAXA) * 4]
    return Viewer(drawn).view(np.arange(len(drawn)), "aligned", size)


def test_the_shipped_weights_are_small():
    assert weights.SHIPPED.stat().st_size < 8e6


@pytest.mark.parametrize("size", [32, 50, 64])
def test_the_written_network_equals_the_pytorch_one_and_int8_is_close(size):
    trunk, pixels = SieveNetModule().eval(), frames(size)
    trunk.load_weights(SHIPPED, size)
    last = trunk(torch.from_numpy(pixels))[-1].numpy(force=True)
    roomy = {name: 100 * x if "ceiling" in name else x for name, x in SHIPPED.items()}
    unclipped, exact, rounded = (
        Engine(write_graph(own, size, False, int8))(pixels=pixels)[0]
        for own, int8 in ((roomy, False), (SHIPPED, False), (SHIPPED, True))
    )
    ceiling = roomy[f"ceiling.9.{weights.nearest_size(SHIPPED, size)}"]
    assert unclipped[:, -512:] * ceiling == pytest.approx(last.mean((2, 3)), abs=1e-3)
    assert 0 < (rounded - exact).std() < 0.1 * (exact - exact.mean(0)).std()


def test_a_colour_network_adds_to_the_grey_features():
    grey, colour = (
        Engine(write_graph(SHIPPED, 32, each, False))(pixels=frames(32, each))[0]
        for each in (False, True)
    )
    assert colour.shape[1] == grey.shape[1] + 120
    assert colour[:, :-120] == pytest.approx(grey, abs=0.03)


def test_no_held_out_image_of_the_public_sets_was_pretrained_on(real_data):
    for name in ("planktonset", "lifewatch-sample"):
        with zipfile.ZipFile(real_data / f"{name}.zip") as archive:
            table = pl.read_csv(archive.read(f"{name}/labels.csv")).gather_every(5)
            files = (archive.read(f"{name}/{each}") for each in table["image"])
            hashes = np.array([pixel_hash(decode(each, True)) for each in files], np.uint64)
        seen, learnt = np.isin(hashes, SHIPPED["seen"]), (table["split"] == "train").to_numpy()
        assert seen[learnt].mean() > 0.99 and not seen[~learnt].any()
