"""Train, judge and run image classifiers for aquatic taxa.

The names below are the whole public interface. Each loads on first use, so that importing the
package is fast and prediction never loads PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taxasieve import losses as losses
    from taxasieve import metrics as metrics
    from taxasieve.api.compare import compare as compare
    from taxasieve.api.count import count as count
    from taxasieve.api.demo import demo as demo
    from taxasieve.api.evaluate import evaluate as evaluate
    from taxasieve.api.inspect import inspect as inspect
    from taxasieve.api.predict import predict as predict
    from taxasieve.api.study_detection import study_detection as study_detection
    from taxasieve.api.study_imbalance import study_imbalance as study_imbalance
    from taxasieve.api.train import train as train
    from taxasieve.data.errors import TaxasieveError as TaxasieveError
    from taxasieve.reviewing.export import export as export
    from taxasieve.reviewing.server import review as review

__version__ = "0.1.0"

_WORKFLOWS = (
    "compare",
    "count",
    "demo",
    "evaluate",
    "export",
    "inspect",
    "predict",
    "study_detection",
    "study_imbalance",
    "train",
)
_HOMES = {
    **{name: f"api.{name}" for name in _WORKFLOWS},
    "review": "reviewing.server",
    "export": "reviewing.export",
    "TaxasieveError": "data.errors",
}
__all__ = [*_HOMES, "losses", "metrics"]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"taxasieve.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"taxasieve.{name}")
    raise AttributeError(f"module 'taxasieve' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(__all__)
