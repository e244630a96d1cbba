"""The things that are counted and decided on: a specimen with all its images, or a single id."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from taxasieve.store.pooling import add_scores, class_codes, pooling_of, vote
from taxasieve.store.results import LEARNT_CHECKS, ResultsFolder, probabilities_of
from taxasieve.store.sizes import SIZES

_FACTS = ["id", "label", "split", "width", "height", "status", "pixel_um"]
_ANSWER = ["prediction", "confidence", "needs_review", "rejected", "novelty", "probabilities"]
_LOOKS = ["unfamiliar", "sketch", "size_source"]
_SIZES = {name: SIZES[name] for name in ("length_um", "major_um", "area_um2", "biovolume_um3")}
_KEPT = ["sample", "specimen", "time", *_FACTS, *_ANSWER, *_LOOKS]
_COLUMNS, _STORED = [*_KEPT, *_SIZES], [*_KEPT, "length_px", "major_px", "area_px", "biovolume_px"]
# An animal that points at the camera or curls up looks short. So the longer half of its views
# count.
_LENGTH = pl.coalesce("length_um", "major_um")
_BEST_VIEWS = (_LENGTH.median() <= _LENGTH).fill_null(True)
_ANSWERED = pl.col("view") == 0, pl.col("error").is_null()
_SAMPLE = pl.col("sample").fill_null("")


def answered(results: ResultsFolder) -> pl.LazyFrame:
    """One row for each id that has a prediction."""
    return results.scan().filter(*_ANSWERED).with_columns(_SAMPLE)


def individuals(
    results: ResultsFolder, samples: Collection[str] | None = None
) -> Iterator[pl.DataFrame]:
    """Tables with one row an individual, always in the same order.

    `ids` lists its ids and `id` is the first. The answer for a specimen is pooled over them; and
    `votes` counts the images that were given that answer by themselves.
    """
    wanted = None if samples is None else pl.Series(list(samples), dtype=pl.String).implode()
    parts = results.batches([*_STORED, "view", "error"])
    tables = (part.filter(*_ANSWERED).with_columns(_SAMPLE) for part in parts)
    if wanted is not None:
        tables = (rows.filter(pl.col("sample").is_in(wanted)) for rows in tables)
    return _pooled(results, tables)


def unlearnt_images(results: ResultsFolder) -> pl.DataFrame | None:
    """The random checks that the model has learnt, with the answers of heads that had not.

    The model's own answers for them are too good to say anything of its mistakes elsewhere.
    """
    if not (path := results.folder / LEARNT_CHECKS).exists():
        return None
    answers = pl.read_parquet(path, glob=False)
    own = answered(results).filter(pl.col("pixel_hash").is_in(answers["pixel_hash"].implode()))
    rows = own.drop(set(answers.columns) - {"pixel_hash"}).collect(engine="streaming")
    return rows.join(answers, "pixel_hash", maintain_order="left") if rows.height else None


def unlearnt_individuals(results: ResultsFolder) -> pl.DataFrame | None:
    """The `unlearnt_images`, as `individuals`."""
    rows = unlearnt_images(results)
    return None if rows is None else pl.concat(_pooled(results, [rows]))


def _pooled(results: ResultsFolder, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    specimens = _Specimens(results)
    for table in tables:
        rows = table.with_columns(**_SIZES)[_COLUMNS]
        if rows["specimen"].count():
            specimens.add(rows.drop_nulls("specimen"))
            rows = rows.filter(pl.col("specimen").is_null())
        if rows.height:
            yield rows.with_columns(ids=pl.concat_list("id"), votes=1)
    if specimens.rows:
        yield specimens.pooled()


def has_pooled(rows: pl.DataFrame) -> bool:
    """Whether any of these `individuals` has its answer from several ids."""
    return bool((rows["ids"].list.len() > 1).any())


class _Specimens:
    """Gathers specimens, which may span parts, without keeping every image's probabilities."""

    def __init__(self, results: ResultsFolder) -> None:
        self.manifest = results.manifest
        self.rows: list[pl.DataFrame] = []
        self.numbers: dict[tuple[str, str], int] = {}
        self.sums = np.zeros((0, len(self.manifest.classes)), np.float32)

    def add(self, rows: pl.DataFrame) -> None:
        keys = rows.select("sample", "specimen").iter_rows()
        numbers = np.array([self.numbers.setdefault(key, len(self.numbers)) for key in keys])
        if len(self.numbers) > len(self.sums):
            self.sums = np.pad(self.sums, ((0, len(self.numbers)), (0, 0)))
        add_scores(self.sums, numbers, self.manifest.pooling.terms(probabilities_of(rows)))
        self.rows.append(rows.drop("probabilities").with_columns(number=numbers))

    def pooled(self) -> pl.DataFrame:
        images, classes = pl.concat(self.rows), pl.Series(self.manifest.classes)
        numbers = images["number"].to_numpy()
        sizes = np.bincount(numbers)
        means = (self.sums[: len(sizes)] / sizes[:, None]).astype(np.float32)
        means = self.manifest.pooling.of_means(means, sizes)
        predicted = class_codes(images["prediction"], self.manifest.classes)
        detector = self.manifest.kind == "detector"
        pooling = pooling_of(self.manifest.kind, self.manifest.pooling)
        codes = vote(numbers, predicted, means, pooling, background=len(classes) - 1)
        confidence = means[np.arange(len(means)), codes]
        doubtful = pl.Series(confidence < np.array(self.manifest.thresholds)[codes])
        table = images.group_by("sample", "specimen", maintain_order=True).agg(
            pl.col(*_FACTS, "sketch").first(),
            pl.col("time").min(),
            pl.col("novelty", "unfamiliar").mean(),
            pl.col(*_SIZES).filter(_BEST_VIEWS).median(),
            pl.col("size_source").drop_nulls().first(),
            mostly_marked=pl.col("needs_review").mean() > 0.5,
            ids="id",
        )
        return table.with_columns(
            prediction=classes.gather(codes),
            confidence=confidence,
            # Its images may be marked for being unfamiliar, which no confidence makes up for.
            needs_review=pl.col("mostly_marked") | doubtful,
            rejected=(codes == len(classes) - 1) & detector,
            probabilities=pl.Series(means),
            votes=np.bincount(numbers, predicted == codes[numbers]).astype(np.int32),
        ).select(*_COLUMNS, "ids", "votes")
