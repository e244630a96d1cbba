"""Writes an expert's decisions out for other tools."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, cast, get_args

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath, write_csv
from taxasieve.core.outputs import Output
from taxasieve.counting.audits.estimates import audits_of
from taxasieve.formats.exports.class_folders import write_class_folders
from taxasieve.formats.exports.ecotaxa import HOW_TO_IMPORT, write_table
from taxasieve.formats.instruments.ecotaxa.archive import TABLE_NAME
from taxasieve.formats.tables.origins import Origin, Table, origin_of
from taxasieve.prediction.doubts import warn_if_outdated
from taxasieve.reviewing.exports.images import OF_THE_REVIEW, ImageFilter, LabelSource, write_sheet
from taxasieve.reviewing.exports.particles import export_particles
from taxasieve.store.items import LISTED_SCHEMA
from taxasieve.store.particles.folder import is_particles
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.store.results import FROM_THE_MODEL, MANIFEST, ResultsFolder
from taxasieve.store.review.decisions import REVIEW_FOLDER
from taxasieve.store.review.image_labels import GIVEN, UNSURE
from taxasieve.store.review.reviewed import marked_items, open_reviewed, reported_labels, rows_with
from taxasieve.training.run.run_folder import RESULTS

ExportFormat = Literal["table", "folders", "ecotaxa", "audits", "groups"]

# A training run may have taken labels unvalidated, and a new name does not validate them.
_UNVALIDATED = (pl.col("source") == GIVEN) & pl.col("status").ne_missing("validated")
_BOXES = ("yolo", "coco")
_OWN_FILES = (MANIFEST, *FROM_THE_MODEL, "parts", "predictions.csv", "predictions.parquet")


def export(
    results: Table,
    output: StrPath,
    *,
    format: ExportFormat | Literal["sheet", "yolo", "coco"] = "table",
    labels: LabelSource = "decided",
    taxa: str | Sequence[str] = (),
    samples: str | Sequence[str] = (),
    min_confidence: float | None = None,
    max_confidence: float | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write out the decisions made in `review`, or a choice of images.

    The formats folders and sheet take the choice, from `labels` to `limit`. A specimen is chosen
    whole, and all its images get the one label that `count` takes for it. The formats folders and
    ecotaxa leave out what is marked unsure. A label that an image came with is among the decisions
    once its class has been changed.

    The particles from `extract` can also be written as boxes with their frames, or as an EcoTaxa
    archive. Those take `labels` and `samples`, and keep the particles that have no label.

    Args:
        results: A results folder or a training run; for images, any labelled input; for boxes or an
            archive, a particles folder too.
        output: The file, or folder, to write.
        format: Every decision as CSV (table), images in class folders (folders) or on an HTML page
            (sheet), a table to import or, to a .zip file, an archive (ecotaxa), the audits' checks
            with their inclusion probabilities (audits), the labels given to whole groups (groups),
            or boxes (yolo or coco).
        labels: Choose images by a person's labels (decided), the model's (predicted), or a person's
            where there is one (best).
        taxa: Only images with this label.
        samples: Only images of this sample.
        min_confidence: Only images of which the model is at least this sure, from 0 to 1.
        max_confidence: Only images of which the model is at most this sure, from 0 to 1.
        since: Only images from this time on, in UTC, such as 2024-05-01 or 2024-05-01T13:00.
        until: Only images up to this time. A day is included whole.
        limit: At most this many individuals of a taxon, drawn at random.
        overwrite: Replace earlier results in the output.

    Returns:
        The rows that were written.
    """
    if format not in (formats := (*get_args(ExportFormat), "sheet", *_BOXES)):
        raise TaxasieveError(f"The format must be one of {listing(formats, 9)}.")
    taxa, samples = ((each,) if isinstance(each, str) else tuple(each) for each in (taxa, samples))
    choice = ImageFilter(labels, taxa, samples, min_confidence, max_confidence, since, until, limit)
    origin, path = origin_of(results, "image"), Path(output)
    places = (origin, origin / RESULTS) if isinstance(origin, Path) else ()
    of_results = any((place / MANIFEST).exists() for place in places)
    if format in _BOXES or (format == "ecotaxa" and path.suffix.lower() == ".zip"):
        is_found = isinstance(origin, Path) and is_particles(origin)
        source = Path(str(origin)).resolve() if is_found else _open_for_export(origin, path)
        with _output(path, format in _BOXES).replacing(overwrite) as staging:
            place = staging if format in _BOXES else staging / path.name
            return export_particles(source, place, format, choice)
    if isinstance(origin, Path) and is_particles(origin):
        raise TaxasieveError(
            "Particles have no labels yet. Export the results of `predict` or `explore` on them, "
            "or choose --format yolo, coco, or ecotaxa with a .zip file."
        )
    if format == "sheet" or (format == "folders" and (choice != ImageFilter() or not of_results)):
        return _export_images(origin, of_results, path, format == "sheet", choice, overwrite)
    if choice != ImageFilter():
        raise TaxasieveError(
            "A choice of images is for --format folders or sheet. Add one of them."
        )
    opened, format = _open_for_export(origin, path), cast(ExportFormat, format)
    folders = format == "folders"
    (target := _output(path, folders)).require_free(overwrite)
    rows = _rows(opened, format)
    if format == "ecotaxa":
        log.info(HOW_TO_IMPORT)
        if not re.search(TABLE_NAME, path.name):
            log.warning(
                f"EcoTaxa reads only tables named ecotaxa*.tsv, so rename {path.name} first."
            )
    with target.replacing(overwrite) as staging:
        return _write(opened, rows, format, staging if folders else staging / path.name)


