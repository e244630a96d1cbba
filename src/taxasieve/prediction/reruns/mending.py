"""Gives a fresh part the earlier answers for images whose files have gone while they are listed."""

import os
from pathlib import Path

import polars as pl

from taxasieve.prediction.reruns.fates import ID
from taxasieve.store.items import PLACE_SCHEMA
from taxasieve.store.record import notes_of, read_part, save_part
from taxasieve.store.results import ResultsFolder

# What a table or an instrument says about an image, which is still to be had without its file.
_LISTED = ["label", "specimen", "sample", "time", "site", "split", "fraction", *PLACE_SCHEMA]
_LISTED += ["status", "listed_sample"]


def mend_bin(earlier: Path, fresh: Path, classes: int) -> bool:
    """Let a bin that has lost some of its files keep its results. Return whether it has."""
    if not notes_of(fresh)["unfinished"]:
        return False
    rows, notes = read_part(earlier, classes), notes_of(earlier)
    read = read_part(fresh, classes, ["error"])["error"].null_count()
    if notes["unfinished"] and rows["error"].null_count() <= read:
        return False
    save_part(fresh, rows, notes | {"retry": False})
    return True


def mend_rows(results: ResultsFolder, unread: pl.DataFrame) -> int:
    """`unread` are those of `Fates.found` that had an answer and now have none.

    Return how many of them get it back, which they do if their file is missing.
    """
    classes, mended = len(results.manifest.classes), 0
    for (name,), own in unread.group_by("part_now"):
        path = results.folder / "parts" / str(name)
        rows, notes = read_part(path, classes), notes_of(path)
        failed = rows.filter(ID.is_in(own["id"].implode()), pl.col("view") == 0)
        absent = [each for each in failed["path"].unique() if not os.path.exists(each)]
        lost = failed.filter(pl.col("path").is_in(absent)).select("id", *_LISTED, scale="pixel_um")
        if lost.is_empty():
            continue
        sources = results.named(own["part"].unique().cast(pl.String))
        stored = (read_part(part, classes).drop(_LISTED).join(lost, "id") for part in sources.parts)
        earlier = pl.concat(stored, how="diagonal_relaxed")
        earlier = earlier.with_columns(pixel_um=pl.coalesce("scale", "pixel_um")).drop("scale")
        places = rows.select("id").unique(maintain_order=True)
        both = pl.concat([rows.join(lost, "id", "anti"), earlier], how="diagonal_relaxed")
        version = min(each["record_version"] for each in (notes, *sources.notes))
        save_part(
            path,
            places.join(both, "id", maintain_order="left_right").select(both.columns),
            notes | {"record_version": version, "retry": False},
        )
        mended += lost.height
    return mended
