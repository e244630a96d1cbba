"""PyTorch losses for imbalanced classes. They need the `train` extra."""

from taxasieve.core.errors import require_extra as _require_extra

_require_extra("train", "taxasieve.losses", "torch")

from taxasieve.training.finetuning.losses import (  # noqa: E402
    balanced_softmax,
    class_balanced_weights,
    cross_entropy,
    focal,
    inverse_frequency_weights,
    logit_adjusted,
    one_minus_frequency_weights,
    outlier_exposure,
)

__all__ = [
    "balanced_softmax",
    "class_balanced_weights",
    "cross_entropy",
    "focal",
    "inverse_frequency_weights",
    "logit_adjusted",
    "one_minus_frequency_weights",
    "outlier_exposure",
]
