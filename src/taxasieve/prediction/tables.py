"""The tables that users open, written from a results folder's parts one part at a time."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from taxasieve.data import files
from taxasieve.data.results import Results, part_schema, probabilities_of

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

PREDICTIONS, PARQUET = "predictions.csv", "predictions.parquet"
SAMPLES, SPECIMENS = "samples.csv", "specimens.csv"
_COLUMNS = ["id", "sample", "prediction", "confidence", "needs_review", "rejected", "error"]
_FIRST_VIEW = pl.col("view") == 0


def with_scores(rows: Frame, classes: Sequence[str]) -> Frame:
    """Spread `probabilities` over one `score_<label>` column a class."""
    fields = [f"score_{name}" for name in classes]
    return rows.with_columns(pl.col("probabilities").arr.to_struct(fields)).unnest("probabilities")


def write_predictions(results: Results, extra: Sequence[str], precision: float) -> None:
    """One row an id. With a taxonomy, also the deepest taxon whose probability is `precision`."""
    manifest = results.manifest
    columns = [*_COLUMNS, "novelty", *extra]
    deepest = None
    if manifest.taxonomy is not None and manifest.kind == "classifier":
        from taxasieve.prediction.ranks import ConfidentRank  # SciPy is loaded only for this.

        deepest = ConfidentRank(manifest.taxonomy, manifest.classes)

    def tables() -> Iterator[pl.DataFrame]:
        for part in results.tables([*columns, "view", *(["probabilities"] if deepest else [])]):
            rows = part.filter(_FIRST_VIEW)
            table = rows.select(columns)
            if deepest is not None:
                scores = probabilities_of(rows).reshape(-1, len(manifest.classes))
                taxon, rank, confidence = deepest(scores, precision)
                table = table.with_columns(
                    taxon=pl.Series(taxon.tolist(), dtype=pl.String),
                    rank=pl.Series(rank.tolist(), dtype=pl.String),
                    taxon_confidence=pl.Series(confidence, dtype=pl.Float32, nan_to_null=True),
                )
            yield table

    files.write_csv(results.folder / PREDICTIONS, tables())


def write_parquet(results: Results) -> None:
    """One row an id, with every class's probability."""
    classes = results.manifest.classes
    hidden = ("view", "reader", "path", "member", "split")
    more = [name for name in part_schema(len(classes)) if name not in (*_COLUMNS, *hidden)]
    rows = with_scores(results.scan().filter(_FIRST_VIEW).select(*_COLUMNS, *more), classes)
    with files.atomic(results.folder / PARQUET) as temporary, temporary.open("wb") as file:
        rows.sink_parquet(file, row_group_size=50_000)


def write_votes(results: Results) -> None:
    """One row a specimen: the majority's answer, with ties going to the higher mean probability."""
    classes = pl.Series(results.manifest.classes)
    codes = {name: code for code, name in enumerate(classes)}
    tallies: dict[tuple[str | None, str], np.ndarray] = {}
    for part in results.tables(["sample", "specimen", "view", "prediction", "probabilities"]):
        rows = part.filter(_FIRST_VIEW).drop_nulls("specimen")
        keys = rows.select("sample", "specimen", "prediction").iter_rows()
        for (sample, specimen, name), scores in zip(keys, probabilities_of(rows), strict=True):
            if (tally := tallies.get((sample, specimen))) is None:
                tally = tallies[sample, specimen] = np.zeros((2, len(classes)), np.float32)
            if name is not None:
                tally[0, codes[name]] += 1
                tally[1] += scores
    votes, sums = np.stack(list(tallies.values()), axis=1)
    images = votes.sum(1)
    means = sums / np.maximum(images, 1)[:, None]
    winner = np.where(votes == votes.max(1, keepdims=True), means, -1).argmax(1)
    each = np.arange(len(winner))
    confidence = means[each, winner]
    table = pl.DataFrame(list(tallies), {"sample": pl.String, "specimen": pl.String}, orient="row")
    answers = pl.DataFrame(
        {
            "prediction": classes.gather(winner),
            "confidence": confidence,
            "needs_review": confidence < np.array(results.manifest.thresholds)[winner],
            "votes": votes[each, winner].astype(int),
            "mean_prediction": classes.gather(means.argmax(1)),
        }
    )
    # A specimen without a readable image keeps its row.
    answers = answers.select(pl.when(pl.Series(images > 0)).then(pl.all()).name.keep())
    files.write_csv(
        results.folder / SPECIMENS, table.with_columns(*answers, images=images.astype(int))
    )
