"""Named recipes, and how a recipe, a file and options combine into one configuration."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath
from taxasieve.training.config import RESNET, SIEVENET, Config, Network

_PAPER = {"prior_adjustment": 0.0, "augment": []}
_PAPER_NETWORK = {"cut": 0, "design": "plain"}
_TRUNK = {"backbone": SIEVENET, "size": 64}
# Its features suit plankton already, so a head needs less training and overfits sooner.
_HEAD = {"epochs": 10, "dropout": 0.5}
_DETECTOR = {"distance": 1.5}
_QUICK = {"views": 8, "network": _TRUNK, "head": _HEAD, "detector": _DETECTOR}
# The recipes as they are on our own trunk.
_OWN_RECIPES: dict[str, dict[str, Any]] = {
    "quick": _QUICK,
    "fast": {
        "network": _TRUNK | {"size": 48},
        "head": _HEAD | {"hidden": 256, "dropout": 0.3, "views": 4},
        "detector": _DETECTOR | {"views": 2},
    },
    "accurate": {
        **_QUICK,
        "minutes": 55,
        "network": _TRUNK | {"size": 80, "fine_tuning": {"epochs": 40, "batch": 256, "rate": 6e-3}},
        "companions": [_TRUNK, {"backbone": RESNET}],
    },
}
# A network that has one of these settings but names no backbone is ResNet-18.
_OF_TIMM = {"weights", "pretrained", "cut", "design"}
_OF_TIMM_TUNING = {"frozen_stages", "augment", "cpu_images", "processes", "decay"}
# The recipes as they are on a trunk from timm.
RECIPES: dict[str, dict[str, Any]] = {
    "quick": {},
    "fast": {"network": {"size": 48}, "detector": {"views": 2}},
    "accurate": {
        "views": 8,
        "network": {
            "size": 64,
            "fine_tuning": {
                "epochs": 40,
                "rate": 2e-3,
                "frozen_stages": 1,
                "augment": ["rotation"],
                "cpu_images": 340_000,
            },
        },
        "companions": [{"size": 80}],
    },
    "inception-reference": {
        **_PAPER,
        "detector": {"gate_size": 0},
        "head": {"hidden": 256, "dropout": 0.0},
        "network": {
            **_PAPER_NETWORK,
            "backbone": "inception_v3.tf_in1k",
            "size": 299,
            "fine_tuning": {
                "epochs": 15,
                "batch": 32,
                "rate": 1e-3,
                "weight_decay": 0.0,
                "decay": "inception",
            },
        },
    },
    "background-resampling": {
        **_PAPER,
        "split": {"test": 0.351, "val": 0.099},
        "head": {"hidden": 0, "dropout": 0.0},
        "network": {
            **_PAPER_NETWORK,
            "size": 224,
            "fine_tuning": {
                "epochs": 50,
                "batch": 128,
                "rate": 3e-4,
                "weight_decay": 0.0,
                "decay": "halving",
            },
        },
        "detector": {
            "method": "outlier-exposure",
            "sampling": "hard",
            "target_cap": 900,
            "mining_epochs": 1000,
            "gate_size": 0,
            "views": 1,
        },
    },
}
_PATHS = {
    "data",
    "taxonomy",
    "importance",
    "reviews",
    "previous",
    "classes",
    "weights",
    "background",
}


def resolve(
    file: StrPath | Mapping[str, Any] | None, options: Mapping[str, Any], usual: str = SIEVENET
) -> Config:
    """Options win over the file, and the file over its recipe. An option of None is not given.

    `usual` is the backbone of the everyday recipes where none is named.
    """
    if file is None or isinstance(file, Mapping):
        written = _absolute(file or {}, Path.cwd())
    else:
        written = _absolute(_read(Path(file)), Path(file).parent)
    options = _merge({}, _absolute(options, Path.cwd()))
    kept = _without_spelt_out_recipe(written, options)
    given = _merge(kept, options)
    config = _validate(_merge(_recipe(given, usual), given))
    # Without this, an ensemble would still download when it is given a weights file.
    source = config.network.model_dump(include={"backbone", "weights", "pretrained"})
    replaced = {None, _network(written).get("weights")}

    def follows(each: Network) -> bool:
        same = each.backbone == config.network.backbone and each.weights in replaced
        return "backbone" not in each.model_fields_set or (same and bool(source["weights"]))

    companions = [n.model_copy(update=source) if follows(n) else n for n in config.companions]
    return _checked(config.model_copy(update={"companions": tuple(companions)}))


def _without_spelt_out_recipe(
    written: dict[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """A run's saved file spells out its whole recipe, which would leave nothing of another one."""
    own, asked = _network(written), _network(options)
    if own.get("backbone") == SIEVENET and "weights" in asked and "weights" not in own:
        asked = {"backbone": RESNET} | asked
    ours = _is_ours(own, SIEVENET)
    other_trunk = "backbone" in asked and (asked["backbone"] == SIEVENET) != ours
    name = written.get("recipe")
    if name is None or (options.get("recipe", name) == name and not other_trunk):
        return _merge(written, {"network": {"backbone": asked.get("backbone")}} if asked else {})
    kept = _differences(written, _saved(_validate(_recipe(written, SIEVENET)))) | {"recipe": name}
    # Between the everyday recipes, the choice of a trunk stays.
    everyday = {name, options.get("recipe", name)} <= _OWN_RECIPES.keys()
    backbone = asked.get("backbone", own.get("backbone") if everyday else None)
    return _merge(kept, {"network": {"backbone": backbone}})


