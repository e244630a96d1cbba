"""Makes a timm trunk ready for prediction: exported, quantised, and checked against float."""

import json
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from taxasieve.core.files import write_bytes, write_json
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import squares
from taxasieve.networks.engine import Engine
from taxasieve.training.config import Network
from taxasieve.training.features import Features
from taxasieve.training.finetuning.export import quantise, to_onnx
from taxasieve.training.finetuning.networks import Trunk
from taxasieve.training.trunks import FLOAT, INT8, RECORD, WEIGHTS

MOST_F1_LOST = 0.005
_CALIBRATION_IMAGES, _CALIBRATION_KEYS = 256, "calibration.json"


def freeze(
    trunk: Trunk,
    folder: Path,
    settings: Network,
    image_set: ImageSet,
    rows: np.ndarray,
    threads: int,
    judge: Callable[[Features], float | None],
) -> None:
    """Fill `folder`. `rows` set the int8 ranges, and `judge` gives a form's validation macro F1."""
    exported = to_onnx(trunk, {"pixels": trunk.example}, ["features"])
    write_bytes(folder / FLOAT, exported)
    weights = {name: value.contiguous() for name, value in trunk.backbone.state_dict().items()}
    write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
    record: dict[str, Any] = {"int8": False}
    if settings.int8:
        # Chosen by their pixels, so that the order of the files does not matter.
        sample = rows[np.argsort(image_set.keys[rows])[:_CALIBRATION_IMAGES]]
        write_json(folder / _CALIBRATION_KEYS, image_set.keys[sample].tolist())
        pixels = squares(image_set.particles(sample), settings.size)
        write_bytes(folder / INT8, quantise(exported, pixels))
        exact, rounded = (
            judge(Features(folder / name, settings, image_set, threads)) for name in (FLOAT, INT8)
        )
        keep = exact is not None and rounded is not None and exact - rounded <= MOST_F1_LOST
        record = {"int8": keep, "float_macro_f1": exact, "int8_macro_f1": rounded}
        if not keep:
            record["times_slower"] = _seconds(folder / FLOAT, pixels) / _seconds(
                folder / INT8, pixels
            )
    write_json(folder / RECORD, record)


def calibration_keys(folder: Path) -> np.ndarray:
    """The images that set a trunk's int8 ranges."""
    return np.array(json.loads((folder / _CALIBRATION_KEYS).read_bytes()), np.uint64)


def _seconds(network: Path, pixels: np.ndarray) -> float:
    engine = Engine(network)
    return min(timeit.repeat(lambda: engine.features(pixels[:16]), number=1, repeat=3))
