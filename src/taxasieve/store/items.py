"""The table of items that every reader yields, and the units in which prediction gets it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import polars as pl

from taxasieve.store.categories import Category
from taxasieve.store.taxonomy import Taxonomy

PLACE_SCHEMA = dict.fromkeys(("latitude", "longitude", "depth_min_m", "depth_max_m"), pl.Float64())
# Sizes are in pixels, and `pixel_um` is a pixel's side. sizes.py turns them into micrometres.
SIZE_SCHEMA = {
    **dict.fromkeys(("pixel_um", "area_px", "major_px", "minor_px", "biovolume_px"), pl.Float64()),
    "size_source": pl.String(),
    # Along the body, where taxasieve outlined it.
    "length_px": pl.Float64(),
}
# What EcoTaxa has for an object: its status, its image's rank, and its sample if ours differs.
LISTED_SCHEMA = {"status": pl.String(), "img_rank": pl.Int32(), "listed_sample": pl.String()}
ITEM_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        # Rows that share an id are pictures of one object; they are numbered from 0.
        "view": pl.Int32(),
        # Where the pixels are: the loader's name, an absolute path, and a place inside that file.
        "reader": pl.String(),
        "path": pl.String(),
        "member": pl.String(),
        "label": pl.String(),
        "specimen": pl.String(),
        "sample": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "site": pl.String(),
        "split": pl.String(),
        # The share of the sample that was imaged, where it differs between a sample's items.
        "fraction": pl.Float64(),
        # Set where the reader already knows that there are no pixels to load.
        "error": pl.String(),
        # The value that is white in the input's images, if they have more than 8 bits.
        "white": pl.Float32(),
        **PLACE_SCHEMA,
        **SIZE_SCHEMA,
        **LISTED_SCHEMA,
    }
)
SAMPLE_SCHEMA = pl.Schema(
    {
        "sample": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "volume_ml": pl.Float64(),
        "volume_source": pl.String(),
        "note": pl.String(),
        **PLACE_SCHEMA,
        "instrument": pl.String(),
        "station": pl.String(),
        # Where the imaged share is unknown, the volume waits in `pending_ml` until one is given.
        "fraction_unknown": pl.Boolean(),
        "pending_ml": pl.Float64(),
    }
)
SPLITS = ("train", "val", "test")
# A detector's answer for whatever is not a target.
OTHER = "other"
# The row of a classifier's counts for whatever is of none of its classes.
UNFAMILIAR = "(unfamiliar)"


def conform(table: pl.DataFrame | Mapping[str, Any], schema: pl.Schema) -> pl.DataFrame:
    """Give a table exactly these columns and types; what it lacks is null."""
    given = pl.DataFrame(table)
    if given.is_empty():
        return pl.DataFrame(schema=schema)
    # For one image, a query to add and cast the columns would take longer than this.
    have, rows = given.to_dict(), given.height
    return pl.DataFrame(
        [
            have[name].cast(kind) if name in have else _null(name, kind).new_from_index(0, rows)
            for name, kind in schema.items()
        ]
    )


@lru_cache(maxsize=256)
def _null(name: str, kind: pl.DataType) -> pl.Series:
    return pl.Series(name, [None], kind)


def make_items(table: pl.DataFrame | Mapping[str, Any]) -> pl.DataFrame:
    """Give a table exactly the columns of `ITEM_SCHEMA`; what it lacks is null."""
    return conform(table, ITEM_SCHEMA).with_columns(
        pl.col("view").fill_null(0), pl.col("reader").fill_null("file")
    )


def make_samples(table: pl.DataFrame | Mapping[str, Any]) -> pl.DataFrame:
    """Give a table exactly the columns of `SAMPLE_SCHEMA`; what it lacks is null."""
    return conform(table, SAMPLE_SCHEMA)


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. `specimen`, `sample` and `time` name a column or hold a regex."""

    specimen: str | None = None
    sample: str | None = None
    # Which of a table's several split columns to use, counted from 1.
    fold: int = 1
    # EcoTaxa: take predicted and dubious categories as labels too.
    unvalidated: bool = False
    # EcoTaxa: a model's classes. A category that is one of them is spelt as the model spells it.
    classes: tuple[Category, ...] = field(default=(), kw_only=True)
    time: str | None = None
    # Class folders: each innermost folder is a class, and those around it are its taxonomy.
    nested: bool = False
    # Whether `specimen` is a model's rule, which need not fit these files.
    specimen_may_miss: bool = False
    # The roles whose patterns are tried on the path inside an input first, and then on the id.
    within_inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """Items, with what their source knows beside them.

    `samples` has a row for every sample with a known time, volume or note, even one without items.
    `problems` are sentences for the user about what could not be read.
    """

    items: pl.DataFrame
    samples: pl.DataFrame = field(default_factory=lambda: make_samples({}))
    problems: tuple[str, ...] = ()
    taxonomy: Taxonomy | None = None
    # Where it stands for a folder without images: that folder.
    empty_folder: str | None = None
    # Whether some of its files are missing or cut short, as they are while being written.
    unfinished: bool = False


@dataclass(frozen=True)
class Unit:
    """A piece of an input that is classified and saved as a whole: a bin, or a chunk of images.

    `group` names the bin, folder or table that it belongs to. `stamp` differs between a group's
    units and changes whenever the unit's content does, so that a rerun redoes just that unit.
    Listing units is cheap; `read` does the work, and can be pickled. All views of an id lie in
    one unit. `path` is a file or folder that was last changed when the unit came.
    """

    group: str
    stamp: str
    read: Callable[[], Dataset]
    size: int | None = None
    path: str | None = None
