"""Train, judge and run image classifiers for aquatic taxa.

The names below are the whole public interface. Each loads on first use, so that importing the
package is fast and prediction never loads PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taxasieve import losses as losses
    from taxasieve import metrics as metrics
    from taxasieve.core.errors import TaxasieveError as TaxasieveError
    from taxasieve.reviewing.server import review as review
    from taxasieve.workflows.compare import compare as compare
    from taxasieve.workflows.count import count as count
    from taxasieve.workflows.demo import demo as demo
    from taxasieve.workflows.evaluate import evaluate as evaluate
    from taxasieve.workflows.export import export as export
    from taxasieve.workflows.inspect import inspect as inspect
    from taxasieve.workflows.predict import predict as predict
    from taxasieve.workflows.study_detection import study_detection as study_detection
    from taxasieve.workflows.study_imbalance import study_imbalance as study_imbalance
    from taxasieve.workflows.train import train as train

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
    **{name: f"workflows.{name}" for name in _WORKFLOWS},
    "review": "reviewing.server",
    "TaxasieveError": "core.errors",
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
