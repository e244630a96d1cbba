"""Turns a pretraining checkpoint into a weights file.

    python pretraining/package.py WORK FILE

The file that ships is src/taxasieve/networks/sievenet/sievenet-2.safetensors.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from corpus import Corpus
from train import CHECKPOINT, SIZES, Examples

from taxasieve.core.files import write_bytes
from taxasieve.networks.sievenet.module import SieveNetModule

_BATCHES = 24


def package(work: Path, file: Path) -> None:
    state, trunk, rng = (
        torch.load(work / CHECKPOINT, "cpu"),
        SieveNetModule(),
        np.random.default_rng(0),
    )
    own = {name.removeprefix("trunk."): value for name, value in state["model"].items()}
    trunk.load_state_dict({name: own[name] for name in trunk.state_dict()})
    table, learnt = Corpus(work).table, state["learner"]["learnt"].numpy()
    without = set(table.filter(~learnt, split="train")["label"])
    examples = Examples(work, "cpu", list(without))
    sizes = sorted({size for shares in SIZES.values() for size in shares})
    samples = {size: [examples.draw(size, rng)[1] for _ in range(_BATCHES)] for size in sizes}
    seen = np.unique(examples.table.filter(split="train")["hash"].to_numpy())
    write_bytes(file, safetensors.numpy.save(trunk.weights(samples) | {"seen": seen}))
    print(f"{state['step']:,} steps on {len(seen):,} images")


if __name__ == "__main__":
    package(*map(Path, sys.argv[1:]))
