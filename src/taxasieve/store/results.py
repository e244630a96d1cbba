"""The results folder that `predict` writes, and that `count` and `review` read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath, write_text
from taxasieve.core.manifests import MANIFEST as MANIFEST
from taxasieve.core.manifests import read_manifest
from taxasieve.store.checked_marks import MARKED_BY, CheckedMarks, load_marks
from taxasieve.store.images import IMAGE_SUFFIXES
from taxasieve.store.items import SAMPLE_SCHEMA
from taxasieve.store.migrations import migrate_validation
from taxasieve.store.pooling import MEAN, LearntPooling
from taxasieve.store.record import EMPTY_FOLDER, notes_of, part_schema, read_part, samples_in
from taxasieve.store.taxonomy import Taxonomy

FORMAT_VERSION = 4
_BATCH_BYTES = 2**22
# Copied from the model folder. Validation has the answers for held-out images: label, specimen,
# sample, prediction, needs_review, probabilities, novelty, width, height, and the `weight`: how
# many images a row stands for. Examples has label, png, and the original width and height.
VALIDATION = "validation.parquet"
EXAMPLES = "examples.parquet"
# Only of a model that learnt from random checks: their pixel_hash, and the answers of heads that
# had not learnt them.
LEARNT_CHECKS = "learnt-checks.parquet"
FROM_THE_MODEL = VALIDATION, EXAMPLES, LEARNT_CHECKS
UNFINISHED_ADDITION = (
    "The last `taxasieve predict` was stopped halfway, or is still running. The images that it was "
    "adding are left out here. Run it again to include them."
)
_GROWN = (
    "its volume is unknown, since images were added after others had left the inputs. Bring those "
    "back, or give the volume in a sample table"
)


class CountingPlan(BaseModel):
    """What a backtest showed about counting. A model without one has these defaults."""

    # What the backtest held out: time, sites or samples.
    basis: str | None = None
    method: str | None = None
    # Each method's summed absolute error in counts, relative to the raw count's.
    errors: dict[str, float] = {}
    # How far a taxon's log odds strayed in a sample, and the drift that those samples had.
    spread: float = 0.0
    drift: float = 0.0
    # Whether the model's novelty is such that counts can set aside what is of no known class.
    open_world: bool = False


class Measuring(BaseModel):
    """Whether `predict` measures sizes, and whole rows of IFCB features; and at what scale."""

    sizes: bool = False
    features: bool = False
    pixel_size: float | None = None


class ResultsManifest(BaseModel):
    format: Literal["taxasieve-results"] = "taxasieve-results"
    format_version: int = FORMAT_VERSION
    model_fingerprint: str
    model_path: str
    # A detector's last class is `other`, and it answers by thresholds, not by the top probability.
    # The results of `explore` have no model, and one class that stands for no answer.
    kind: Literal["classifier", "detector", "exploration"]
    classes: list[str]
    # For each class, the confidence below which a prediction is marked for review.
    thresholds: list[float]
    taxonomy: Taxonomy | None = None
    inputs: list[str]
    # What the ids of each input begin with, also of those that have gone.
    prefixes: dict[str, str] = {}
    # As in the model's manifest. None means that it is not known.
    has_specimens: bool = False
    was_mismeasured: bool | None = None
    specimen: str | None = None
    sample: str | None = None
    time: str | None = None
    embedded: bool = False
    measuring: Measuring = Measuring()
    # The probability from which a taxonomic rank is given.
    precision: float | None = None
    pooling: LearntPooling = MEAN
    counting: CountingPlan = CountingPlan()
    # The usual cosine distance between the sketches of one class, if the records have sketches.
    sketch_spread: float | None = None
    shards: int = 1
    finished_shards: list[int] = []
    # The shards that have begun to add to finished results, and have not finished again.
    adding_shards: list[int] = []
    # The files under parts/ that make up the results, in order.
    parts: list[str] = []
    # Those of them whose files have left the inputs.
    archived: list[str] = []
    # The samples whose folders are empty, and that had images before the last --overwrite.
    emptied: list[str] = []
    # While some shards have finished and others not: the parts as they were before.
    before: list[str] | None = None

    @property
    def naming(self) -> dict[str, Any]:
        """The arguments with which `predict` finds the same samples, specimens and times again."""
        return self.model_dump(include={"sample", "specimen", "time"})

    def save(self, folder: Path) -> None:
        current = self.model_copy(update={"format_version": FORMAT_VERSION})
        write_text(folder / MANIFEST, current.model_dump_json(indent=1))

    @classmethod
    def load(cls, folder: Path) -> "ResultsManifest":
        return read_manifest(cls, folder / MANIFEST, "results folder", FORMAT_VERSION)


def probabilities_of(rows: pl.DataFrame) -> np.ndarray:
    """The (rows, classes) matrix of a table's `probabilities`; NaN where there is no answer."""
    return rows["probabilities"].to_numpy()