def _network(settings: Mapping[str, Any]) -> dict[str, Any]:
    network = settings.get("network")
    return dict(network) if isinstance(network, Mapping) else {}


def _is_ours(network: Mapping[str, Any], usual: str) -> bool:
    tuning = network.get("fine_tuning")
    of_timm = any(network.get(name) is not None for name in _OF_TIMM) or (
        isinstance(tuning, Mapping) and _OF_TIMM_TUNING & tuning.keys()
    )
    return (network.get("backbone") or (RESNET if of_timm else usual)) == SIEVENET


def _recipe(settings: Mapping[str, Any], usual: str) -> dict[str, Any]:
    name = str(settings.get("recipe", "quick"))
    if name not in RECIPES:
        raise TaxasieveError(f"There is no recipe '{name}'. Choose from {listing(RECIPES)}.")
    ours = name in _OWN_RECIPES and _is_ours(_network(settings), usual)
    return (_OWN_RECIPES if ours else RECIPES)[name]


def _checked(config: Config) -> Config:
    for network in (each for each in config.networks if each.ours):
        if network.design == "plain" or not network.pretrained:
            raise TaxasieveError(
                f"{SIEVENET} is always pretrained and has no plain design, so it does not fit "
                "these settings or the papers' recipes. Name a timm model with --backbone."
            )
    return config


def _differences(settings: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _differences(value, usual[key])
        if isinstance(value, Mapping) and isinstance(usual.get(key), Mapping)
        else value
        for key, value in settings.items()
        if value != usual.get(key)
    }


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy with some settings replaced, nested as in a configuration file."""
    return _validate(_merge(config.model_dump(), changes))


def to_toml(config: Config) -> str:
    return tomli_w.dumps(_saved(config))


def _saved(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude_none=True)


def without_paths(config: Config) -> dict[str, Any]:
    """The settings with file names in place of paths, for a model that may be passed on."""
    return dict(_with_paths(_saved(config), lambda path: path.name))


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise TaxasieveError(
            f"Cannot read the configuration {path}: {error}. It must be a TOML file in UTF-8."
        ) from error


def _validate(settings: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))} = {fault['input']!r}: "
            + ("there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        ]
        raise TaxasieveError(f"Correct these settings. {'; '.join(faults)}.") from error


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            below = merged.get(key)
            merged[key] = _merge(below if isinstance(below, Mapping) else {}, value)
        elif value is not None:
            merged[key] = value
    return merged


def _absolute(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths absolute, so that the saved file works from anywhere."""
    return dict(_with_paths(settings, lambda path: str((folder / path.expanduser()).resolve())))


def _with_paths(value: Any, change: Callable[[Path], str], key: str = "") -> Any:
    if isinstance(value, Mapping):
        # A loss has `weights` too, but those are not a file.
        return {k: v if k == "loss" else _with_paths(v, change, k) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(each, change, key) for each in value]
    return change(Path(value)) if key in _PATHS and isinstance(value, str | os.PathLike) else value
