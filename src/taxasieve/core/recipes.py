"""Named recipes, and how a recipe, a file and options combine into one configuration."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from taxasieve.core.config import Config
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath

_PAPER = {"prior_adjustment": 0.0, "augment": []}
_PAPER_NETWORK = {"cut": 0, "design": "plain"}
RECIPES: dict[str, dict[str, Any]] = {
    "quick": {},
    "accurate": {
        "views": 8,
        "network": {
            "fine_tuning": {
                "epochs": 40,
                "rate": 2e-3,
                "frozen_stages": 1,
                "augment": ["rotation"],
                "cpu_images": 400_000,
            }
        },
        "companions": [{"size": 128}],
    },
    "inception-reference": {
        **_PAPER,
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
_PATHS = {"data", "taxonomy", "importance", "reviews", "previous", "weights", "background"}


def resolve(file: StrPath | Mapping[str, Any] | None, options: Mapping[str, Any]) -> Config:
    """Options win over the file, and the file over its recipe. An option of None is not given."""
    if file is None or isinstance(file, Mapping):
        written = _absolute(file or {}, Path.cwd())
    else:
        written = _absolute(_read(Path(file)), Path(file).parent)
    given = _merge(written, _absolute(options, Path.cwd()))
    name = str(given.get("recipe", "quick"))
    if name not in RECIPES:
        raise TaxasieveError(f"There is no recipe '{name}'. Choose from {listing(RECIPES)}.")
    return _validate(_merge(RECIPES[name], given))


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy with some settings replaced, nested as in a configuration file."""
    return _validate(_merge(config.model_dump(), changes))


def to_toml(config: Config) -> str:
    return tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))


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


def _absolute(value: Any, folder: Path, key: str = "") -> Any:
    """Make the paths in some settings absolute, so that the saved file works from anywhere."""
    if isinstance(value, Mapping):
        # A loss has `weights` too, but those are not a file.
        return {k: v if k == "loss" else _absolute(v, folder, k) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_absolute(each, folder, key) for each in value]
    if key in _PATHS and isinstance(value, str | os.PathLike):
        return str((folder / Path(value).expanduser()).resolve())
    return value
