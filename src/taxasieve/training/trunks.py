"""A trunk that is ready for prediction, and the cache of its features."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import digest
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.config import Config, Network, Schedule
from taxasieve.training.features import Features
from taxasieve.training.sievenet.weights import path_of

FLOAT, INT8, WEIGHTS, RECORD = "float.onnx", "int8.onnx", "weights.safetensors", "trunk.json"


@dataclass(frozen=True)
class FrozenTrunk:
    """A folder in the cache. `record` has `int8`, and what a check of that measured."""

    folder: Path
    settings: Network
    record: dict[str, Any]
    features: Features

    @classmethod
    def open(
        cls, folder: Path, settings: Network, image_set: ImageSet, threads: int
    ) -> "FrozenTrunk":
        record = json.loads((folder / RECORD).read_bytes())
        network = folder / (INT8 if record["int8"] else FLOAT)
        return cls(folder, settings, record, Features(network, settings, image_set, threads))

    @property
    def warnings(self) -> list[str]:
        """What a fall back from int8 to float costs."""
        if self.record["int8"] or not self.settings.int8:
            return []
        exact, rounded = self.record["float_macro_f1"], self.record["int8_macro_f1"]
        reason = "there are too few validation images to check it"
        if exact is not None and rounded is not None:
            reason = f"it lowered the validation macro F1 from {exact:.3f} to {rounded:.3f}"
        slower = self.record.get("times_slower")
        cost = f"takes {slower:.1f} times as long on this computer" if slower else "is slower"
        return [
            f"{self.settings.backbone} does not run in its fast int8 form, because {reason}. "
            f"In float, the network {cost}."
        ]


def trunk_name(network: Network, seed: int, colour: bool) -> str:
    """Differs between trunks that would give different features before any fine-tuning."""
    file = path_of(network) if network.ours else network.weights and Path(network.weights)
    if file and not file.is_file():
        raise TaxasieveError(f"The weights file {file} does not exist.")
    weights = file and hashlib.sha256(file.read_bytes()).hexdigest()
    settings = network.model_dump(exclude={"weights", "fine_tuning"})
    random_start = None if network.pretrained else seed
    return digest(taxasieve.__version__, settings, weights, random_start, colour)


def lesson_name(trunk: str, task: str, config: Config, schedule: Schedule) -> str:
    """Differs between trainings that would end differently. It names their checkpoints."""
    taught = config.model_dump(include={"seed", "augment", "head", "loss", "minutes"})
    return digest(trunk, task, taught, config.detector.alpha, schedule)