@dataclass(frozen=True)
class ResultsFolder:
    """Finished predictions: one folder, or the folders that the shards of one job wrote."""

    folder: Path
    manifest: ResultsManifest
    parts: list[Path]
    # Whether these are only some of the folder's parts, so that what they lack is not missed.
    partial: bool = False

    @classmethod
    def unlisted(cls, folder: Path, manifest: ResultsManifest | None = None) -> "ResultsFolder":
        """Without any parts, which are slow to list for a year of bins. `named` picks some."""
        return cls(folder, manifest or ResultsManifest.load(folder), [])

    def some(self, parts: Sequence[Path]) -> "ResultsFolder":
        return replace(self, parts=list(parts), partial=True)

    def named(self, parts: Iterable[str]) -> "ResultsFolder":
        """Only the parts with these file names."""
        return self.some(list(map((self.folder / "parts").joinpath, parts)))

    def stored(self) -> "ResultsFolder":
        """With all the parts that the manifest names and the folder has."""
        parts = filter(Path.is_file, self.named(self.manifest.parts).parts)
        return replace(self, parts=list(parts), partial=False)

    def scan(self, with_part: bool = False) -> pl.LazyFrame:
        """Every row in `part_schema`, lazily, whichever release wrote each part.

        `with_part` adds the column `part`, the path of the row's part.
        """
        schema = part_schema(len(self.manifest.classes))
        if not self.parts:
            return pl.LazyFrame(schema={**schema, "part": pl.String} if with_part else schema)
        how: dict[str, Any] = {"missing_columns": "insert", "extra_columns": "ignore"}
        how |= {"glob": False, "hive_partitioning": False}
        how["include_file_paths"] = "part" if with_part else None
        marks = [self.checked_marks.needs_review] if self.checked_marks else []
        return pl.scan_parquet(self.parts, schema=schema, **how).with_columns(*self._scale, *marks)

    @cached_property
    def checked_marks(self) -> CheckedMarks | None:
        """Where there are any, `scan` and `tables` give these in place of the stored marks."""
        return load_marks(self.folder, self.manifest.model_fingerprint)

    @property
    def _scale(self) -> list[pl.Expr]:
        """The user's pixel size stands for all images, also for those that are in an archive."""
        size = self.manifest.measuring.pixel_size
        return [pl.lit(size, pl.Float64).alias("pixel_um")] if size else []

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Every row, with small parts joined, since each table has a cost of its own."""
        sizes = np.cumsum([part.stat().st_size for part in self.parts]) // _BATCH_BYTES
        for _, numbers in groupby(range(len(sizes)), sizes.__getitem__):
            some = self.some([self.parts[number] for number in numbers])
            try:
                yield some.scan().select(columns).collect().rechunk()
            except pl.exceptions.PolarsError:
                yield from some.tables(columns)  # This names the part that is damaged.

    @contextmanager
    def naming_damage(self, others: Iterable[str] = ()) -> Iterator[None]:
        """Turn a failure to scan the parts or `others` into an error that names the damaged one."""
        try:
            yield
        except pl.exceptions.PolarsError:
            for _ in chain(self.tables(), self.named(others).tables()):
                pass
            raise

    @cached_property
    def notes(self) -> list[dict[str, Any]]:
        """What `write_part` saved beside the rows of each part."""
        return [notes_of(part) for part in self.parts]

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Every row, a part at a time. A bin is one part; a large folder is several."""
        changes, read = self._scale if columns is None or "pixel_um" in columns else [], columns
        if self.checked_marks and (columns is None or "needs_review" in columns):
            changes = [*changes, self.checked_marks.needs_review]
            read = columns and list(dict.fromkeys([*columns, *MARKED_BY]))
        for part in self.parts:
            rows = read_part(part, len(self.manifest.classes), read)
            yield rows.with_columns(changes).select(columns or pl.all()) if changes else rows

    @cached_property
    def samples(self) -> pl.DataFrame:
        """One row a sample, with or without images, in `SAMPLE_SCHEMA`."""
        stated = samples_in(self.notes).filter(pl.col("note").ne_missing(EMPTY_FOLDER))
        merged = stated.group_by("sample", maintain_order=True).agg(
            pl.col("time", "depth_min_m").min(),
            pl.col("depth_max_m").max(),
            pl.exclude("sample", "time", "^depth_.*$").drop_nulls().first(),
        )
        grown = [name for notes in self.notes for name in notes.get("grown", ())]
        unknown = pl.col("sample").is_in(grown).fill_null(False)
        return merged.with_columns(
            pl.when(~unknown).then(pl.col("volume_ml", "volume_source", "pending_ml")),
            note=pl.when(unknown).then(pl.lit(_GROWN)).otherwise("note"),
        ).select(SAMPLE_SCHEMA.names())

    @property
    def empty_folders(self) -> pl.DataFrame:
        """The samples that the folders without images would be, in `SAMPLE_SCHEMA`."""
        marks = (notes for notes in self.notes if notes["empty_folder"])
        still = [notes for notes in marks if not _has_been_filled(Path(notes["empty_folder"]))]
        empty = samples_in(still).unique("sample", maintain_order=True)
        empty = empty.filter(~pl.col("sample").is_in(self.manifest.emptied))
        return empty.join(self.samples, "sample", "anti", maintain_order="left")

    def require_model(self, command: str) -> None:
        if self.manifest.kind == "exploration":
            raise TaxasieveError(
                f"{self.folder} is from `explore` and has no predictions for {command}. Label it "
                "in `review`, give it to `train`, and run `predict` with that model."
            )

    def validation(self) -> pl.DataFrame:
        return migrate_validation(pl.read_parquet(self.folder / VALIDATION, glob=False))

    def examples(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / EXAMPLES, glob=False)


