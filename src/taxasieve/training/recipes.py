"""Named recipes, and how a recipe, a file and options combine into one configuration."""

import os
import tomllib
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.networks.registry import entry_of
from taxasieve.training.config import RESNET, SIEVENET, Config, Network

_PAPER = {"prior_adjustment": 0.0, "augment": []}
_PAPER_NETWORK = {"cut": 0, "design": "plain"}
# A trunk's entry adds its own settings to these. The papers' recipes name their backbones.
RECIPES: dict[str, dict[str, Any]] = {
    "quick": {},
    "fast": {"detector": {"views": 2}},
    "accurate": {"views": 8},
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
            "backbone": RESNET,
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
_CHOOSING = ("quick", "accurate")
_TRIAL_FLAGS = ("choose_networks", "networks_chosen")
_NETWORKS = ("network", "companions", "second_look")
_FOLLOWED_BY_ALL = {"backbone", "weights", "size", "int8"}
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
    file: StrPath | Mapping[str, Any] | None,
    options: Mapping[str, Any],
    usual: str = SIEVENET,
    choosing: bool = False,
) -> Config:
    """Options win over the file, and the file over its recipe. An option of None is not given.

    `usual` is the backbone where neither they nor the recipe name one. With `choosing`, the
    networks are left to a trial if the recipe allows it and nothing is said of them.
    """
    if file is None or isinstance(file, Mapping):
        written = _absolute(file or {}, Path.cwd())
    else:
        written = _absolute(_read(Path(file)), Path(file).parent)
    options = _merge({}, _absolute(options, Path.cwd()))
    if written.get("choose_networks") and _changes_networks(written):
        del written["choose_networks"]
    if any(map(written.get, _TRIAL_FLAGS)) and _asks_anew(written, options):
        if written.get("networks_chosen"):
            log.info("The settings' networks were chosen for other options, so they are not used.")
        written = {k: v for k, v in written.items() if k not in (*_TRIAL_FLAGS, *_NETWORKS)}
    given = _merge(_without_spelt_out_recipe(written, options), options)
    said = _network(given) or given.keys() & {"companions", "second_look"}
    if choosing and not said and given.get("recipe", "quick") in _CHOOSING:
        given = {"choose_networks": True} | given
    config = _with_recipe(given, usual, _network(written).get("weights"))
    _require_followed(config.network, named=bool(_network(given).get("backbone")))
    for other in config.every_network[1:]:
        _require_followed(other, named=True)
    if config.second_look and config.detector.targets:
        raise TaxasieveError(
            "A `second_look` is for a classifier. Remove it from the settings, or name that "
            "network under `companions`."
        )
    return config


def _changes_networks(written: Mapping[str, Any]) -> bool:
    """Whether a file has other networks than its recipe, which a saved one spells out."""
    usual = _saved(_with_recipe({"recipe": written.get("recipe", "quick")}, SIEVENET))
    own = _differences({key: written[key] for key in _NETWORKS if key in written}, usual)
    return any(own.values())


def _asks_anew(written: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    """Whether the options name a network, or another recipe, time or task than a trial had."""
    recipe, targets = written.get("recipe", "quick"), options.get("detector", {}).get("targets")
    earlier = (
        detector.get("targets") if isinstance(detector := written.get("detector"), dict) else ()
    )
    return bool(
        _network(options)
        or options.get("recipe", recipe) != recipe
        or options.get("minutes") not in (None, written.get("minutes"))
        or (targets and list(targets) != earlier)
    )


def _with_recipe(given: Mapping[str, Any], usual: str, replaced: str | None = None) -> Config:
    """The given settings over their recipe's. `replaced` is the weights file that a file named."""
    recipe = _recipe(name := str(given.get("recipe", "quick")))
    backbone = _network(given).get("backbone") or _network(recipe).get("backbone", usual)
    entry = entry_of(str(backbone))
    layers = {"network": {"backbone": entry.name}}, recipe, entry.recipes.get(name, {}), given
    config = _validate(reduce(_merge, layers, {}))
    # Without this, an ensemble would still download when it is given a weights file.
    source = config.network.model_dump(include={"backbone", "weights", "pretrained"})

    def follows(each: Network) -> bool:
        same = each.backbone == config.network.backbone and each.weights in (None, replaced)
        return "backbone" not in each.model_fields_set or (same and bool(source["weights"]))

    companions = [n.model_copy(update=source) if follows(n) else n for n in config.companions]
    return config.model_copy(update={"companions": tuple(companions)})


def _without_spelt_out_recipe(
    written: dict[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """A saved file spells out its whole recipe, which would override another recipe or trunk."""
    if (name := written.get("recipe")) is None:
        return written
    own, asked = _network(written).get("backbone"), _network(options).get("backbone")
    names = name, options.get("recipe", name)
    recipes = [_network(_recipe(str(each))).get("backbone") for each in names]
    try:
        entry = entry_of(str(own or recipes[0] or SIEVENET))
    except TaxasieveError:  # An option may yet name a backbone in its place.
        return written
    if names[0] == names[1] and (asked is None or entry_of(asked) is entry):
        return written
    kept = _differences(written, _saved(_with_recipe({"recipe": name}, entry.name)))
    # The choice of a trunk stays, unless one of the two recipes makes it.
    return _merge(kept, {"recipe": name, "network": {"backbone": None if any(recipes) else own}})


def _network(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    network = settings.get("network")
    return network if isinstance(network, Mapping) else {}


def _recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        raise TaxasieveError(f"There is no recipe '{name}'. Choose from {listing(RECIPES)}.")
    return RECIPES[name]


def _require_followed(network: Network, named: bool) -> None:
    """Refuse settings that the trunk would ignore, since they were meant for another one.

    Where the backbone was `named`, only those are refused that would make the report untrue.
    """
    settings = network.model_dump(exclude_defaults=True, exclude=_FOLLOWED_BY_ALL)
    tuning = settings.pop("fine_tuning", {})
    ignored = (settings.keys() | tuning.keys()) - set(network.entry.options)
    if refused := ignored & {"pretrained", "design", "epochs"} if named else ignored:
        raise TaxasieveError(
            f"These settings or their recipe change {listing(sorted(refused))}, which the network "
            f"{network.backbone} does not allow. Name a timm model, as in --backbone {RESNET}."
        )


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
