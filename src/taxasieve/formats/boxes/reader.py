"""Labelled boxes as items. A frame is a sample, so its boxes stay on one side of a split."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError
from taxasieve.formats.boxes.coco import coco_files, read_coco
from taxasieve.formats.boxes.frames import UNLABELLED
from taxasieve.formats.boxes.yolo import label_files, read_yolo
from taxasieve.formats.frames.decoding import read_frame
from taxasieve.formats.naming import name_items, require_matches, samples_of
from taxasieve.formats.reader import Loader, Reader, Source
from taxasieve.formats.tables import cells
from taxasieve.formats.walking import file_stamp
from taxasieve.store.images import Pixels
from taxasieve.store.items import Dataset, ReadOptions, make_items
from taxasieve.store.particles.folder import margin_of

_SPLIT = r"(?i)(?:^|/)(train|val|test)(?:id|idation|ing|\d{4})?/"
_COLUMNS = dict.fromkeys(("id", "sample", "path", "member", "label"), pl.String)


class Boxes(Reader):
    names = ("box",)

    def recognises(self, source: Source) -> bool:
        return bool(coco_files(source) or label_files(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """A data set that has both kinds of file is read from COCO's."""
        top, rows = source.path if source.path.is_dir() else source.path.parent, []
        for frame, boxes in (read_coco if coco_files(source) else read_yolo)(source):
            name = Path(os.path.relpath(frame, top)).as_posix().removeprefix("../")
            for label, *box in boxes:
                x, y, width, height = map(round, box)
                place = f"{x},{y},{width},{height}"
                rows.append((f"{name}/x{x}y{y}w{width}h{height}", name, str(frame), place, label))
        table = pl.DataFrame(rows, _COLUMNS, orient="row").unique(maintain_order=True)
        if len(twice := table.filter(pl.col("id").is_duplicated())["id"].unique()):
            source.note(f"{len(twice):,} box(es) have several labels, and are read without one.")
        table = table.with_columns(
            label=cells.labels(table["label"]).replace([UNLABELLED, ""], None)
        )
        table = table.with_columns(
            pl.when(pl.col("id").is_unique()).then("label"),
            split=pl.col("id").str.extract(_SPLIT).str.to_lowercase(),
            reader=pl.lit("box"),
        ).unique("id", keep="first", maintain_order=True)
        require_matches(items := name_items(make_items(table), options), options)
        return Dataset(items, samples_of(items))

    @contextmanager
    def open(self, path: str) -> Iterator[Loader]:
        yield partial(_cut_out, _frame(path, file_stamp(path)))


@lru_cache(maxsize=2)
def _frame(path: str, stamp: str) -> Pixels:
    return read_frame(path)


def _cut_out(frame: Pixels, member: str, grey: bool) -> Pixels:
    """With the margin that `extract` leaves, since a model of boxes will meet its particles."""
    x, y, width, height = map(int, member.split(","))
    if min(width, height, x + width, y + height, frame.shape[1] - x, len(frame) - y) <= 0:
        raise ImageError("the box is empty, or lies outside its frame")
    margin = margin_of(width, height)
    pixels = frame[
        max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin
    ]
    return (
        np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
        if grey and pixels.ndim == 3
        else pixels.copy()
    )
