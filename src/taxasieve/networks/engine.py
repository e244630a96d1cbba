"""Runs ONNX networks: any graph, and a trunk on the views of particles."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime as ort

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.viewing import VIEWS, Framing, Viewer
from taxasieve.store.images import Pixels

DEVICES = ("cpu", "cuda")
_CUDA = "CUDAExecutionProvider"
# Pixels per call. Batches this small stay in a core's cache; a GPU wants far more at once.
_CALL_PIXELS = {"cpu": 16 * 80 * 80, "cuda": 512 * 80 * 80}


def require_device(device: str) -> None:
    if device not in DEVICES:
        raise TaxasieveError(f"There is no device '{device}'. Choose cpu or cuda.")
    if device == "cuda" and _CUDA not in ort.get_available_providers():
        raise TaxasieveError(
            "This ONNX Runtime cannot use a GPU. Run `pip uninstall onnxruntime` and then "
            '`pip install "onnxruntime-gpu[cuda,cudnn]"`, or leave out --device.'
        )


class Engine:
    """A network that many threads may call at once, each call on the caller's own core.

    Small images give too little work per layer to share between cores.
    """

    def __init__(self, network: Path | bytes, device: str = "cpu") -> None:
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # A plan is kept for every batch size seen, which would grow with a cascade's ragged ones.
        options.enable_mem_pattern = False
        data = network if isinstance(network, bytes) else network.read_bytes()
        if device == "cuda":
            # Finds the CUDA libraries that pip installed, which are on no search path.
            ort.preload_dlls()
        providers = [_CUDA, "CPUExecutionProvider"][device != "cuda" :]
        self._session = ort.InferenceSession(data, options, providers=providers)
        if device == "cuda" and _CUDA not in self._session.get_providers():
            raise TaxasieveError("CUDA did not start. Check the driver, or leave out --device.")
        self.input_shapes = {each.name: each.shape for each in self._session.get_inputs()}

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """Run the network on those of the inputs that it takes."""
        return list(self._session.run(None, {name: inputs[name] for name in self.input_shapes}))


class Extractor:
    """The one way from particles to features, for training, prediction and look-alikes."""

    def __init__(
        self, graph: Path | bytes, framing: Framing, size: int, device: str = "cpu"
    ) -> None:
        self.framing, self.size = framing, size
        self._engine = Engine(graph, device)
        singly = self._engine.input_shapes["pixels"][0] == 1
        self._batch = 1 if singly else max(1, _CALL_PIXELS[device] // size**2)

    @cached_property
    def width(self) -> int:
        blank = np.zeros((1, *self._engine.input_shapes["pixels"][1:]), np.uint8)
        return int(self.of_frames(blank).shape[1])

    def frames(self, viewer: Viewer, rows: np.ndarray, view: int = 0) -> Pixels:
        return viewer.view(rows, self.framing, self.size, VIEWS[self.framing][view])

    def of_frames(self, frames: Pixels) -> np.ndarray:
        """(n, width) float16. Training caches that type, so prediction rounds in the same way."""
        batches = np.split(frames, range(self._batch, len(frames), self._batch))
        return np.concatenate([self._engine(pixels=each)[0] for each in batches], dtype=np.float16)

    def features(self, viewer: Viewer, rows: np.ndarray, view: int = 0) -> np.ndarray:
        return self.of_frames(self.frames(viewer, rows, view))
