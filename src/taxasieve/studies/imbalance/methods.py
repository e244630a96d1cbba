"""The methods that `study imbalance` compares, each as a change to a configuration."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from taxasieve.core.errors import TaxasieveError, listing, nearest
from taxasieve.training.config import THESIS_AUGMENTATION, Config
from taxasieve.training.recipes import changed


class Method(NamedTuple):
    meaning: str
    changes: dict[str, Any]


REFERENCE = "cross-entropy"
METHODS = {
    REFERENCE: Method("Plain training, in which every image counts the same", {}),
    **{
        f"prior-{strength:g}": Method(
            f"Plain training; then {strength:.0%} of the lean towards common taxa is taken out",
            {"prior_adjustment": strength},
        )
        for strength in (0.3, 0.6, 1.0)
    },
    "one-minus-frequency": Method(
        "Common taxa count slightly less", {"loss": {"weights": "one-minus-frequency"}}
    ),
    "inverse-frequency": Method(
        "Each taxon as a whole counts the same", {"loss": {"weights": "inverse-frequency"}}
    ),
    "focal": Method("Easy images count less", {"loss": {"name": "focal"}}),
    "class-balanced": Method(
        "Each further image of a taxon counts less", {"loss": {"weights": "class-balanced"}}
    ),
    "class-balanced-focal": Method(
        "Class-balanced and focal together",
        {"loss": {"name": "focal", "weights": "class-balanced"}},
    ),
    "logit-adjusted": Method(
        "Rare taxa must win by a margin in training", {"loss": {"name": "logit-adjusted"}}
    ),
    "balanced-softmax": Method(
        "Rare taxa must win by a wide margin", {"loss": {"name": "balanced-softmax"}}
    ),
    "oversample": Method(
        "Small classes are filled up to the mean with altered copies", {"sampling": "oversample"}
    ),
    "undersample": Method("Large classes are cut down to the mean", {"sampling": "undersample"}),
    "oversample-continued": Method(
        "Plain training, continued on oversampled data", {"sampling": "oversample-continued"}
    ),
    "no-augmentation": Method("Images are shown only as they are", {"augment": []}),
    "thesis-augmentation": Method(
        "Flips, brightness and saturation", {"augment": THESIS_AUGMENTATION}
    ),
    "rotation": Method(
        "Flips, and rotation by any angle", {"augment": ["flips", "turns", "rotation"]}
    ),
}
_PLAIN = {
    "prior_adjustment": 0.0,
    "sampling": "none",
    "loss": {"name": "cross-entropy", "weights": "none"},
}
_SHORT_HEAD = {"epochs": 5, "views": 3}


def chosen(names: Iterable[str]) -> list[str]:
    """The named methods and the reference, in the usual order. No names choose all."""
    wanted = {names} if isinstance(names, str) else set(names)
    if unknown := sorted(wanted - METHODS.keys()):
        raise TaxasieveError(
            f"There is no method {listing(unknown)}. The nearest are "
            f"{nearest(unknown[0], METHODS)}. Leave out --method to run them all."
        )
    if wanted == {REFERENCE}:
        raise TaxasieveError(f"'{REFERENCE}' is always run. Name a method to compare with it.")
    return [name for name in METHODS if not wanted or name in wanted or name == REFERENCE]


def configured(base: Config, name: str) -> Config:
    """`base` with this method in the place of whatever it did about imbalance."""
    return changed(changed(base, _PLAIN), METHODS[name].changes)


def shortened(base: Config) -> Config:
    """The study's cheaper head schedule, wherever the user's configuration names none."""
    given = base.head.model_fields_set
    return changed(base, {"head": {k: v for k, v in _SHORT_HEAD.items() if k not in given}})