def _has_been_filled(folder: Path) -> bool:
    """Whether images came after the last `predict`. Such a sample must not be counted as empty."""
    inside = folder.glob("[!.]*")
    if filled := any(each.suffix.lower() in IMAGE_SUFFIXES or each.is_dir() for each in inside):
        log.warning(f"{folder} is no longer empty. Run `taxasieve predict` again to count it.")
    return filled


def open_results(*folders: StrPath) -> ResultsFolder:
    """Open finished results. A half-finished job is refused, since its counts would be too low."""
    paths = [Path(folder) for folder in folders]
    manifests = [ResultsManifest.load(path) for path in paths]
    first = manifests[0]
    if len({(each.model_fingerprint, each.shards) for each in manifests}) > 1:
        raise TaxasieveError(
            f"{listing(paths)} come from different models or jobs. Use them one at a time, or "
            "count different models with --models."
        )
    finished = {shard for each in manifests for shard in each.finished_shards}
    if not all(each.finished_shards for each in manifests):
        raise TaxasieveError(
            f"The prediction in {listing(paths)} has not finished. Run `taxasieve predict` again."
        )
    if len(finished) < first.shards:
        raise TaxasieveError(
            f"Only shards {listing(sorted(finished), 20)} of {first.shards} have finished in "
            f"{listing(paths)}. Run the others, or name their folders too."
        )
    parts = {
        name: path / "parts" / name
        for path, manifest in zip(paths, manifests, strict=True)
        for name in manifest.parts
    }
    if lost := [part for part in parts.values() if not part.is_file()]:
        raise TaxasieveError(f"Missing: {listing(lost)}. Run `taxasieve predict` again.")
    for path, manifest in zip(paths, manifests, strict=True):
        if manifest.adding_shards:
            log.warning(f"{path}: {UNFINISHED_ADDITION}")
    adding = [shard for each in manifests for shard in each.adding_shards]
    first = first.model_copy(update={"adding_shards": adding})
    return ResultsFolder(paths[0], first, list(parts.values()))