def _open_for_export(origin: Origin, path: Path) -> ResultsFolder:
    if not isinstance(origin, Path):
        raise TaxasieveError("A table in memory can be exported only as folders or a sheet.")
    refuse_own_files(opened := open_reviewed(origin), path)
    warn_if_outdated(opened)
    return opened


def _output(path: Path, is_folder: bool) -> Output:
    if is_folder:
        if any((place / MANIFEST).exists() for place in (path, path / "model")):
            raise TaxasieveError(f"{path} holds a model or results. Choose another output.")
        return Output(path, labels=True)
    return Output(path.parent, path.name, labels=True)


def _export_images(
    origin: Origin, of_results: bool, path: Path, sheet: bool, choice: ImageFilter, overwrite: bool
) -> pl.DataFrame:
    source = origin.resolve() if isinstance(origin, Path) else origin
    if sheet and path.suffix.lower() not in (".html", ".htm"):
        raise TaxasieveError(f"A sheet is an HTML file, not '{path}'. Try -o sheet.html.")
    if of_results:
        opened = _open_for_export(origin, path)
    elif isinstance(source, Path) and path.resolve().is_relative_to(source):
        raise TaxasieveError(f"{path} is inside the input. Choose an output elsewhere.")
    (target := _output(path, not sheet)).require_free(overwrite)
    rows = choice.of_results(opened) if of_results else choice.of_an_input(origin)
    with target.replacing(overwrite) as staging:
        if sheet:
            return write_sheet(staging / path.name, rows, source.name)
        return write_class_folders(staging, rows)


def download(results: ResultsFolder, path: Path, format: ExportFormat) -> None:
    """Export for the page, into a scratch folder in which nothing needs protecting."""
    _write(results, _rows(results, format), format, path)


