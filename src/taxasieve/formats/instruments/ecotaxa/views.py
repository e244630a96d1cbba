"""Keeps the photographs among an object's images. EcoTaxa also holds masks, plots and copies."""

import polars as pl

from taxasieve.formats.archives import Archive
from taxasieve.formats.images.companion_names import MARKED
from taxasieve.formats.images.drawings import is_flat, is_mask, look_at, some_of
from taxasieve.formats.walking import first_few
from taxasieve.store.images import Pixels

# Under this rank, a UVP keeps the raw image from which the vignette was made.
_RAW_COPY = 100
_OBJECT = ("table", "sample_id", "id")


def photographs(rows: pl.DataFrame, archive: Archive, problems: list[str]) -> pl.DataFrame:
    """The rows of one archive, without such images. Every object keeps at least one row."""
    if rows["id"].is_unique().all():
        return rows
    member = pl.col("member").str.to_lowercase()
    table = rows.with_columns(
        suffix=member.str.extract(r"\.(\w+)$").str.replace("jpeg", "jpg"),
        place=pl.coalesce("img_rank", pl.int_range(pl.len()).over(_OBJECT)),
    )
    gif, jpeg = pl.col("suffix") == "gif", pl.col("suffix") == "jpg"
    # A CytoSense's photograph is a JPEG file, its mask a GIF file, and its pulses a PNG file.
    cytosense = gif.any().over(_OBJECT) | pl.col("instrument").str.contains("cyto(sense|sub|buoy)")
    known = pl.any_horizontal(
        pl.col("img_rank") == _RAW_COPY,
        member.str.contains(MARKED),
        gif,
        cytosense & ~jpeg & jpeg.any().over(_OBJECT),
    )
    table = _without(table, known)
    table = _without(table, pl.lit(_drawn(table, archive)))
    if len(left := rows.join(table, "member", "anti", nulls_equal=True)["member"]):
        problems.append(
            f"{len(left):,} mask(s), plot(s) or raw copies in {archive.root} are left out: "
            f"{first_few(left)}. Their objects are identified from their photographs."
        )
    return table.drop("suffix", "place")


def _without(table: pl.DataFrame, unwanted: pl.Expr) -> pl.DataFrame:
    """Leave out these rows, unless they are all that an object has."""
    marked, mark = table.with_columns(unwanted=unwanted.fill_null(False)), pl.col("unwanted")
    return marked.filter(~mark | mark.all().over(_OBJECT)).drop("unwanted")


def _drawn(table: pl.DataFrame, archive: Archive) -> pl.Series:
    """Which rows are masks or plots by their pixels. An export renames the files."""
    kind = ["table", "place", "suffix"]
    several = table.drop_nulls("member").filter(pl.col("place").n_unique().over(_OBJECT) > 1)
    drawn = []
    for _, own in several.group_by("table"):
        looks = {}
        for key, files in own.sort("place").group_by(kind, maintain_order=True):
            seen = (look_at(archive.read, name) for name in some_of(files["member"].to_list()))
            if images := [each for each in seen if each is not None]:
                looks[key] = images
        masks = [key for key, images in looks.items() if all(map(is_mask, images))]
        drawn += masks
        if rest := [key for key in looks if key not in masks]:
            first = looks[rest[0]]
            drawn += [key for key in rest[1:] if _are_plots(looks[key], first)]
    return pl.Series(
        [key in drawn for key in table[kind].iter_rows()] if drawn else [False] * len(table)
    )


def _are_plots(images: list[Pixels], photographs: list[Pixels]) -> bool:
    """Whether the images are plots. Where the photographs are flat too, plots have one size."""
    sizes, others = ({each.shape for each in some} for some in (images, photographs))
    one_size = len(images) > 1 and len(sizes) == 1 and sizes.isdisjoint(others)
    return all(map(is_flat, images)) and (one_size or not any(map(is_flat, photographs)))
