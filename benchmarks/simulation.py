"""Shifted pools of planktonset images, in which the data set's labels answer for the expert."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter

from benchmarks.harness import WORK, unpacked
from taxasieve.core.files import atomic, write_bytes
from taxasieve.formats.sources import read_dataset
from taxasieve.reviewing.session import Session
from taxasieve.store.images import decode, encode_png
from taxasieve.store.items import Dataset, ReadOptions, conform
from taxasieve.store.record import part_schema, write_part
from taxasieve.store.results import EXAMPLES, ResultsManifest
from taxasieve.store.review.reviewed import open_reviewed
from taxasieve.training.data.image_checks import check_images

POOL = 4000
UNSEEN = 0.1
BLURRED = 0.3
SIGMA = 1.0


def planktonset() -> pl.DataFrame:
    """The checked items. Wherever some are blurred, it is those with the lowest `chance`."""
    path = WORK / "planktonset-items.parquet"
    if not path.exists():
        table = unpacked("planktonset") / "labels.csv"
        items = check_images(read_dataset(table, ReadOptions()).items, threads=1)
        with atomic(path) as temporary:
            items.write_parquet(temporary)
    items = pl.read_parquet(path)
    return items.with_columns(chance=np.random.default_rng(0).random(items.height))


def unseen_classes(items: pl.DataFrame, seed: int) -> list[str]:
    """Random classes that together make up just over `UNSEEN` of the items."""
    sizes = items["label"].value_counts().sort("label").sample(fraction=1, shuffle=True, seed=seed)
    before = sizes["count"].cum_sum() - sizes["count"]
    return sizes.filter(before < UNSEEN * items.height)["label"].to_list()


def draw_pool(items: pl.DataFrame, unseen: list[str], seed: int, size: int = POOL) -> pl.DataFrame:
    new, count = pl.col("label").is_in(unseen), round(UNSEEN * size)
    parts = (
        items.filter(new).sample(count, seed=seed),
        items.filter(~new).sample(size - count, seed=seed),
    )
    return partly_blurred(pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed))


def partly_blurred(items: pl.DataFrame) -> pl.DataFrame:
    """The items in the same order, `BLURRED` of them now pointing to blurred copies."""
    ranked = items.with_row_index().sort("chance")
    count = round(BLURRED * items.height)
    return pl.concat([blurred(ranked[:count]), ranked[count:]]).sort("index").drop("index")


def blurred(items: pl.DataFrame) -> pl.DataFrame:
    paths = pl.Series([_blurred_copy(Path(path)) for path in items["path"]])
    copies = items.with_columns(path=paths, pixel_hash=pl.lit(None, pl.UInt64))
    return check_images(copies, threads=1)


def _blurred_copy(path: Path) -> str:
    copy = WORK / "planktonset-blurred" / path.parent.name / f"{path.stem}.png"
    if not copy.exists():
        smooth = gaussian_filter(decode(path.read_bytes(), grey=True).astype(float), SIGMA)
        write_bytes(copy, encode_png(smooth.round().astype(np.uint8)))
    return str(copy)


def write_results(
    folder: Path, tables: Iterable[pl.DataFrame], classes: list[str], thresholds: list[float]
) -> None:
    """Save items and their answers as `predict` does, one part a table."""
    schema, parts = part_schema(len(classes)), []
    for number, rows in enumerate(tables):
        parts.append(f"{number}.parquet")
        write_part(folder / "parts" / parts[-1], conform(rows, schema), Dataset(rows))
    examples = {"label": pl.String, "png": pl.Binary, "width": pl.Int32, "height": pl.Int32}
    pl.DataFrame(schema=examples).write_parquet(folder / EXAMPLES)
    ResultsManifest(
        model_fingerprint="simulated",
        model_path="",
        kind="classifier",
        classes=classes,
        thresholds=thresholds,
        inputs=[],
        finished_shards=[1],
        parts=parts,
    ).save(folder)


def head_of_queue(folder: Path, queue: str, count: int) -> list[str]:
    """The first ids that the review page offers in a queue."""
    session, ids, start = Session(open_reviewed(folder)), [], 0
    while len(ids) < count and start is not None:
        page = session.page(queue, None, None, start)
        ids, start = ids + [item["id"] for item in page["items"]], page["next"]
    session.index.close()
    return ids[:count]
