"""Trunks that are ready for prediction. Each is a folder of graphs and features in the cache."""

import json
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import checksum, digest, write_bytes, write_json
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.viewing import FRAMING_VERSIONS, Viewer
from taxasieve.networks.engine import Extractor
from taxasieve.networks.features import FeatureCache
from taxasieve.networks.trunk import Trunk
from taxasieve.training.config import Network

FLOAT, INT8, WEIGHTS = "float.onnx", "int8.onnx", "weights.safetensors"
# The record is written last, so a folder that has one is whole.
RECORD, CALIBRATION_KEYS = "trunk.json", "calibration.json"
_MOST_F1_LOST = 0.005
_CALIBRATION_IMAGES = 256
# The validation macro F1 that a trunk's features give, or None with too few images.
Judge = Callable[[FeatureCache], float | None]


class FrozenTrunk:
    def __init__(self, folder: Path, settings: Network, images: ImageSet, threads: int) -> None:
        self.folder, self.settings = folder, settings
        # `int8`, and what a check of that graph measured.
        self.record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        graph = folder / (INT8 if self.record["int8"] else FLOAT)
        self.features = FeatureCache(graph, settings.trunk(threads=threads), images)

    def warnings(self) -> list[str]:
        """What a fall back from int8 to float costs."""
        if self.record["int8"] or "float_macro_f1" not in self.record:
            return []
        exact, rounded = self.record["float_macro_f1"], self.record["int8_macro_f1"]
        reason = "there are too few validation images to check it"
        if exact is not None and rounded is not None:
            reason = f"it lowered the validation macro F1 from {exact:.3f} to {rounded:.3f}"
        slower = self._seconds(FLOAT) / self._seconds(INT8)
        return [
            f"{self.settings.backbone} does not run in its fast int8 form, because {reason}. "
            f"In float, the network takes {slower:.1f} times as long on this computer."
        ]

    def _seconds(self, graph: str) -> float:
        extractor = Extractor(self.folder / graph, self.features.framing, self.features.size)
        viewer = Viewer(self.features.image_set.particles(np.zeros(16, int)))
        frames = extractor.frames(viewer, np.arange(16))
        return min(timeit.repeat(lambda: extractor.of_frames(frames), number=1, repeat=3))


def freeze(trunk: Trunk, folder: Path, images: ImageSet, rows: np.ndarray, judge: Judge) -> None:
    """Fill `folder`. If the trunk checks its int8 graph, some of `rows` set that graph's ranges."""
    write_bytes(folder / FLOAT, trunk.float_graph())
    write_bytes(folder / WEIGHTS, safetensors.numpy.save(dict(trunk.weights())))
    frames = None
    if trunk.settings.int8 and trunk.checks_int8:
        # Chosen by their pixels, so that the order of the files does not matter.
        sample = rows[np.argsort(images.keys[rows])[:_CALIBRATION_IMAGES]]
        write_json(folder / CALIBRATION_KEYS, images.keys[sample].tolist())
        viewer = Viewer(images.particles(sample))
        frames = viewer.view(np.arange(len(sample)), trunk.framing, trunk.side)
    graph = trunk.int8_graph(frames) if trunk.settings.int8 else None
    record: dict[str, Any] = {"int8": graph is not None}
    if graph is not None:
        write_bytes(folder / INT8, graph)
    if graph is not None and trunk.checks_int8:
        exact, rounded = (judge(FeatureCache(folder / x, trunk, images)) for x in (FLOAT, INT8))
        keep = exact is not None and rounded is not None and exact - rounded <= _MOST_F1_LOST
        record = {"int8": keep, "float_macro_f1": exact, "int8_macro_f1": rounded}
    write_json(folder / RECORD, record)


def trunk_name(network: Network, seed: int, colour: bool) -> str:
    """A hash of all that decides a trunk's features before any fine-tuning."""
    trunk = network.trunk()
    if (file := trunk.weights_file()) and not file.is_file():
        raise TaxasieveError(f"The weights file {file} does not exist.")
    return digest(
        taxasieve.__version__,
        FRAMING_VERSIONS[trunk.framing],
        network.model_dump(exclude={"weights", "fine_tuning"}),
        file and checksum(file),
        None if network.pretrained else seed,
        colour,
    )
