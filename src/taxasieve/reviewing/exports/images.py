"""Chooses images by label, confidence, sample and time, and lays them out as a contact sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import ImageError, TaxasieveError, listing, log, nearest
from taxasieve.core.files import write_text
from taxasieve.evaluation.pages import render
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.origins import Origin
from taxasieve.store.images import encode_png
from taxasieve.store.individuals import individuals
from taxasieve.store.items import ITEM_SCHEMA, ReadOptions
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import changed, class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import BY_A_PERSON, DECIDED
from taxasieve.store.review.reviewed import reported_labels

LabelSource = Literal["decided", "predicted", "best"]
MOST_ON_A_SHEET = 5000
# The labels that a review gave, to the image itself or by changing the class that it came with.
OF_THE_REVIEW = DECIDED | pl.col("changed")
# The columns that tell individuals apart. The last is the id of one that is no specimen.
_INDIVIDUAL = ["sample", "specimen", "single"]


@dataclass(frozen=True)
class ImageFilter:
    """`best` labels are a person's where there is one, and else the model's.

    A specimen is chosen whole: by its pooled answer, and by the time of its first image.
    """

    labels: LabelSource = "decided"
    taxa: Sequence[str] = ()
    samples: Sequence[str] = ()
    min_confidence: float | None = None
    max_confidence: float | None = None
    since: str | datetime | None = None
    until: str | datetime | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.labels not in get_args(LabelSource):
            raise TaxasieveError(f"--labels must be one of {listing(get_args(LabelSource))}.")
        if not all(0 <= (each or 0) <= 1 for each in (self.min_confidence, self.max_confidence)):
            raise TaxasieveError("A confidence is a share from 0 to 1, such as 0.9.")
        if self.limit is not None and self.limit < 1:
            raise TaxasieveError("--limit is the most individuals of a taxon. Give 1 or more.")

    def of_results(self, results: ResultsFolder) -> pl.DataFrame:
        if self.labels != "decided":
            results.require_model("predicted labels")
        today = class_changes(Decisions(results.folder))
        rows = results.scan().filter(pl.col("error").is_null())
        rows = rows.select(*ITEM_SCHEMA, "pixel_hash")
        labels = reported_labels(results, marks=False).filter(BY_A_PERSON)
        verdicts = labels.select(
            "id", verdict="label", decision=pl.when(OF_THE_REVIEW).then("label"), seen=True
        )
        for facts in (_answers(results), verdicts):
            rows = rows.join(facts.lazy(), "id", "left", maintain_order="left")
        predicted, seen = changed(pl.col("prediction"), today), pl.col("seen").fill_null(False)
        label, by_a_person = {
            "decided": (pl.col("decision"), pl.lit(True)),
            "predicted": (predicted, pl.lit(False)),
            "best": (pl.when(seen).then("verdict").otherwise(predicted), seen),
        }[self.labels]
        source = pl.when(by_a_person).then(pl.lit("person")).otherwise(pl.lit("model"))
        times = results.samples.lazy().select("sample", sampled="time")
        rows = rows.join(times, "sample", "left", maintain_order="left")
        rows = rows.with_columns(
            pl.col("time").fill_null(pl.col("sampled")), label=label, labelled_by=source
        )
        return self._among(rows.select(*ITEM_SCHEMA, "pixel_hash", "confidence", "labelled_by"))

    def of_an_input(self, path: Origin) -> pl.DataFrame:
        """The chosen images of a labelled input, which has no predictions or decisions."""
        if self.labels == "predicted" or (self.min_confidence, self.max_confidence) != (None, None):
            raise TaxasieveError(
                f"{path} has no predictions. Give the folder that `predict` wrote."
            )
        dataset = read_dataset(path, ReadOptions())
        for problem in dataset.problems:
            log.warning(problem)
        if unlabelled := dataset.items["label"].null_count():
            log.warning(f"{unlabelled:,} images have no label, and are left out.")
        return self._among(dataset.items.lazy().with_columns(confidence=None))

    def _among(self, rows: pl.LazyFrame) -> pl.DataFrame:
        rows = rows.drop_nulls("label")
        for name, wanted in (("label", self.taxa), ("sample", self.samples)):
            if wanted:
                _require_among(rows, name, wanted)
                rows = rows.filter(pl.col(name).is_in(wanted))
        confidence, time = pl.col("confidence"), pl.col("time").min().over(_INDIVIDUAL)
        rows = rows.with_columns(INDIVIDUAL.struct.field("id").alias(_INDIVIDUAL[-1]))
        if self.min_confidence is not None:
            rows = rows.filter(confidence >= self.min_confidence)
        if self.max_confidence is not None:
            rows = rows.filter(confidence <= self.max_confidence)
        if (self.since or self.until) and (
            undated := rows.select(time.is_null().sum()).collect().item()
        ):
            log.warning(f"{undated:,} images have no time, so --since and --until leave them out.")
        if self.since:
            rows = rows.filter(time >= _moment(self.since, "--since"))
        if self.until:
            rows = rows.filter(time <= _moment(self.until, "--until", end_of_day=True))
        found = rows.collect(engine="streaming")
        if self.limit:
            drawn = found.unique(_INDIVIDUAL, keep="first", maintain_order=True).filter(
                pl.int_range(pl.len()).shuffle(0).over("label") < self.limit
            )
            found = found.join(drawn, _INDIVIDUAL, "semi", nulls_equal=True, maintain_order="left")
        if found.is_empty():
            raise TaxasieveError(
                "No image fits that choice. Widen it, label some in `taxasieve review`, or take "
                "the model's labels with --labels predicted."
            )
        return found.drop(_INDIVIDUAL[-1])


def _require_among(rows: pl.LazyFrame, column: str, wanted: Sequence[str]) -> None:
    known = set(rows.select(pl.col(column).drop_nulls().unique()).collect()[column])
    if unknown := [each for each in wanted if each not in known]:
        hint = f"The nearest are {nearest(unknown[0], known)}." if known else "Try --labels best."
        raise TaxasieveError(f"No labelled image has the {column} {listing(unknown)}. {hint}")


def _answers(results: ResultsFolder) -> pl.DataFrame:
    """Each `id` with the `prediction` and `confidence` of its individual."""
    schema = {"id": pl.String, "prediction": pl.String, "confidence": pl.Float32}
    tables = (
        table.select("prediction", "confidence", id="ids").explode("id").select(*schema)
        for table in individuals(results)
    )
    return pl.concat([pl.DataFrame(schema=schema), *tables], how="vertical_relaxed").unique("id")


def _moment(given: str | datetime, option: str, end_of_day: bool = False) -> datetime:
    """In UTC. A date alone stands for its first moment, or for its last."""
    try:
        moment = datetime.fromisoformat(str(given))
        if end_of_day and len(str(given)) <= len("2024-05-31"):
            moment = datetime.combine(moment, datetime.max.time())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError) as error:
        raise TaxasieveError(
            f"{option} is '{given}'. Write 2024-05-31 or 2024-05-31T13:00."
        ) from error


def write_sheet(path: Path, rows: pl.DataFrame, source: str) -> pl.DataFrame:
    """One page that holds every image at its own size."""
    if rows.height > MOST_ON_A_SHEET:
        raise TaxasieveError(
            f"That is {rows.height:,} images, and a sheet takes {MOST_ON_A_SHEET:,}. Narrow the "
            "choice, or add --limit."
        )
    taxa: dict[str, list[dict[str, object]]] = {
        label: [] for label in rows["label"].unique().sort()
    }
    with progress.task("Reading images", rows.height) as advance:
        for row, pixels in zip(rows.iter_rows(named=True), load_images(rows), strict=True):
            found = (
                {"error": pixels} if isinstance(pixels, ImageError) else {"png": encode_png(pixels)}
            )
            taxa[row["label"]].append(row | found)
            advance(1)
    write_text(path, render("sheet.html", taxa=taxa, source=source))
    return rows.select("id", "label", "sample", "time")
