"""The results folder that `predict` writes, and that `count` and `review` read."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.files import StrPath, write_bytes, write_text
from taxasieve.data.items import ITEM_SCHEMA, SAMPLE_SCHEMA, Dataset
from taxasieve.data.manifests import MANIFEST as MANIFEST
from taxasieve.data.manifests import read_manifest
from taxasieve.data.taxonomy import Taxonomy

FORMAT_VERSION = 1
# Copied from the model folder. Validation: label, specimen, sample, prediction, needs_review and
# probabilities, one row an image. Examples: label, png, and the original width and height.
VALIDATION = "validation.parquet"
EXAMPLES = "examples.parquet"


def part_schema(classes: int) -> pl.Schema:
    """An item's columns and its answer. The answer is null where `error` is set.

    The views of one id share one answer, so count the rows whose `view` is 0.
    """
    return pl.Schema(
        {
            **ITEM_SCHEMA,
            "width": pl.Int32(),
            "height": pl.Int32(),
            "prediction": pl.String(),
            "confidence": pl.Float32(),
            "needs_review": pl.Boolean(),
            "rejected": pl.Boolean(),
            # The share of validation images that looked more familiar than this one.
            "novelty": pl.Float32(),
            "probabilities": pl.Array(pl.Float32, classes),
        }
    )


class ResultsManifest(BaseModel):
    format: Literal["taxasieve-results"] = "taxasieve-results"
    format_version: int = FORMAT_VERSION
    model_fingerprint: str
    model_path: str
    # A detector's last class is `other`, and it answers by thresholds, not by the top probability.
    kind: Literal["classifier", "detector"]
    classes: list[str]
    # For each class, the confidence below which a prediction is marked for review.
    thresholds: list[float]
    taxonomy: Taxonomy | None = None
    inputs: list[str]
    specimen: str | None = None
    sample: str | None = None
    shards: int = 1
    finished_shards: list[int] = []
    # The files under parts/ that make up the results, in order.
    parts: list[str] = []

    def save(self, folder: Path) -> None:
        write_text(folder / MANIFEST, self.model_dump_json(indent=1))

    @classmethod
    def load(cls, folder: Path) -> "ResultsManifest":
        return read_manifest(cls, folder / MANIFEST, "results folder", FORMAT_VERSION)


def write_part(
    path: Path, rows: pl.DataFrame, source: Dataset, unlike: Mapping[str, int] | None = None
) -> None:
    """Save one unit's rows. Its samples and problems go into the same file, to land together."""
    samples = source.samples.with_columns(pl.col("time").cast(pl.Int64)).rows()
    notes = json.dumps({"samples": samples, "problems": source.problems, "unlike": unlike or {}})
    buffer = io.BytesIO()
    rows.write_parquet(buffer, metadata={"taxasieve": notes}, compression_level=1)
    write_bytes(path, buffer.getvalue())


@contextmanager
def _reading(part: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise TaxasieveError(
            f"{part} is damaged. Delete it, and run `taxasieve predict` again to remake it."
        ) from error


def _notes(path: Path) -> dict[str, Any]:
    with _reading(path), path.open("rb") as file:
        return dict(json.loads(pl.read_parquet_metadata(file)["taxasieve"]))


def read_part_unlike(path: Path) -> dict[str, int]:
    """How many of a part's images differ from the training images in each way."""
    return dict(_notes(path)["unlike"])


def read_part_notes(path: Path) -> tuple[pl.DataFrame, list[str]]:
    """The samples and problems that were saved with a part."""
    notes = _notes(path)
    samples = pl.DataFrame(notes["samples"], {**SAMPLE_SCHEMA, "time": pl.Int64}, orient="row")
    return samples.cast(SAMPLE_SCHEMA), notes["problems"]


def probabilities_of(rows: pl.DataFrame) -> np.ndarray:
    """The (rows, classes) matrix of a table's `probabilities`; NaN where there is no answer."""
    return rows["probabilities"].to_numpy()


@dataclass(frozen=True)
class Results:
    """Finished predictions: one folder, or the folders that the shards of one job wrote."""

    folder: Path
    manifest: ResultsManifest
    parts: list[Path]

    def scan(self) -> pl.LazyFrame:
        """Every row, lazily."""
        if not self.parts:
            return pl.LazyFrame(schema=part_schema(len(self.manifest.classes)))
        return pl.scan_parquet(self.parts, glob=False, hive_partitioning=False)

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Every row, a part at a time. A bin is one part; a large folder is several."""
        for part in self.parts:
            with _reading(part):
                rows = pl.read_parquet(part, columns=list(columns) if columns else None, glob=False)
            yield rows

    @cached_property
    def samples(self) -> pl.DataFrame:
        """One row a sample, with or without images, in `SAMPLE_SCHEMA`."""
        known = [pl.DataFrame(schema=SAMPLE_SCHEMA)]
        known += [read_part_notes(part)[0] for part in self.parts]
        merged = pl.concat(known).group_by("sample", maintain_order=True)
        return merged.agg(
            pl.col("time").min(),
            pl.col("volume_ml", "volume_source", "note").drop_nulls().first(),
        )

    def validation(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / VALIDATION, glob=False)

    def examples(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / EXAMPLES, glob=False)


def open_results(*folders: StrPath) -> Results:
    """Open finished results. A half-finished job is refused, since its counts would be too low."""
    paths = [Path(folder) for folder in folders]
    manifests = [ResultsManifest.load(path) for path in paths]
    first = manifests[0]
    if len({(each.model_fingerprint, each.shards) for each in manifests}) > 1:
        raise TaxasieveError(
            f"{listing(paths)} come from different models or jobs. Use them one at a time."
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
    return Results(paths[0], first, list(parts.values()))
