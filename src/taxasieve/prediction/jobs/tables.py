"""The tables that users open, written from a results folder's parts, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from taxasieve.core import files
from taxasieve.prediction.model_folder import ModelManifest
from taxasieve.store.individuals import individuals
from taxasieve.store.items import LISTED_SCHEMA, PLACE_SCHEMA, SIZE_SCHEMA
from taxasieve.store.migrations import USUAL_PRECISION
from taxasieve.store.record import part_schema
from taxasieve.store.results import ResultsFolder, ResultsManifest, probabilities_of
from taxasieve.store.sizes import SIZES

PREDICTIONS, PARQUET = "predictions.csv", "predictions.parquet"
SAMPLES, SPECIMENS = "samples.csv", "specimens.csv"
COLUMNS = ["id", "sample", "prediction", "confidence", "needs_review", "rejected", "error"]
_FIRST_VIEW = pl.col("view") == 0


def with_scores(rows: files.Frame, classes: Sequence[str]) -> files.Frame:
    """Spread `probabilities` over one `score_<label>` column a class."""
    fields = [f"score_{name}" for name in classes]
    return rows.with_columns(pl.col("probabilities").arr.to_struct(fields)).unnest("probabilities")


def answer_columns(
    manifest: ResultsManifest | ModelManifest, extra: Sequence[str]
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """From records to what users see. With a taxonomy, also the deepest probable enough taxon."""
    columns = [*COLUMNS, "novelty", *extra]
    if manifest.taxonomy is None or manifest.kind != "classifier":
        return lambda rows: rows.select(columns)
    from taxasieve.prediction.ranks import ConfidentRank  # SciPy is loaded only for this.

    deepest = ConfidentRank(manifest.taxonomy, manifest.classes)

    def with_ranks(rows: pl.DataFrame) -> pl.DataFrame:
        scores = probabilities_of(rows).reshape(-1, len(manifest.classes))
        taxon, rank, confidence = deepest(scores, manifest.precision or USUAL_PRECISION)
        return rows.select(columns).with_columns(
            taxon=pl.Series(taxon.tolist(), dtype=pl.String),
            rank=pl.Series(rank.tolist(), dtype=pl.String),
            taxon_confidence=pl.Series(confidence, dtype=pl.Float32, nan_to_null=True),
        )

    return with_ranks


def filled_columns(results: ResultsFolder) -> list[str]:
    """Those of the optional columns of `predictions` that have a value."""
    optional = results.scan().select("specimen", "label", **SIZES)
    counts = optional.select(pl.all().count()).collect(engine="streaming")
    return [column.name for column in counts if column.item()]


def _rounded(size: str) -> pl.Expr:
    return SIZES[size] if size == "size_source" else SIZES[size].round_sig_figs(7)


def predictions(
    results: ResultsFolder, extra: Sequence[str], scores: bool = False
) -> Iterator[pl.DataFrame]:
    """One row an id, some parts at a time."""
    manifest = results.manifest
    shown, needed = answer_columns(manifest, extra), scores or manifest.taxonomy
    sizes = {name: _rounded(name) for name in extra if name in SIZES}
    stored = [name for name in extra if name not in SIZES] + list(SIZE_SCHEMA if sizes else ())
    columns = [*COLUMNS, "novelty", *stored, "view", *["probabilities"] * bool(needed)]
    for part in results.batches(columns):
        table = shown(rows := part.filter(_FIRST_VIEW).with_columns(**sizes))
        if scores:
            table = with_scores(table.with_columns(rows["probabilities"]), manifest.classes)
        yield table


def write_parquet(results: ResultsFolder, path: Path) -> None:
    """One row an id, with every class's probability."""
    classes = results.manifest.classes
    hidden = ("view", "reader", "path", "member", "split", "site", "pixel_hash", "sketch")
    left_out = {*COLUMNS, *hidden, "white", *LISTED_SCHEMA, *PLACE_SCHEMA, *SIZE_SCHEMA}
    more = [name for name in part_schema(len(classes)) if name not in left_out]
    rows = results.scan().filter(_FIRST_VIEW).select(*COLUMNS, *more, *PLACE_SCHEMA, **SIZES)
    rows = with_scores(rows, classes)
    with files.atomic(path) as temporary, temporary.open("wb") as file:
        rows.sink_parquet(file, row_group_size=50_000)


def specimens(results: ResultsFolder) -> pl.DataFrame:
    """One row a specimen, with the answer that `count` uses, and how many images agree with it."""
    key = ["sample", "specimen"]
    named = results.scan().select(key).drop_nulls("specimen").unique(maintain_order=True).collect()
    tables = [table.drop_nulls("specimen") for table in individuals(results)]
    if not (tables := [table for table in tables if table.height]):
        return named.with_columns(images=0)
    pooled = pl.concat(tables).with_columns(error=None, images=pl.col("ids").list.len())
    shown = answer_columns(results.manifest, ["specimen", "votes", "images"])(pooled)
    answers = shown.drop("id", "error", "rejected", "novelty")
    # A specimen without a readable image keeps its row.
    table = named.with_columns(pl.col("sample").fill_null(""))
    table = table.join(answers, key, "left", maintain_order="left")
    return table.with_columns(pl.col("images").fill_null(0))
