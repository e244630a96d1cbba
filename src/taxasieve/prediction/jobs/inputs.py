"""The inputs of a job as paths, which is how a results folder stores them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import digest
from taxasieve.core.locks import locked
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.origins import SAVED, MemoryTable, Table, origin_of, save_table
from taxasieve.prediction.jobs.job import Job
from taxasieve.store.items import ReadOptions
from taxasieve.store.record import group_of
from taxasieve.store.results import ResultsFolder

_COPY = Path(f"{SAVED}of-images", "images.parquet")


@dataclass(frozen=True)
class Inputs:
    """Each input once, as an absolute path. A `table` in memory has that of its copy."""

    names: list[str]
    table: MemoryTable | None

    @classmethod
    def of(cls, given: Iterable[Table], folder: Path) -> "Inputs":
        origins = [origin_of(each, "image") for each in given]
        tables = [each for each in origins if isinstance(each, MemoryTable)]
        if len(tables) > 1:
            raise TaxasieveError("Give the images in one table. Join yours with `concat`.")
        paths = (each if isinstance(each, Path) else folder / _COPY for each in origins)
        return cls(
            [*dict.fromkeys(str(path.resolve()) for path in paths)], next(iter(tables), None)
        )

    @contextmanager
    def readable(self, job: Job, overwrite: bool) -> Iterator[None]:
        """Keep the table's copy in the job's folder while the inputs are listed.

        It takes the place of an earlier table, so without `overwrite` it may only add images.
        """
        if self.table is None:
            yield
            return
        images = read_dataset(self.table, ReadOptions()).items["path"]
        with locked(job.folder, "table", wait=True):
            if not overwrite and (lost := _classified_from_table(job).difference(images)):
                raise TaxasieveError(
                    f"{job.folder} has results for {len(lost):,} image(s) that this table lacks. "
                    "To add to them, give all images in one table. Or choose another output, or "
                    "overwrite."
                )
            save_table(self.table, job.folder / _COPY)
            yield


def _classified_from_table(job: Job) -> set[str]:
    """The paths of the images that count because a table in memory listed them."""
    if not (manifest := job.stored_manifest()):
        return set()
    group, archived = digest(str(job.folder / _COPY)), set(manifest.archived)
    names = [name for name in manifest.parts if group_of(name) == group and name not in archived]
    own = manifest.model_copy(update={"parts": names})
    results = ResultsFolder.unlisted(job.folder, own).stored()
    with results.naming_damage(names):
        return set(results.scan().select("path").collect()["path"])
