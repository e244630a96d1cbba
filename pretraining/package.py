"""Turns a pretraining checkpoint into a weights file.

    python pretraining/package.py WORK FILE

The file that ships is src/taxasieve/training/sievenet/sievenet-1.safetensors.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from train import CHECKPOINT, SIZES, Lessons

from taxasieve.core.files import write_bytes
from taxasieve.training.finetuning.sievenet import SieveNet

_BATCHES = 24


def package(work: Path, file: Path) -> None:
    state, trunk, rng = torch.load(work / CHECKPOINT), SieveNet(), np.random.default_rng(0)
    own = {name.removeprefix("trunk."): value for name, value in state["student"].items()}
    trunk.load_state_dict({name: own[name] for name in trunk.state_dict()})
    lessons = Lessons(work, "cpu", state.get("without", []))
    sizes = sorted({size for shares in SIZES.values() for size in shares})
    samples = {size: [lessons.draw(size, rng)[1] for _ in range(_BATCHES)] for size in sizes}
    seen = np.unique(lessons.table.filter(split="train")["hash"].to_numpy())
    write_bytes(file, safetensors.numpy.save(trunk.weights(samples) | {"seen": seen}))
    print(f"{state['images']:,} frames of {len(seen):,} images in {state['seconds'] / 60:.0f} min")


if __name__ == "__main__":
    package(*map(Path, sys.argv[1:]))
