"""The embeddings of a results folder: one file for each of its parts, under `embeddings`.

They can always be computed again from the images, so they are a cache, not a stored format.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import digest, write_bytes
from taxasieve.core.threads import threaded
from taxasieve.embeddings.space import DIMENSIONS, SAMPLE, Space, batches, stored
from taxasieve.store.individuals import individuals
from taxasieve.store.pooling import mean_scores
from taxasieve.store.results import ResultsFolder

FOLDER = "embeddings"
_SPACE = "space-1.npz"
_LOADED = ["id", "reader", "path", "member", "error", "white", "pixel_hash"]
DAMAGE = (OSError, ValueError, KeyError, EOFError, BadZipFile)


class Embeddings(NamedTuple):
    """`vectors` is (individuals, `DIMENSIONS`) int8, with zeros where an image is missing.

    `members` has the `id` and `pixel_hash` of each of their images, and its individual's `number`.
    """

    space: Space
    vectors: np.ndarray
    members: pl.DataFrame
    # Changes whenever the rows do.
    stamp: str


def space_of(folder: Path, sample: Callable[[], pl.DataFrame], threads: int) -> Space:
    """The folder's embedding space. If it has none yet, one is fitted on the `sample` items."""
    path = folder / FOLDER / _SPACE
    with suppress(*DAMAGE):
        return Space.load(path)
    (space := Space.fit(sample(), threads)).save(path)
    return space


def forget(folder: Path) -> None:
    (folder / FOLDER / _SPACE).unlink(missing_ok=True)


def path_of(folder: Path, space: Space, rows: pl.DataFrame) -> Path:
    """The file of one part's vectors. Its name changes with the space and with the images."""
    return folder / FOLDER / f"{digest(space.name, rows['id', 'pixel_hash'].write_csv())}.npy"


def save_vectors(path: Path, vectors: np.ndarray) -> None:
    np.save(buffer := io.BytesIO(), vectors)
    write_bytes(path, buffer.getvalue())


def is_embedded(results: ResultsFolder) -> bool:
    with suppress(*DAMAGE):
        return bool(Space.load(results.folder / FOLDER / _SPACE))
    return False


def _sample(results: ResultsFolder) -> pl.DataFrame:
    readable = results.scan().select(_LOADED).filter(pl.col("error").is_null())
    total = readable.select(pl.len()).collect().item()
    if not total:
        raise TaxasieveError(f"{results.folder} holds no readable images.")
    return readable.gather_every(total // SAMPLE + 1).collect(engine="streaming")


def _of_part(path: Path, space: Space, rows: pl.DataFrame, threads: int) -> tuple[np.ndarray, int]:
    """A part's vectors, and how many of its images could not be read this time."""
    with suppress(*DAMAGE):
        if (found := np.load(path)).shape == (rows.height, DIMENSIONS):
            return found, 0
    extracted = threaded(space.networks.extract, batches(rows), threads)
    found = np.concatenate([np.zeros((0, DIMENSIONS), np.int8), *map(space.vectors, extracted)])
    lost = int((~found.any(1)).sum()) - rows["error"].count()
    if not lost:  # Otherwise they are tried again, as a disk may come back.
        save_vectors(path, found)
    return found, lost


def embeddings_of(results: ResultsFolder, threads: int) -> Embeddings:
    """Load the vectors, first making those that are missing. That reads the images."""
    folder = results.folder
    space = space_of(folder, partial(_sample, results), threads)
    total = results.scan().select(pl.len()).collect().item()
    vectors, names, paths = np.empty((total, DIMENSIONS), np.int8), [], []
    done = gone = 0
    with progress.task("Looking at the images", total) as advance:
        for rows in results.tables([*_LOADED, "view"]):
            paths.append(path := path_of(folder, space, rows))
            vectors[done : done + rows.height], lost = _of_part(path, space, rows, threads)
            names.append(rows.select("id", "pixel_hash", "view", read=pl.col("error").is_null()))
            done, gone = done + rows.height, gone + lost
            advance(rows.height)
    if gone:
        log.warning(f"{gone:,} images are no longer where they were, and cannot be found by looks.")
    for stale in set((folder / FOLDER).glob("*.npy")) - set(paths):
        stale.unlink(missing_ok=True)
    ids = pl.concat(table.select(id="ids") for table in individuals(results))
    images = pl.concat(names).with_row_index("row").filter("read")
    ids = ids.with_row_index("number").explode("id")
    images = ids.join(images, "id", maintain_order="left_right")
    members = images.filter(view=0).select("id", "pixel_hash", "number")
    stamp = digest(*(path.name for path in paths), gone)
    return Embeddings(space, _pooled(vectors, images), members, stamp)


def _pooled(vectors: np.ndarray, images: pl.DataFrame) -> np.ndarray:
    """One row an individual: the mean of its images'."""
    alone = pl.col("number").is_unique()
    found = vectors[images.unique("number", keep="first", maintain_order=True)["row"].to_numpy()]
    if (several := images.filter(~alone)).height:
        numbers, codes = np.unique(several["number"].to_numpy(), return_inverse=True)
        found[numbers] = stored(mean_scores(codes, vectors[several["row"].to_numpy()]))
    return found
