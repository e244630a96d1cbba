"""The manifests of stored folders: their kind, their format version and the files they list."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import checksum

MANIFEST, _STUDY_PLAN = "manifest.json", "plan.json"
_BESIDE_RESULTS = ["validation.parquet", "examples.parquet", "summary.json"]
Manifest = TypeVar("Manifest", bound=BaseModel)


def read_manifest(schema: type[Manifest], path: Path, what: str, supported: int) -> Manifest:
    """Load `path`, refusing another kind of folder, a newer format and a damaged file."""
    wrong_kind = TaxasieveError(f"{path.parent} is not a taxasieve {what}. Check the path.")
    if not path.is_file():
        raise wrong_kind
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != schema.model_fields["format"].default:
            raise wrong_kind
        if stored["format_version"] > supported:
            raise TaxasieveError(
                f"{path.parent} is a {what} of format version {stored['format_version']}, and this "
                f"taxasieve reads up to version {supported}. Upgrade taxasieve to a newer release."
            )
        return schema.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise TaxasieveError(
            f"The {what} {path.parent} is damaged: {path.name} cannot be read. "
            "Restore it from a copy, or make it again."
        ) from error


def stored_files(folder: Path) -> dict[str, list[str]]:
    """The checksums of the files that a store's format shows to be ours, by their names.

    The manifest and the parts of a results folder are left out, since `predict` writes them in
    place. Those inside a training run are published with the rest of it.
    """
    names = []
    if _fields(folder / MANIFEST, "results"):
        names += _BESIDE_RESULTS
    if _fields(folder / _STUDY_PLAN, "study"):
        names += [_STUDY_PLAN]
    if model := _fields(folder / "model" / MANIFEST, "model"):
        names += [f"model/{MANIFEST}"]
        results = _fields(folder / "results" / MANIFEST, "results")
        parts = [f"parts/{name}" for name in results.get("parts", ())]
        if parts and all(name.startswith("parts/training-") for name in parts):
            names += [f"results/{name}" for name in (MANIFEST, *_BESIDE_RESULTS, *parts)]
    found = {name: [checksum(folder / name)] for name in names if (folder / name).is_file()}
    # A model's file that was edited does not match its manifest, and so is not ours.
    return found | {f"model/{n}": [sha256[:32]] for n, sha256 in model.get("checksums", {}).items()}


def _fields(path: Path, kind: str) -> dict[str, Any]:
    """Empty unless the file is the manifest of a store of this kind."""
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return stored if stored.get("format") == f"taxasieve-{kind}" else {}
