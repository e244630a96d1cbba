"""A study's folder: what it was asked to do, and the answers of every model that it finished."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, log
from taxasieve.data.manifests import read_manifest

VERSION = 1
Arrays = Mapping[str, np.ndarray]


class _Plan(BaseModel):
    format: Literal["taxasieve-study"] = "taxasieve-study"
    format_version: int = VERSION
    fingerprint: str


class Trials:
    """A trial's name covers all that decides its result, so any study can reuse it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._plan = folder / "plan.json"
        if not self._plan.exists():
            files.refuse_existing(folder, overwrite)

    def begin(self, fingerprint: str) -> None:
        """Start a study, or go on with the same one."""
        if self._plan.exists() and not self._overwrite:
            earlier = read_manifest(_Plan, self._plan, "study", VERSION)
            if earlier.fingerprint != fingerprint:
                raise TaxasieveError(
                    f"{self._folder} holds a study of other data or settings. Choose another "
                    "output, or add --overwrite, which reuses the models that still apply."
                )
        files.write_json(self._plan, _Plan(fingerprint=fingerprint).model_dump())

    def _path(self, name: str) -> Path:
        return self._folder / "trials" / f"{name}.npz"

    def save(self, name: str, arrays: Arrays) -> None:
        with files.atomic(self._path(name)) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]

    def load(self, name: str) -> Arrays | None:
        """None if the trial has yet to be run."""
        if not self._path(name).exists():
            return None
        try:
            with self._path(name).open("rb") as file, np.load(file) as stored:
                return dict(stored)
        except (ValueError, EOFError, zipfile.BadZipFile):
            log.warning(f"{self._path(name)} is damaged, so that model is trained again.")
            return None
