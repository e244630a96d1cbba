"""A trunk made ready for prediction: exported, quantised, and checked against its float form."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from taxasieve.data.errors import log
from taxasieve.data.files import write_bytes, write_json
from taxasieve.prediction.preprocessing import squares
from taxasieve.training.calibration import fit_scale
from taxasieve.training.config import Network
from taxasieve.training.features import Features, standardiser
from taxasieve.training.image_set import ImageSet
from taxasieve.training.torch.export import quantise, to_onnx
from taxasieve.training.torch.networks import Trunk

FLOAT, INT8, WEIGHTS, RECORD = "float.onnx", "int8.onnx", "weights.safetensors", "trunk.json"
MOST_F1_LOST = 0.005
_CALIBRATION_IMAGES, _CALIBRATION_KEYS = 256, "calibration.json"
_SHRINKAGE, _DIRECTIONS = 0.3, 384


@dataclass(frozen=True)
class FrozenTrunk:
    """A folder in the cache. `record` has `int8`, and the macro F1 that each form reached."""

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
        return cls(folder, settings, record, Features(network, settings.size, image_set, threads))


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
        write_bytes(
            folder / INT8, quantise(exported, squares(image_set.particles(sample), settings.size))
        )
        exact, rounded = (
            judge(Features(folder / name, settings.size, image_set, threads))
            for name in (FLOAT, INT8)
        )
        keep = exact is not None and rounded is not None and exact - rounded <= MOST_F1_LOST
        record = {"int8": keep, "float_macro_f1": exact, "int8_macro_f1": rounded}
        if not keep:
            log.info("The faster int8 network did not pass its check, so the model stays in float.")
    write_json(folder / RECORD, record)


def calibration_keys(folder: Path) -> np.ndarray:
    """The images that set a trunk's int8 ranges."""
    return np.array(json.loads((folder / _CALIBRATION_KEYS).read_bytes()), np.uint64)


def discriminant_probabilities(
    known: np.ndarray, labels: np.ndarray, new: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """A linear discriminant's answers for the features `new`, calibrated on their `truth`."""
    scaled, classes = standardiser(known), labels.max() + 1
    model = make_pipeline(
        PCA(min(_DIRECTIONS, *known.shape), svd_solver="randomized", random_state=0),
        LinearDiscriminantAnalysis("lsqr", _SHRINKAGE, np.full(classes, 1 / classes)),
    )
    # It warns of classes with a single image.
    with warnings.catch_warnings(action="ignore"):
        logits = model.fit(scaled(known), labels).decision_function(scaled(new))
    # A discriminant in this many dimensions is far too sure of itself.
    logits = (logits if classes > 2 else np.c_[0 * logits, logits]) / 4
    return softmax(logits * fit_scale(logits, truth), axis=1)


def expected_macro_f1(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Macro F1 with each image counted by its probabilities.

    With hard answers, a few toss-ups in rare classes would move it by more than int8 ever does.
    """
    classes = probabilities.shape[1]
    hits = np.bincount(truth, probabilities[np.arange(len(truth)), truth], classes)
    present = np.bincount(truth, minlength=classes)
    return float((2 * hits[present > 0] / (probabilities.sum(0) + present)[present > 0]).mean())
