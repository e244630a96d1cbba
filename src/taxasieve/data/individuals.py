"""The things that an expert decides on: a specimen with all its images, or else a single id."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from taxasieve.data.results import Results, probabilities_of

# What names an individual. Two samples may use the same name for different specimens.
INDIVIDUAL = pl.struct("sample", "specimen", id=pl.when(pl.col("specimen").is_null()).then("id"))
_ANSWER = ["prediction", "confidence", "needs_review", "rejected", "novelty", "probabilities"]
_COLUMNS = ["id", "sample", "specimen", "label", "split", *_ANSWER]


def answered(results: Results) -> pl.LazyFrame:
    """One row for each id that has a prediction."""
    rows = results.scan().filter(pl.col("view") == 0, pl.col("error").is_null())
    return rows.with_columns(pl.col("sample").fill_null(""))


def individuals(results: Results, samples: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
    """Tables with one row an individual, always in the same order.

    `ids` lists its ids and `id` is the first. The answer for a specimen is pooled over them.
    """
    wanted = None if samples is None else pl.Series(list(samples), dtype=pl.String).implode()
    specimens = _Specimens(results)
    for part in results.tables([*_COLUMNS, "view", "error"]):
        rows = part.filter(pl.col("view") == 0, pl.col("error").is_null()).select(_COLUMNS)
        rows = rows.with_columns(pl.col("sample").fill_null(""))
        if wanted is not None:
            rows = rows.filter(pl.col("sample").is_in(wanted))
        if rows["specimen"].null_count() < rows.height:
            specimens.add(rows.drop_nulls("specimen"))
            rows = rows.filter(pl.col("specimen").is_null())
        if rows.height:
            yield rows.with_columns(ids=pl.concat_list("id"))
    if specimens.rows:
        yield specimens.pooled()


class _Specimens:
    """Gathers specimens, which may span parts, without keeping every image's probabilities."""

    def __init__(self, results: Results) -> None:
        self.manifest = results.manifest
        self.rows: list[pl.DataFrame] = []
        self.sums: dict[tuple[str, str], np.ndarray] = {}

    def add(self, rows: pl.DataFrame) -> None:
        keys = rows.select("sample", "specimen").iter_rows()
        for key, probabilities in zip(keys, probabilities_of(rows), strict=True):
            self.sums[key] = self.sums.get(key, 0) + probabilities
        self.rows.append(rows.drop("probabilities"))

    def pooled(self) -> pl.DataFrame:
        table = (
            pl.concat(self.rows)
            .group_by("sample", "specimen", maintain_order=True)
            .agg(
                pl.col("id", "label", "split").first(),
                pl.col("prediction").mode().min(),
                pl.col("novelty").mean(),
                mostly_marked=pl.col("needs_review").mean() > 0.5,
                ids="id",
            )
        )
        sizes = table["ids"].list.len().to_numpy()[:, None]
        means = (np.stack(list(self.sums.values())) / sizes).astype(np.float32)
        classes = pl.Series(self.manifest.classes)
        detector = self.manifest.kind == "detector"
        # A detector answers by thresholds, so its images vote instead.
        codes = class_codes(table["prediction"], classes.to_list()) if detector else means.argmax(1)
        confidence = means[np.arange(len(means)), codes]
        doubtful = pl.Series(confidence < np.array(self.manifest.thresholds)[codes])
        return table.with_columns(
            prediction=classes.gather(codes),
            confidence=confidence,
            # Its images may be marked for being unfamiliar, which no confidence makes up for.
            needs_review=pl.col("mostly_marked") | doubtful,
            rejected=(codes == len(classes) - 1) & detector,
            probabilities=pl.Series(means),
        ).select(*_COLUMNS, "ids")


def class_codes(labels: pl.Series, classes: list[str]) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    positions = {name: code for code, name in enumerate(classes)}
    return labels.replace_strict(positions, default=-1, return_dtype=pl.Int32).to_numpy()
