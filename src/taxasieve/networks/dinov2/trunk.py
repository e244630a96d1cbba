"""DINOv2-small as a trunk. It sees finer detail than SieveNet, and takes far longer."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from taxasieve.networks.dinov2.weights import (
    NAME,
    PATCH,
    TAPPED,
    WIDTH,
    Weights,
    load,
    published_file,
)
from taxasieve.networks.trunk import Trunk
from taxasieve.store.images import Pixels

_QUICK = {
    "network": {"size": 168},
    "head": {"epochs": 10, "dropout": 0.5, "discriminant": True},
    "detector": {"distance": 1.5},
}
TUNING = {"epochs": 15, "batch": 32, "rate": 5e-5, "frozen_stages": 3, "augment": ["rotation"]}


class DinoV2(Trunk):
    name = NAME
    patch = PATCH
    recipes: ClassVar[dict[str, Any]] = {
        "quick": _QUICK,
        "fast": {**_QUICK, "network": {"size": 112}},
        "accurate": {**_QUICK, "minutes": 55, "network": {"size": 168, "fine_tuning": TUNING}},
    }
    options = (*TUNING, "weight_decay")
    tuning = "dinov2"
    # Its features hardly change when an image is turned.
    most_views = 1
    suits_a_gate = False
    view_cost = 13

    @cached_property
    def layers(self) -> Weights:
        """Those of its weights file, until fine-tuning replaces them."""
        return load(self.weights_file())

    def weights_file(self) -> Path:
        return super().weights_file() or published_file()

    def float_graph(self) -> bytes:
        # Imported only now, since onnx is slow to load and every configuration loads this module.
        from taxasieve.networks.dinov2.graph import write_graph

        if self.settings.int8:
            return write_graph(self.layers, self.side, self.colour, "rounded")
        return write_graph(self.layers, self.side, self.colour, "exact")

    def int8_graph(self, frames: Pixels | None) -> bytes:
        from taxasieve.networks.dinov2.graph import write_graph

        return write_graph(self.layers, self.side, self.colour, "int8")

    def weights(self) -> dict[str, np.ndarray]:
        """Those that were fine-tuned. The published ones are not worth their 44 MB."""
        tuned = self.layers.tensors if self.layers.tuned else {}
        return {name: each.astype(np.float16) for name, each in tuned.items()}

    def blocks(self) -> list[tuple[int, float]]:
        return [(WIDTH, 1.6)] * 2 * len(TAPPED)
