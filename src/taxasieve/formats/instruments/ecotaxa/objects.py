"""Tells apart the objects and the categories that share a name in EcoTaxa's tables."""

from collections.abc import Collection

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.store.categories import Category, ancestors_of, labels_for
from taxasieve.store.taxonomy import Taxonomy


def distinct_objects(rows: pl.DataFrame, problems: list[str]) -> pl.DataFrame:
    """Drop repeated rows, give each object an id of its own, and number its images by rank.

    `bytes` is the size of a row's image file, where that is needed to tell acquisitions apart.
    """
    if rows["id"].is_unique().all():
        return rows.with_columns(acquisition="acq_id", view=0)
    rows = _own_ids(_with_acquisitions(rows), problems)
    # Exports rename image files, so between archives only the object's id tells a repeat.
    annotation = pl.col("label", "hierarchy", "parent", "category_id")
    kept = (
        rows.with_columns(
            annotation.drop_nulls().first().over("id"),
            pl.col("status")
            .sort_by(pl.col("status") == "predicted", nulls_last=True)
            .first()
            .over("id"),
        )
        .filter(pl.col("archive") == pl.col("archive").min().over("id"))
        .unique(["id", "member"], keep="first", maintain_order=True)
    )
    if repeats := rows.height - kept.height:
        problems.append(
            f"{repeats:,} rows repeat an object that is already listed; it counts once."
        )
    ordered = kept.with_row_index("row").sort(pl.col("row").min().over("id"), "img_rank", "row")
    return ordered.drop("row").with_columns(
        pl.col("sample", "specimen").first().over("id"), view=pl.int_range(pl.len()).over("id")
    )


def _with_acquisitions(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `acquisition`: the `acq_id`, or the table if it reuses ids for other dates or images."""
    known = pl.col("acq_id", "time")
    rows = rows.with_columns(known.fill_null(known.drop_nulls().first().over("sample_id", "id")))
    same = "sample_id", "acq_id", "id", "img_rank"
    marks = pl.col("time").dt.date(), pl.col("bytes")
    differs = pl.any_horizontal(each != each.first().over(same) for each in marks).fill_null(False)
    other = (pl.col("table") != pl.col("table").first().over(same)) & differs
    own = pl.when(other.any().over("table", "sample_id", "acq_id")).then("table")
    return rows.with_columns(acquisition=pl.coalesce(own, "acq_id"))


def _own_ids(rows: pl.DataFrame, problems: list[str]) -> pl.DataFrame:
    """The first object with an id keeps it. The others are named `acquisition/id`."""
    owner = pl.struct("sample_id", "acquisition")
    later = owner.ne_missing(owner.first().over("id"))
    if (clashes := rows.filter(later)["id"].unique(maintain_order=True)).is_empty():
        return rows
    problems.append(
        f"Different samples or acquisitions use the same object_id: {listing(clashes, 3)}. All are "
        "read, and the later ones get their acquisition before the id. EcoTaxa cannot tell them "
        "apart, so for --format ecotaxa give such archives one at a time."
    )
    shared = pl.col("sample_id").n_unique().over("acquisition") > 1
    sample = pl.when(shared | pl.col("acquisition").is_null()).then("sample_id")
    longer = pl.concat_str(sample, "acquisition", "id", separator="/", ignore_nulls=True)
    return rows.with_columns(id=pl.when(later).then(longer).otherwise("id"))


def distinct_labels(
    rows: pl.DataFrame, classes: Collection[Category], problems: list[str]
) -> pl.DataFrame:
    """Give each category one label, however the tables spell it, and namesakes different ones."""
    key = ["label", "parent", "hierarchy", "category_id"]
    kinds = (
        rows.drop_nulls("label").group_by(key, maintain_order=True).agg(pl.col("table").unique())
    )
    listed = []
    for label, parent, hierarchy, number, tables in kinds.rows():
        ancestors = ancestors_of(label, (hierarchy or "").split(">"))
        ancestors = ancestors or ancestors_of(label, (parent or "", label))
        listed.append(Category(label, ancestors, number, frozenset(tables)))
    labels = labels_for(listed, classes)
    pairs = {each.spelling: labels[each] for each in listed if labels[each] != each.spelling}
    if respelt := [f"{old}' as '{new}" for old, new in pairs.items() if not new.startswith(old)]:
        problems.append(f"EcoTaxa spells some categories in two ways. Read: {listing(respelt)}.")
    names = kinds.select(*key, name=pl.Series([labels[each] for each in listed], dtype=pl.String))
    named = rows.join(names, key, "left", nulls_equal=True, maintain_order="left")
    return named.with_columns(label="name").drop("name")


def taxonomy_of(rows: pl.DataFrame) -> Taxonomy | None:
    """The labels' taxonomy. Its ranks are numbered, since EcoTaxa's levels have no names."""
    paths = rows.select("label", "hierarchy").drop_nulls().unique("label", keep="first")
    if paths.is_empty():
        return None
    known = {label: tuple(map(str.strip, path.split(">"))) for label, path in paths.rows()}
    lineages = {label: known.get(label, (label,)) for label in rows["label"].drop_nulls().unique()}
    depth = max(map(len, lineages.values()))
    ranks = tuple(f"level_{number}" for number in range(1, depth + 1))
    return Taxonomy(ranks=ranks, lineages=dict(sorted(lineages.items())))
