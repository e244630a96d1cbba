"""The folder that `extract` writes, and that every other command reads as an input.

A part is a zip file, written atomically, with the particles of one photograph, scan or video, or of
some frames of a flow. It holds two tables, and a PNG file for each row of the first. A person's
corrections to a frame are laid over its part: see `edits.py`.
"""

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import atomic, write_text
from taxasieve.core.manifests import MANIFEST, read_manifest
from taxasieve.store.items import SAMPLE_SCHEMA, SIZE_SCHEMA, conform

FORMAT, FORMAT_VERSION = "taxasieve-particles", 1
READER, SUFFIX = "particles", ".crops"
PREVIEW, PREVIEW_TITLE = "preview.jpg", "preview.txt"
_BOX = dict.fromkeys(("x", "y", "width", "height"), pl.Int32())
_TIME = pl.Datetime("us", "UTC")
# The rows of one id are the views of an animal in a video. `frame` is the path of a file, `name` is
# its path inside the inputs, and `frame_number` counts a video's frames from 0. The mask is that of
# the box, a bit to a pixel.
PARTICLE_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "view": pl.Int32(),
        "name": pl.String(),
        "frame": pl.String(),
        "frame_number": pl.Int32(),
        **_BOX,
        "mask": pl.Binary(),
        "specimen": pl.String(),
        "time": _TIME,
        **SIZE_SCHEMA,
        **dict.fromkeys(("at_edge", "clump", "counted"), pl.Boolean()),
    }
)
# A row a file. `searched` is how many frames it gave, and `error` says what could not be read.
# `region` is the box that was searched, and `white` the value of white in a flow of many bits.
FRAME_SCHEMA = pl.Schema(
    {
        "name": pl.String(),
        "frame": pl.String(),
        "checksum": pl.String(),
        "kind": pl.String(),
        "time": _TIME,
        **dict.fromkeys(("width", "height", "searched"), pl.Int32()),
        **dict.fromkeys(("min_size_px", "pixel_um", "white"), pl.Float64()),
        "region": pl.List(pl.Int32()),
        "error": pl.String(),
    }
)
_SCHEMAS = {"particles": PARTICLE_SCHEMA, "frames": FRAME_SCHEMA}


class Stated(BaseModel):
    """What an instrument says of a folder of frames. The volume is of all that were `taken`."""

    folder: str
    # Columns of `SAMPLE_SCHEMA`, with the time in microseconds.
    facts: dict[str, Any] = {}
    taken: int | None = None
    # Clauses on what needs care.
    notes: list[str] = []


class Part(BaseModel):
    name: str
    sample: str
    stated: Stated | None = None
    # The names of those of its frames that another part has taken over.
    superseded: list[str] = []
    # From the name of each corrected frame to the file of its corrections.
    edits: dict[str, str] = {}
    # How many of its particles are counted.
    particles: int = 0
    # Whether one of its files could not be opened, which may pass.
    retry: bool = False


class ParticlesManifest(BaseModel):
    format: Literal["taxasieve-particles"] = "taxasieve-particles"
    format_version: int = FORMAT_VERSION
    # The options of `extract` that decide what is found, and how it is named.
    settings: dict[str, str | float | None]
    # Whether the parts stand for all the frames that `extract` was last given.
    finished: bool = False
    parts: list[Part] = []
    # The kind that each folder of frames was taken for, once it had enough of them to settle that.
    kinds: dict[str, str] = {}
    # Rows of `SAMPLE_SCHEMA` by name, with the time in microseconds.
    samples: list[dict[str, Any]] = []

    def save(self, folder: Path) -> None:
        write_text(folder / MANIFEST, self.model_dump_json())

    @classmethod
    def load(cls, folder: Path) -> "ParticlesManifest":
        return read_manifest(cls, folder / MANIFEST, "particles folder", FORMAT_VERSION)

    def sample_table(self) -> pl.DataFrame:
        return pl.DataFrame(self.samples, {**SAMPLE_SCHEMA, "time": pl.Int64}).cast(SAMPLE_SCHEMA)


def is_particles(folder: Path) -> bool:
    try:
        with (folder / MANIFEST).open("rb") as file:
            return FORMAT.encode() in file.read(64)
    except OSError:
        return False


def part_path(folder: Path, name: str) -> Path:
    return folder / "parts" / Path(name).name


def was_replaced(part: str) -> bool:
    """Whether this was a part of a folder that is still there without it."""
    return part.endswith(SUFFIX) and is_particles(Path(part).parents[1])


@contextmanager
def writing_part(path: Path) -> Iterator[zipfile.ZipFile]:
    """The caller adds the images as they come, and then calls `write_tables`."""
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        yield archive


def write_tables(
    archive: zipfile.ZipFile, particles: list[dict[str, Any]], frames: list[dict[str, Any]]
) -> None:
    for (name, schema), rows in zip(_SCHEMAS.items(), (particles, frames), strict=True):
        pl.DataFrame(rows, schema).write_parquet(buffer := io.BytesIO(), compression_level=1)
        archive.writestr(f"{name}.parquet", buffer.getvalue())


@contextmanager
def opened(part: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(part) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, FileNotFoundError, pl.exceptions.PolarsError) as error:
        raise TaxasieveError(
            f"{part} is damaged or missing. Delete it if it is there, and run `taxasieve extract` "
            "again to remake it from the frames."
        ) from error


def read_table(part: Path, name: Literal["particles", "frames"]) -> pl.DataFrame:
    with opened(part) as archive:
        return conform(pl.read_parquet(archive.read(f"{name}.parquet")), _SCHEMAS[name])


def read_preview(part: Path) -> tuple[str, bytes] | None:
    """One of its frames with the outlines drawn, and which one, if it has such a picture."""
    with opened(part) as archive:
        if PREVIEW not in archive.namelist():
            return None
        return archive.read(PREVIEW_TITLE).decode(), archive.read(PREVIEW)


def frames_of(folder: Path, part: Part) -> pl.DataFrame:
    frames = read_table(part_path(folder, part.name), "frames")
    return frames.filter(~pl.col("name").is_in(part.superseded))


def located(part: Path) -> pl.DataFrame:
    """Its particles, with the `path` and the `member` of each one's image."""
    member = pl.format("{}.png", pl.int_range(pl.len()))
    return read_table(part, "particles").with_columns(path=pl.lit(str(part)), member=member)


def margin_of(width: int, height: int) -> int:
    """How many pixels an organism's image shows around its box."""
    return 8 + max(width, height) // 10


def packed(mask: np.ndarray) -> bytes:
    return np.packbits(mask).tobytes()


def unpacked(particle: Mapping[str, Any]) -> np.ndarray:
    """The mask of a row, as 0 and 1."""
    shape = particle["height"], particle["width"]
    bits = np.unpackbits(np.frombuffer(particle["mask"], np.uint8), count=shape[0] * shape[1])
    return bits.reshape(shape)
