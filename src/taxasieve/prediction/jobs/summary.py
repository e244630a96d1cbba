"""Sums up finished predictions, and brings the folder's tables up to date with its parts."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve import __version__
from taxasieve.core import files
from taxasieve.core.errors import listing, log
from taxasieve.core.outputs import Output
from taxasieve.formats.walking import file_stamp
from taxasieve.imaging.appearance import describe_unlike
from taxasieve.prediction.doubts import doubts_about
from taxasieve.prediction.drift import AUDIT, RETRAIN, advise, drift_by_sample
from taxasieve.prediction.jobs import instrument_outputs, tables
from taxasieve.prediction.jobs.instrument_outputs import IFCB_FEATURES, IFCB_SCORES
from taxasieve.prediction.newcomers import announcement, new_groups
from taxasieve.store.items import PLACE_SCHEMA, SAMPLE_SCHEMA
from taxasieve.store.results import ResultsFolder

SUMMARY = "summary.json"
FORMATS = ("csv", "parquet", *IFCB_SCORES, IFCB_FEATURES, "ecotaxa")
_NO_SCALE = (
    "Sizes are in pixels only, since the scale is not known. For micrometres and biomass, add "
    "--pixel-size. An IFCB's pixel is usually 0.29 to 0.36 micrometres; ask who calibrated yours."
)
_MOST_PROBLEMS, _MOST_REASONS, _NAMED = 1000, 10, 3


def read_summary(output: Output) -> dict[str, Any]:
    """The last summary. It is only a record of work done, so a damaged one counts as none."""
    try:
        return dict(json.loads(output.place(SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def bring_up_to_date(
    results: ResultsFolder, output: Output, formats: Collection[str]
) -> dict[str, Any]:
    """Write what is missing or older than the parts. Formats once asked for are kept current."""
    staging, summary = output.staging, read_summary(output)
    formats = sorted({"csv", *formats, *summary.get("formats", ())})
    stamps = (part.name + file_stamp(str(part)) for part in results.parts)
    manifest = results.manifest
    basis = __version__, manifest.measuring.pixel_size, manifest.archived
    stamp = files.digest(*basis, *filter(None, [results.checked_marks]), *stamps)
    stale = summary.get("stamp") != stamp or "drift" not in summary

    def due(name: str) -> bool:
        if stale or not (place := output.place(name)).exists():
            return True
        if place.name != name:
            output.report_displaced([name])
        return False

    if due(tables.SAMPLES):
        summary = _summarise(results, staging / tables.SAMPLES)
    if due(tables.PREDICTIONS):
        files.write_csv(
            staging / tables.PREDICTIONS, tables.predictions(results, summary["columns"])
        )
    if "specimen" not in summary["columns"]:
        output.remove([tables.SPECIMENS, *output.copies_of([tables.SPECIMENS])])
    elif due(tables.SPECIMENS):
        files.write_csv(staging / tables.SPECIMENS, tables.specimens(results))
    if "parquet" in formats and due(tables.PARQUET):
        tables.write_parquet(results, staging / tables.PARQUET)
    for folder in set(IFCB_SCORES).intersection(formats):
        instrument_outputs.write_ifcb_scores(results, output, folder)
    if IFCB_FEATURES in formats:
        instrument_outputs.write_ifcb_features(results, output)
    if "ecotaxa" in formats and due(instrument_outputs.ECOTAXA_TABLE):
        instrument_outputs.write_ecotaxa_table(results, staging)
    # A review may have named a group since, though no part has changed.
    if summary.get("new_groups") != []:
        groups = new_groups(results)
        summary["new_groups"] = [group.facts() for group in groups]
        summary["announcement"] = announcement(groups) if groups else None
    # The summary comes last, since it says that the tables are up to date.
    output.publish(whole=False)
    summary |= {"formats": formats, "stamp": stamp}
    files.write_json(staging / SUMMARY, summary)
    output.publish(whole=False)
    return summary


def archived_images(results: ResultsFolder) -> int:
    rows = results.named(results.manifest.archived).scan().filter(view=0)
    return int(rows.select(pl.len()).collect().item())


def report_archived(images: int) -> None:
    if images:
        log.warning(
            f"{images:,} image(s) are no longer among the inputs, and keep their results. If they "
            "should not count, start afresh with --overwrite."
        )


def _summarise(results: ResultsFolder, table: Path) -> dict[str, Any]:
    """Count the parts' rows, and write the table of samples."""
    predicted, failed, unlike = Counter[str](), Counter[str](), Counter[str]()
    images, unreadable = Counter[str | None](), Counter[str | None]()
    examples: dict[str, list[str]] = {}
    problems, retry, marked, seen = [], [], 0, 0
    parts = results.tables(["id", "view", "sample", "prediction", "needs_review", "error"])
    for path, notes, part in zip(results.parts, results.notes, parts, strict=True):
        rows = part.filter(pl.col("view") == 0)
        predicted.update(rows["prediction"].drop_nulls().to_list())
        images.update(rows["sample"].to_list())
        marked += int(rows["needs_review"].sum())
        errors = part.drop_nulls("error")
        seen += part.height - errors.height
        for name, view, sample, error in errors.select("id", "view", "sample", "error").iter_rows():
            unreadable[sample] += view == 0
            if error in examples or len(examples) < _MOST_REASONS:
                failed[error] += 1
                examples[error] = [*examples.get(error, ()), name][:_NAMED]
        if errors.height and notes["retry"]:
            retry.append(path.name)
        problems += notes["problems"]
        unlike.update(notes["unlike"])
    samples = results.samples
    samples = samples.with_columns(
        images=pl.Series([images[name] for name in samples["sample"]], dtype=pl.Int64),
        unreadable=pl.Series([unreadable[name] for name in samples["sample"]], dtype=pl.Int64),
    )
    drift = drift_by_sample(results)
    shown = samples.join(drift, "sample", "left", maintain_order="left")
    places = [name for name in (*PLACE_SCHEMA, "instrument", "station") if shown[name].count()]
    files.write_csv(table, shown.select(pl.exclude(SAMPLE_SCHEMA.names()[5:]), *places))
    advised = {name: drift.filter(advice=name)["sample"].to_list() for name in (AUDIT, RETRAIN)}
    warnings = [
        f"{count:,} image(s) have no prediction because {error}: {listing(examples[error])}"
        + (" and others." if count > _NAMED else ".")
        for error, count in failed.items()
    ]
    if advice := advise(advised, samples.height, "sample"):
        warnings.insert(0, advice)
    if advice := describe_unlike(unlike, max(1, seen)):
        warnings.insert(0, advice)
    warnings[:0] = doubts_about(results).warnings
    filled = tables.filled_columns(results)
    if results.manifest.measuring.sizes and "area_px" in filled and "pixel_um" not in filled:
        warnings.append(_NO_SCALE)
    warnings += problems[:_MOST_PROBLEMS]
    if len(problems) > _MOST_PROBLEMS:
        warnings.append(f"{len(problems) - _MOST_PROBLEMS:,} more problems: see samples.csv.")
    return {
        "images": images.total(),
        "unreadable": unreadable.total(),
        "archived": archived_images(results),
        "needs_review": marked,
        "samples": samples.height,
        "predictions": {name: predicted[name] for name in results.manifest.classes},
        "warnings": warnings,
        "drift": advised,
        "columns": filled,
        "retry": retry,
    }
