"""Train, judge and run image classifiers for aquatic taxa.

The names in `__init__.pyi` are the whole public interface. Each loads on first use, so that
importing the package is fast and prediction never loads PyTorch.
"""

import os

import lazy_loader

# ONNX Runtime would otherwise report its use to its maker. It reads this when it is first loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# NumPy and SciPy each bring a pool of threads, which spin when idle. The two pools then starve each
# other, or any other busy program, and a fit can take ten times as long. This lets them sleep.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
