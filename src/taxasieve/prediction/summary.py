"""Sums up finished predictions, and brings the folder's tables up to date with its parts."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.data import files
from taxasieve.data.errors import listing
from taxasieve.data.results import Results, read_part_notes, read_part_unlike
from taxasieve.formats.folders import file_stamp
from taxasieve.prediction import instrument_outputs, tables
from taxasieve.prediction.appearance import describe_unlike

SUMMARY = "summary.json"
FORMATS = ("csv", "parquet", "ifcb-h5", "ecotaxa")
# Everything that is derived from the parts, and so goes when they do.
DERIVED = (
    SUMMARY,
    tables.PREDICTIONS,
    tables.PARQUET,
    tables.SAMPLES,
    tables.SPECIMENS,
    instrument_outputs.IFCB_FOLDER,
    instrument_outputs.ECOTAXA_TABLE,
)
_MOST_PROBLEMS, _MOST_REASONS, _NAMED = 1000, 10, 3
# Such a failure lies with the disk or the permissions, and may pass without the file changing.
_PASSING = "the file cannot be opened"


def read_summary(folder: Path) -> dict[str, Any]:
    """The last summary. It is only a record of work done, so a damaged one counts as none."""
    try:
        return dict(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def bring_up_to_date(
    results: Results, formats: Collection[str], precision: float
) -> dict[str, Any]:
    """Write what is missing or older than the parts. Formats once asked for are kept current."""
    folder, summary = results.folder, read_summary(results.folder)
    formats = sorted({"csv", *formats, *summary.get("formats", ())})
    stamp = files.digest(*(part.name + file_stamp(str(part)) for part in results.parts))
    stale = summary.get("stamp") != stamp

    def due(name: str) -> bool:
        return stale or not (folder / name).exists()

    if due(tables.SAMPLES):
        summary = _summarise(results)
    if due(tables.PREDICTIONS):
        tables.write_predictions(results, summary["columns"], precision)
    if "specimen" not in summary["columns"]:
        (folder / tables.SPECIMENS).unlink(missing_ok=True)
    elif due(tables.SPECIMENS):
        tables.write_votes(results)
    if "parquet" in formats and due(tables.PARQUET):
        tables.write_parquet(results)
    if "ifcb-h5" in formats:
        instrument_outputs.write_ifcb_scores(results)
    if "ecotaxa" in formats:
        instrument_outputs.write_ecotaxa_table(results)
    summary |= {"formats": formats, "stamp": stamp}
    files.write_json(folder / SUMMARY, summary)
    return summary


def _summarise(results: Results) -> dict[str, Any]:
    """Count the parts' rows, and write the table of samples."""
    predicted, failed, unlike = Counter[str](), Counter[str](), Counter[str]()
    images, unreadable = Counter[str | None](), Counter[str | None]()
    examples: dict[str, list[str]] = {}
    problems, retry, present, marked, seen = [], [], set(), 0, 0
    columns = ["id", "view", "sample", "specimen", "label", "prediction", "needs_review", "error"]
    for path, part in zip(results.parts, results.tables(columns), strict=True):
        rows = part.filter(pl.col("view") == 0)
        predicted.update(rows["prediction"].drop_nulls().to_list())
        images.update(rows["sample"].to_list())
        marked += int(rows["needs_review"].sum())
        present |= {name for name in ("specimen", "label") if rows[name].count()}
        errors = part.drop_nulls("error")
        seen += part.height - errors.height
        for name, view, sample, error in errors.select("id", "view", "sample", "error").iter_rows():
            unreadable[sample] += view == 0
            if error in examples or len(examples) < _MOST_REASONS:
                failed[error] += 1
                examples[error] = [*examples.get(error, ()), name][:_NAMED]
        if errors["error"].str.starts_with(_PASSING).any():
            retry.append(path.name)
        problems += read_part_notes(path)[1]
        unlike.update(read_part_unlike(path))
    samples = results.samples
    samples = samples.with_columns(
        images=pl.Series([images[name] for name in samples["sample"]], dtype=pl.Int64),
        unreadable=pl.Series([unreadable[name] for name in samples["sample"]], dtype=pl.Int64),
    )
    files.write_csv(results.folder / tables.SAMPLES, samples)
    warnings = [
        f"{count:,} image(s) have no prediction because {error}: {listing(examples[error])}"
        + (" and others." if count > _NAMED else ".")
        for error, count in failed.items()
    ]
    if advice := describe_unlike(unlike, max(1, seen)):
        warnings.insert(0, advice)
    warnings += problems[:_MOST_PROBLEMS]
    if len(problems) > _MOST_PROBLEMS:
        warnings.append(f"{len(problems) - _MOST_PROBLEMS:,} more problems: see samples.csv.")
    return {
        "images": images.total(),
        "unreadable": unreadable.total(),
        "needs_review": marked,
        "samples": samples.height,
        "predictions": {name: predicted[name] for name in results.manifest.classes},
        "warnings": warnings,
        "columns": sorted(present, reverse=True),
        "retry": retry,
    }
