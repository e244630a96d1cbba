"""The folder of a training run: claimed first, written in staging, and put in place when whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import atomic, remove_unfinished, unguard_formulas
from taxasieve.core.outputs import Output, file_of
from taxasieve.store.results import MANIFEST, open_results
from taxasieve.store.review.reviewed import match_decisions, report_set_aside
from taxasieve.training.config import Config

CACHE, RESULTS, CONFIG = "cache", "results", "config.toml"


def require_outside_data(folder: Path, config: Config) -> None:
    if config.data and folder.resolve().is_relative_to(config.data):
        raise TaxasieveError(
            f"{folder} is inside the data, where its plots would count as a taxon. "
            "Choose an output elsewhere."
        )


def split_of(run: Path) -> pl.DataFrame:
    if not (table := file_of(run, "split.csv")).is_file():
        raise TaxasieveError(f"{run} is not a training run: it has no split.csv.")
    return unguard_formulas(pl.read_csv(table, infer_schema=False, glob=False))


class RunFolder:
    def __init__(self, folder: Path, overwrite: bool) -> None:
        """Stop unless the folder is new, holds an unfinished run, or may be overwritten."""
        if (folder / MANIFEST).exists():
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
        self.path = folder.resolve()
        self._overwrite = overwrite
        self._output = Output(folder)
        self._output.require_free(self._overwrite)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield an empty folder whose contents become the run's. Review decisions stay."""
        with self._output.replacing(self._overwrite, fixed=("model/", f"{RESULTS}/")) as staging:
            remove_unfinished(self.path, f"{CACHE}/**")
            yield staging
            with suppress(TaxasieveError, pl.exceptions.PolarsError):  # There may be none.
                match_decisions(open_results(self.path / RESULTS))
        match_decisions(results := open_results(self.path / RESULTS))
        report_set_aside(results)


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
