"""What counting, training and export take from an expert's review."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import TIME_FORMAT
from taxasieve.core.outputs import file_of
from taxasieve.store.individuals import answered
from taxasieve.store.items import ITEM_SCHEMA
from taxasieve.store.migrations import VALIDATED_WITHOUT_STATUS
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.store.record import IDENTITY_SCHEMA, SAME_PIXELS
from taxasieve.store.results import MANIFEST, ResultsFolder, ResultsManifest, open_results
from taxasieve.store.review.decisions import Decisions, Identity
from taxasieve.store.review.group_labels import Kind
from taxasieve.store.review.image_labels import (
    BY_A_PERSON,
    GIVEN,
    GROUP,
    SOURCE,
    VALIDATED,
    labels_from,
    read_log,
    statements,
)


def open_reviewed(folder: Path) -> ResultsFolder:
    """Open a results folder, or the one inside a training run."""
    folder = folder.resolve()
    inside = folder / "results"
    is_run = not (folder / MANIFEST).exists() and (inside / MANIFEST).exists()
    return open_results(inside if is_run else folder)


def is_run(results: ResultsFolder) -> bool:
    """Whether these are the results inside a training run."""
    folder = results.folder
    return folder.name == "results" and file_of(folder.parent, "config.toml").is_file()


def source_of_own_label(results: ResultsFolder) -> pl.Expr:
    """The `source` of the `label` in an image's record; null unless a person gave that label."""
    labelled = pl.col("label").is_not_null()
    if is_run(results):
        return pl.when(labelled).then(pl.lit(GIVEN, SOURCE))
    validated = (pl.col("status") == "validated").fill_null(VALIDATED_WITHOUT_STATUS)
    return pl.when(labelled, validated).then(pl.lit(VALIDATED, SOURCE))


def labels_of(results: ResultsFolder, *, marks: bool = True, apart: bool = False) -> pl.DataFrame:
    """`labels_from` for a results folder, with a row for each `id` of an individual, in order.

    `time` is a time in UTC. Without `marks`, the labels of groups and the noes are left out. With
    `apart`, each image of an undecided specimen keeps the label that it came with.
    """
    found = read_log(Decisions(results.folder), marks=marks)
    decisions = found.decisions.drop_nulls("action")
    rows = answered(results).with_columns(source=source_of_own_label(results))
    spoken_of = pl.col("id").is_in(pl.concat([decisions["id"], found.marks["id"]]).implode())
    images = (
        rows.filter(spoken_of | pl.col("source").is_not_null() | pl.col("specimen").is_not_null())
        .select("id", "pixel_hash", "label", "source", "sample", "specimen")
        .collect(engine="streaming")
        .unique("id", keep="first", maintain_order=True)
        .with_row_index("number")
    )
    came, decided = pl.col("source").is_not_null(), pl.col("id").is_in(decisions["id"].implode())
    single = (came.any() & ~decided.any()).over(INDIVIDUAL) if apart else False
    first = pl.col("number").first().over(INDIVIDUAL)
    images = images.with_columns(pl.when(single).then("number").otherwise(first))
    numbers = images["id", "number"]
    said = statements(
        images.drop_nulls("source").with_columns(action=0),
        decisions.join(numbers, "id"),
        found.marks.join(images["id", "number", "pixel_hash"], "id").filter(SAME_PIXELS),
    )
    table = numbers.join(labels_from(said, found.history), "number", maintain_order="left")
    return table.with_columns(
        pl.col("time").str.to_datetime(TIME_FORMAT, time_unit="us", time_zone="UTC")
    )


def reported_labels(results: ResultsFolder, **options: bool) -> pl.DataFrame:
    """`labels_of`, with a warning about any decisions that are not among them."""
    labels = labels_of(results, **options)
    report_set_aside(results)
    if not results.partial:
        decided = Decisions(results.folder).states().filter("decided")
        if len(lost := decided.join(labels, "id", "anti", maintain_order="left")["id"]):
            log.warning(
                f"{len(lost):,} decisions are about images that are no longer in {results.folder} "
                f"({listing(lost, 2)}). They are kept, and apply again once `predict` covers those "
                "ids."
            )
    return labels