def _rows(results: ResultsFolder, format: ExportFormat) -> pl.DataFrame:
    rows = marked_items(results, "assumed") if format == "groups" else _reviewed_rows(results)
    if format == "ecotaxa":
        validated = pl.col("status") == "validated"
        if len(kept := rows.drop_nulls("dropped").filter(validated)["id"].unique().sort()):
            log.warning(
                f"{len(kept):,} image(s) of dropped classes keep the label that they have in "
                f"EcoTaxa, since an import cannot take one away: {listing(kept, 3)}."
            )
        rows = rows.filter(~_UNVALIDATED)
    if format in ("folders", "ecotaxa"):
        rows = rows.drop_nulls("decision")
    if rows.is_empty():
        raise TaxasieveError(
            f"There are no labels to export yet. Make some: taxasieve review {results.folder}"
        )
    if format == "folders":
        return ImageFilter().of_results(results).drop("labelled_by")
    return rows


def _reviewed_rows(results: ResultsFolder) -> pl.DataFrame:
    """The rows of what a review has labelled, with the `decision` and when it was `decided`."""
    labels = reported_labels(results, marks=False, apart=True).filter(OF_THE_REVIEW)
    told = "id", "source", "dropped", "who"
    return rows_with(results, labels.select(*told, decision="label", decided="time", unsure=UNSURE))


def _write(
    results: ResultsFolder, rows: pl.DataFrame, format: ExportFormat, path: Path
) -> pl.DataFrame:
    if format == "folders":
        path.mkdir(exist_ok=True)
        return write_class_folders(path, rows)
    if format == "groups":
        table = rows.filter(view=0).select("id", "sample", "specimen", "label")
        write_csv(path, table := table.with_columns(status=pl.lit("not seen")))
        return table
    if format == "ecotaxa":
        other = (pl.col("status") == "validated") & (pl.col("label") != pl.col("decision"))
        if len(replaced := rows.filter(other)["id"].unique(maintain_order=True)):
            log.warning(
                f"Importing this replaces {len(replaced):,} label(s) that were validated in "
                f"EcoTaxa: {listing(replaced, 3)}."
            )
        columns = ("id", "view", "reader", "member", "sample", "decided", *LISTED_SCHEMA)
        table = rows.select(*columns, category="decision", person="who")
        write_table(path, [table], "validated")
        return table
    table = _decision_table(results, rows)
    if format == "audits":
        table = _audit_table(results, table)
    write_csv(path, table)
    return table


def refuse_own_files(results: ResultsFolder, path: Path) -> None:
    """Stop if writing to `path` would replace the predictions or the review."""
    own = [results.folder / name for name in _OWN_FILES]
    own += (results.folder / REVIEW_FOLDER).glob("*.sqlite")
    if any(path.resolve().is_relative_to(each.resolve()) for each in own):
        raise TaxasieveError(f"{path} is part of the results. Choose another output.")


def _decision_table(results: ResultsFolder, rows: pl.DataFrame) -> pl.DataFrame:
    drawn = [name for audit in audits_of(results) for name in audit.checks["id"]]
    predicted = pl.lit(results.manifest.kind != "exploration")
    return rows.filter(pl.col("view") == 0).select(
        "id",
        "sample",
        "specimen",
        label="decision",
        status=pl.when("unsure")
        .then(pl.lit("unsure"))
        .when(pl.col("dropped").is_not_null())
        .then(pl.lit("dropped"))
        .when(_UNVALIDATED)
        .then(pl.lit("renamed"))
        .otherwise(pl.lit("validated")),
        prediction=pl.when(predicted).then("prediction"),
        confidence=pl.when(predicted).then("confidence"),
        reviewer="who",
        decided="decided",
        audited=pl.col("id").is_in(drawn).any().over(INDIVIDUAL),
    )


def _audit_table(results: ResultsFolder, decisions: pl.DataFrame) -> pl.DataFrame:
    checks = [
        audit.inclusion_probabilities().select(pl.lit(audit.audit.name).alias("audit"), pl.all())
        for audit in audits_of(results)
    ]
    if not checks:
        raise TaxasieveError("These results have no audit. Start one in the review page.")
    return pl.concat(checks).join(decisions.drop("audited"), "id", "left", maintain_order="left")
