"""The folder of a training run: claimed first, written in staging, and put in place when whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taxasieve.data.errors import TaxasieveError
from taxasieve.data.files import atomic, refuse_existing
from taxasieve.data.locks import locked
from taxasieve.data.results import MANIFEST

CACHE, RESULTS, CONFIG = "cache", "results", "config.toml"
# It exists from the start of training to its end, so it marks a run that may be resumed.
_STAGING = ".unfinished-run"
# What only some runs have, and a replaced run may have left.
_OCCASIONAL = ("background-weights.csv", "probable-targets.csv")


def require_free(folder: Path, overwrite: bool) -> None:
    """Stop unless the folder is new, holds an unfinished run, or may be overwritten."""
    if folder.is_file() or (folder / MANIFEST).exists():
        raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
    if (folder / "model").exists() or not (folder / _STAGING).is_dir():
        refuse_existing(folder, overwrite)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose contents become the run's. Review decisions are never touched."""
    staging = folder / _STAGING
    staging.mkdir(parents=True, exist_ok=True)
    with locked(folder, "train"):
        for leftover in staging.iterdir():
            _remove(leftover)
        yield staging
        for name in _OCCASIONAL:
            _remove(folder / name)
        (folder / RESULTS).mkdir(exist_ok=True)
        _move_contents(staging / RESULTS, folder / RESULTS)
        _move_contents(staging, folder)


def _move_contents(source: Path, destination: Path) -> None:
    for entry in sorted(source.iterdir()):
        if entry.is_dir():
            _remove(destination / entry.name)
        entry.replace(destination / entry.name)
    source.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def inherit_cache(previous: Path, folder: Path) -> None:
    """Take over an earlier run's trunks and features. Their files are never changed in place."""
    for source in (previous / CACHE / "trunks").rglob("[!.]*.*"):
        destination = folder / source.relative_to(previous)
        if source.is_file() and not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, destination)
            except OSError:  # Another disk, or one without hard links.
                with atomic(destination) as temporary:
                    shutil.copyfile(source, temporary)