def rows_with(results: ResultsFolder, labels: pl.DataFrame) -> pl.DataFrame:
    """The result rows of all views of some ids, with the columns of `labels` put over theirs."""
    replaced = [name for name in labels.columns if name != "id"]
    rows = results.scan().drop("probabilities", *replaced, strict=False)
    rows = rows.filter(pl.col("id").is_in(labels["id"].implode()))
    return rows.collect(engine="streaming").join(labels, "id", maintain_order="left_right")


def items_with(results: ResultsFolder, labels: pl.DataFrame) -> pl.DataFrame:
    """The readable items of some ids under their `label`: `ITEM_SCHEMA`, `pixel_hash` and
    `rejected_detection`.

    A detection is rejected where a detector named a target and the label is no target.
    """
    targets = results.manifest.classes[:-1] if results.manifest.kind == "detector" else []
    rows = rows_with(results, labels["id", "label"]).filter(pl.col("error").is_null())
    return rows.select(
        *ITEM_SCHEMA,
        "pixel_hash",
        rejected_detection=pl.col("prediction").is_in(targets) & ~pl.col("label").is_in(targets),
    )


def marked_items(
    results: ResultsFolder, kind: Kind, labels: pl.DataFrame | None = None
) -> pl.DataFrame:
    """The items whose label is a group's, or those of which only noes are known, a row for each.

    `labels` is from `labels_of`. The columns are `ITEM_SCHEMA` and `pixel_hash`.
    """
    labels = labels_of(results) if labels is None else labels
    if kind == "assumed":
        found = labels.filter(source=GROUP)
    else:
        found = labels.filter(~BY_A_PERSON).drop_nulls("refused")
        found = found.select("id", label="refused").explode("label")
    return items_with(results, found).drop("rejected_detection")


def checked_pixels(results: ResultsFolder) -> pl.Series:
    """The hashes of the images that were drawn for an audit, and have been decided on."""
    store = Decisions(results.folder)
    ids = pl.Series(list({*store.drawn_ids()} & {*store.decided_ids()}), dtype=pl.String)
    rows = answered(results).filter(pl.col("id").is_in(ids.implode()))
    return rows.select("pixel_hash").collect(engine="streaming").to_series()


def archived_ids(results: ResultsFolder) -> pl.Series:
    """Those whose files have left the inputs, so that their images cannot be shown."""
    names = set(results.manifest.archived)
    parts = results.some([part for part in results.parts if part.name in names])
    return parts.scan().select("id").collect(engine="streaming")["id"]


def is_results(path: Path) -> bool:
    try:
        ResultsManifest.load(path)
    except TaxasieveError:
        return False
    return True


def identities(results: ResultsFolder, ids: Iterable[str]) -> dict[str, Identity]:
    """What the results hold of the images that these ids name."""
    if (wanted := pl.Series(list(ids), dtype=pl.String)).is_empty():
        return {}
    rows = answered(results).filter(pl.col("id").is_in(wanted.implode()))
    found = rows.select("id", *IDENTITY_SCHEMA).collect(engine="streaming")
    return {name: Identity(*rest) for name, *rest in found.iter_rows()}


def match_decisions(results: ResultsFolder) -> None:
    """Apply only the decisions that were made on the images that their ids name in `results`.

    Call it on the earlier results before they are replaced, so that decisions without a hash get
    theirs, and then on the new ones.
    """
    store = Decisions(results.folder)
    if found := identities(results, store.decided_ids()):
        store.match(found)


def report_set_aside(results: ResultsFolder) -> None:
    if changed := Decisions(results.folder).set_aside():
        log.warning(
            f"{len(changed):,} decision(s) were made on other images than those that now have "
            f"their ids ({listing(changed, 3)}). They are kept but not applied, and apply again if "
            "those images come back. Review the new images afresh."
        )


def random_order(ids: Iterable[str]) -> np.ndarray:
    """Positions in `ids`. The order depends on the ids alone, so that it outlives a rerun."""
    digests = b"".join(blake2b(name.encode(), digest_size=8).digest() for name in ids)
    return np.argsort(np.frombuffer(digests, "<u8"), kind="stable")


def unbroken_run(order: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """The beginning of `order`, up to the first gap in the answers. Only that is a fair sample."""
    return order[: np.argmin(np.r_[answered[order], False])]
