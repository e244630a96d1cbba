"""A study's folder: what it was asked to do, and the answers of every model that it finished."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.manifests import read_manifest
from taxasieve.core.outputs import report_output
from taxasieve.store.migrations import FIRST_BACKBONE
from taxasieve.training.config import SIEVENET

VERSION = 1
_PLAN = "plan.json"
Arrays = Mapping[str, np.ndarray]


class _Plan(BaseModel):
    format: Literal["taxasieve-study"] = "taxasieve-study"
    format_version: int = VERSION
    fingerprint: str
    # The backbone that the study's settings mean if they name none.
    usual_backbone: str = FIRST_BACKBONE


def usual_backbone(folder: Path, overwrite: bool) -> str:
    """The default backbone. A study that is resumed keeps the one with which it began."""
    if overwrite or not (folder / _PLAN).exists():
        return SIEVENET
    return read_manifest(_Plan, folder / _PLAN, "study", VERSION).usual_backbone


class Trials:
    """The stored results of trials, by name. Any study with a trial of that name reuses it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._plan, self._output = folder / _PLAN, report_output(folder)
        if not self._plan.exists():
            self._output.require_free(overwrite)

    @contextmanager
    def begun(self, fingerprint: str) -> Iterator[Path]:
        """Start a study, or go on with the same one. Yield the folder for its report."""
        if self._plan.exists() and not self._overwrite:
            earlier = read_manifest(_Plan, self._plan, "study", VERSION)
            if earlier.fingerprint != fingerprint:
                raise TaxasieveError(
                    f"{self._folder} holds a study of other data or settings. Choose another "
                    "output, or add --overwrite, which reuses the models that still apply."
                )
        usual = usual_backbone(self._folder, self._overwrite)
        plan = _Plan(fingerprint=fingerprint, usual_backbone=usual).model_dump()
        with self._output.replacing(overwrite=True, fixed=(_PLAN,)) as staging:
            files.remove_unfinished(self._folder, "trials", "cache/**")
            # The plan is published at once, so that a killed study resumes.
            files.write_json(staging / _PLAN, plan)
            self._output.publish(whole=False, fixed=(_PLAN,))
            yield staging
            files.write_json(staging / _PLAN, plan)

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
