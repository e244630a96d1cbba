"""The record of one image, and the Parquet parts that hold the records.

A record only ever gains columns. A part may lack some, which then read as null, or have further
ones, such as `embedding`. So the parts of different releases and options are read together.
"""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import digest, write_bytes
from taxasieve.store.items import ITEM_SCHEMA, SAMPLE_SCHEMA, Dataset
from taxasieve.store.migrations import migrate_notes

RECORD_VERSION = 4
SKETCH_WIDTH = 32
# The note for a folder without images, which is a sample only if the user's table lists it.
EMPTY_FOLDER = "its folder holds no images"
# The note on a sample whose frames were all searched, and which is therefore a zero.
EMPTY_FRAMES = "its frames hold no organisms"
# Whether a sample without images is a zero, by its `note`. Otherwise it shows nothing.
IS_ZERO = pl.col("note").str.contains_any([EMPTY_FOLDER, EMPTY_FRAMES]).fill_null(False)
# What tells whether an id still names the same image. The size serves where there is no hash.
IDENTITY_SCHEMA = pl.Schema({"pixel_hash": pl.UInt64(), "width": pl.Int32(), "height": pl.Int32()})
# Of two tables that are joined by id. A hash that is not known agrees with any.
SAME_PIXELS = (pl.col("pixel_hash") == pl.col("pixel_hash_right")).fill_null(True)
_PART_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}\.parquet")


def part_schema(classes: int) -> pl.Schema:
    """An item's columns, its identity and its answer. Those two are null where `error` is set.

    The views of one id share one answer, so count the rows whose `view` is 0.
    """
    return pl.Schema(
        {
            **ITEM_SCHEMA,
            **IDENTITY_SCHEMA,
            "prediction": pl.String(),
            "confidence": pl.Float32(),
            "needs_review": pl.Boolean(),
            "rejected": pl.Boolean(),
            # The share of validation images that looked more familiar than this one.
            "novelty": pl.Float32(),
            # The chance that it is of no class that the model knows, judged with its sample.
            "unfamiliar": pl.Float32(),
            # What it looks like, as a direction. Only those of one model can be compared.
            "sketch": pl.Array(pl.Int8, SKETCH_WIDTH),
            "probabilities": pl.Array(pl.Float32, classes),
        }
    )


def write_part(
    path: Path,
    rows: pl.DataFrame,
    source: Dataset,
    unlike: Mapping[str, int] | None = None,
    retry: bool = False,
) -> None:
    """Save one unit's rows. Its samples and problems go into the same file, as its notes.

    `unlike` counts the images that differ from the training images in each way.
    `retry` asks the next `predict` to do the unit again, even if its files have not changed.
    """
    notes = {
        "record_version": RECORD_VERSION,
        "samples": source.samples.with_columns(pl.col("time").cast(pl.Int64)).rows(),
        "problems": source.problems,
        "unlike": unlike or {},
        "retry": retry,
        "empty_folder": source.empty_folder,
        "unfinished": source.unfinished,
    }
    save_part(path, rows, notes)


def save_part(path: Path, rows: pl.DataFrame, notes: Mapping[str, Any]) -> None:
    """Save rows with notes in the form that `notes_of` gives."""
    buffer = io.BytesIO()
    rows.write_parquet(buffer, metadata={"taxasieve": json.dumps(notes)}, compression_level=1)
    write_bytes(path, buffer.getvalue())


def part_names(folder: Path) -> set[str]:
    """The parts that `predict` wrote there. A part is named by two checksums; other files stay."""
    return set(filter(_PART_NAME.fullmatch, os.listdir(folder))) if folder.is_dir() else set()


@contextmanager
def _reading(part: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise TaxasieveError(
            f"{part} is damaged. Delete it, and run `taxasieve predict` again to remake it "
            "from the images. If those are in an archive, restore the file from a copy instead."
        ) from error


def read_part(path: Path, classes: int, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """These columns or, by default, those of `part_schema` and any further ones."""
    with _reading(path):
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        known = {**part_schema(classes), **(stored := rows.collect_schema())}
        chosen = [
            pl.col(name) if name in stored else pl.lit(None, known.get(name)).alias(name)
            for name in columns or known
        ]
        return rows.with_columns(chosen).select(columns or list(known)).collect()


def notes_of(path: Path) -> dict[str, Any]:
    """What `write_part` saved beside the rows."""
    with _reading(path), path.open("rb") as file:
        return migrate_notes(json.loads(pl.read_parquet_metadata(file)["taxasieve"]))


def is_bin(part: str, notes: Mapping[str, Any]) -> bool:
    """An IFCB bin is one sample, and its part is named after it."""
    return len(notes["samples"]) == 1 and group_of(part) == digest(notes["samples"][0][0])


def group_of(part: str) -> str:
    """What the names of the parts of one bin, folder or table begin with."""
    return part.partition("-")[0]


def samples_in(notes: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """The samples that the notes of some parts state, in `SAMPLE_SCHEMA`."""
    rows = [row for each in notes for row in each["samples"]]
    return pl.DataFrame(rows, {**SAMPLE_SCHEMA, "time": pl.Int64}, orient="row").cast(SAMPLE_SCHEMA)


def sketches_of(rows: pl.DataFrame) -> np.ndarray:
    """The (rows, `SKETCH_WIDTH`) unit vectors of a table's `sketch`; 0 where there is none."""
    stored = np.nan_to_num(rows["sketch"].cast(pl.Array(pl.Float32, SKETCH_WIDTH)).to_numpy())
    return stored / np.linalg.norm(stored, axis=1, keepdims=True).clip(1)


def embeddings_of(rows: pl.DataFrame) -> np.ndarray:
    """The (rows, features) float32 matrix of a table's `embedding`; NaN where there is none."""
    column = rows["embedding"]
    return column.cast(pl.Array(pl.Float32, column.dtype.size)).to_numpy()  # type: ignore[attr-defined]
