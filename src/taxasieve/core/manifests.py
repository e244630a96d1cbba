"""Reads the manifest of a stored folder, checking its kind and format version first."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError

MANIFEST = "manifest.json"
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
