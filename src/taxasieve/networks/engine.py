"""Runs one ONNX network."""

from pathlib import Path

import numpy as np
import onnxruntime as ort

from taxasieve.core.errors import TaxasieveError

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
        self._device = device
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """Run the network on those of the inputs that it takes."""
        return list(self._session.run(None, {name: inputs[name] for name in self._inputs}))

    def features(self, squares: np.ndarray) -> np.ndarray:
        """Run a trunk on (n, size, size, channels) uint8 and return (n, features) float16.

        Training caches features in float16, so prediction rounds them in the same way.
        """
        step = max(1, _CALL_PIXELS[self._device] // squares.shape[1] ** 2)
        pieces = [self(pixels=squares[i : i + step])[0] for i in range(0, len(squares), step)]
        return np.concatenate(pieces, dtype=np.float16)
