"""Gathers the training images of PlanktonSet and LifeWatch into one file of foregrounds.

    python pretraining/corpus.py PLANKTONSET LIFEWATCH LIFEWATCH_SPLIT WORK

An image whose pixels equal those of a validation or test image is left out.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.imaging.framing import Foreground, extract_foreground
from taxasieve.imaging.preprocessing import SIZE_FEATURES, measure, prepare
from taxasieve.store.images import decode, pixel_hash

TABLE, PIXELS = "corpus.parquet", "corpus.pixels"
# Of each class, this many validation images are kept to follow the training by.
_WATCHED = 40


class Corpus:
    """`table` has one row an image: `source`, `label`, `split`, `hash`, `sizes` and its pose."""

    def __init__(self, work: Path) -> None:
        self.table = table = pl.read_parquet(work / TABLE)
        self.sizes = table["sizes"].to_numpy()
        self._pixels = np.asarray(np.memmap(work / PIXELS, np.uint8, "r"))
        self._poses = table.select("start", "height", "width", "angle", "elongation").rows()
        points = table["outline"].explode().to_numpy().reshape(-1, 2)
        self._outlines = np.split(points, np.cumsum(table["outline"].list.len() // 2)[:-1])

    def foreground(self, row: int) -> Foreground:
        start, height, width, angle, elongation = self._poses[row]
        pixels = self._pixels[start : start + height * width].reshape(height, width)
        return Foreground(pixels, self._outlines[row], angle, elongation)


def _listed(planktonset: Path, lifewatch: Path, split: Path) -> pl.DataFrame:
    first = pl.read_csv(planktonset / "labels.csv")
    names = sorted(path.relative_to(lifewatch).as_posix() for path in lifewatch.glob("*/*.jpg"))
    second = pl.DataFrame({"image": names}).join(
        pl.read_csv(split), on="image", how="left", maintain_order="left"
    )
    second = second.select(
        "image",
        label=pl.col("image").str.split("/").list.first(),
        split=pl.col("split").fill_null("train"),
    )
    return pl.concat(
        table.with_columns(image=f"{folder}/" + pl.col("image"), source=pl.lit(source))
        for table, folder, source in [
            (first, planktonset, "planktonset"),
            (second, lifewatch, "lifewatch"),
        ]
    )


def _extracted(paths: list[str]) -> tuple[dict[str, object], bytes]:
    images = [decode(Path(path).read_bytes(), grey=True) for path in paths]
    particles = [prepare(pixels, colour=False) for pixels in images]
    foregrounds = list(map(extract_foreground, particles))
    columns = {
        "hash": np.array([pixel_hash(pixels) for pixels in images], np.uint64),
        "sizes": measure(particles)[:, :SIZE_FEATURES].copy(),
        "height": [each.pixels.shape[0] for each in foregrounds],
        "width": [each.pixels.shape[1] for each in foregrounds],
        "angle": [each.angle for each in foregrounds],
        "elongation": [each.elongation for each in foregrounds],
        "outline": [cv2.convexHull(each.outline).ravel() for each in foregrounds],
    }
    return columns, b"".join(each.pixels.tobytes() for each in foregrounds)


def gather(planktonset: Path, lifewatch: Path, split: Path, work: Path) -> None:
    listed, parts = _listed(planktonset, lifewatch, split), []
    work.mkdir(parents=True, exist_ok=True)
    batches = [each["image"].to_list() for each in listed.iter_slices(1024)]
    with ProcessPoolExecutor() as pool, (work / PIXELS).open("wb") as file:
        for columns, pixels in pool.map(_extracted, batches):
            parts.append(pl.DataFrame(columns))
            file.write(pixels)
    area = pl.col("height") * pl.col("width")
    table = listed.drop("image").hstack(pl.concat(parts)).with_columns(start=area.cum_sum() - area)
    learnt = (pl.col("split") == "train").all().over("hash")
    place = pl.int_range(pl.len()).over("source", "label", "split")
    watched = (pl.col("split") == "val") & ((place < _WATCHED) | (pl.col("source") != "lifewatch"))
    table.filter(learnt | watched).write_parquet(work / TABLE)


if __name__ == "__main__":
    gather(*map(Path, sys.argv[1:]))
