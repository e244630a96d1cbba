"""Reads several runs' answers for the same test items, and compares them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import file_of
from taxasieve.evaluation.comparing.changed_classes import in_common
from taxasieve.evaluation.comparing.comparison import compare_answers
from taxasieve.evaluation.scores.answers import Answers, encode, labels_in
from taxasieve.evaluation.scoring import ANSWERS
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.prediction_tables import Columns, holds_counts, read_predictions
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.pooling import ModelPooling
from taxasieve.store.taxonomy import Taxonomy

COMPARISON_VERSION = 1


def compare_runs(
    runs: Sequence[Origin], columns: Columns, tree: Taxonomy | None, seed: int
) -> tuple[dict[str, Any], dict[str, Answers], list[str]]:
    """Each run's differences from the first, the runs' answers by name, and warnings."""
    tables, warnings = {}, []
    folders = list(map(folder_of, runs))
    for name, run in zip(_names(runs), runs, strict=True):
        tables[name], notes = _read_run(run, columns)
        warnings += [f"{name}: {note}" for note in notes]
    tables = _aligned(in_common(tables, folders, warnings), warnings)
    classes = set().union(*map(labels_in, tables.values()))
    answers = {name: encode(table, classes) for name, table in tables.items()}
    result: dict[str, Any] = {"format_version": COMPARISON_VERSION, "reference": next(iter(tables))}
    result |= compare_answers(answers, tree, seed)
    if "specimen" in next(iter(tables.values())):
        pairs = zip(answers.items(), folders, strict=True)
        voted = {name: each.voted(_pooling(folder)) for (name, each), folder in pairs}
        result["vote"] = compare_answers(voted, tree, seed)
    return result, answers, warnings


def folder_of(run: Origin) -> Path | None:
    """The run's folder, unless it is a table."""
    return run if isinstance(run, Path) and run.is_dir() else None


def _pooling(folder: Path | None) -> ModelPooling:
    """How a run's images vote: for a trained model, as they do when it counts."""
    if not (folder and (folder / "model" / MANIFEST).is_file()):
        return "majority"
    trained = file_of(folder, "predictions.csv").is_file()
    return open_model(folder).manifest.pooling if trained else "majority"


def _names(runs: Sequence[Origin]) -> list[str]:
    """The shortest names that tell the runs apart."""
    short = [(run.resolve() if isinstance(run, Path) else run).name for run in runs]
    long = [run.as_posix() if isinstance(run, Path) else run.name for run in runs]
    for names in (short, long):
        if len(set(names)) == len(runs):
            return names
    return [f"{run.name} ({place})" for place, run in enumerate(runs, 1)]


def _read_run(path: Origin, columns: Columns) -> tuple[pl.DataFrame, list[str]]:
    if folder := folder_of(path):
        for name in ("predictions.csv", ANSWERS):
            if (own := file_of(folder, name)).is_file():
                return read_predictions(own, Columns())
    elif not holds_counts(path, columns):
        return read_predictions(path, columns)
    raise TaxasieveError(
        f"{path} holds no predictions for single images, which a paired comparison needs. "
        "Name a folder from `taxasieve train` or `evaluate`, or a prediction table."
    )


def _aligned(tables: dict[str, pl.DataFrame], warnings: list[str]) -> dict[str, pl.DataFrame]:
    """The tables with their rows in one order and with one `specimen` column, if any has one."""
    keys = [key for key in ("id", "fold") if all(key in table for table in tables.values())]
    if "id" in keys:
        tables = {name: table.sort(keys, maintain_order=True) for name, table in tables.items()}
    else:
        warnings.append("Not every run has an 'id' column, so rows were matched by their order.")
    (first, reference), *others = tables.items()
    for name, table in others:
        if reason := _mismatch(reference, table, keys):
            raise TaxasieveError(
                f"'{first}' and '{name}' have different test items: {reason}. Their scores cannot "
                "be compared. Train both with the same data, split and seed."
            )
    shared = [reference[key] for key in keys]
    if named := [t for t in tables.values() if "specimen" in t and t["specimen"].count()]:
        shared += named[0].select(pl.col("^(sample|specimen)$")).get_columns()
    return {
        name: table.drop("id", "fold", "sample", "specimen", strict=False).with_columns(shared)
        for name, table in tables.items()
    }


def _mismatch(one: pl.DataFrame, other: pl.DataFrame, keys: list[str]) -> str | None:
    if "id" in keys and (unshared := set(one["id"].drop_nulls()) ^ set(other["id"].drop_nulls())):
        return f"only one of them has {listing(sorted(unshared), 3)}"
    if len(one) != len(other):
        return f"they have {len(one):,} and {len(other):,} rows"
    for column in (*keys, "label"):
        if len(rows := one[column].ne_missing(other[column]).arg_true()):
            item = f"'{one['id'][rows[0]]}'" if "id" in keys else f"item {rows[0] + 1}"
            values = one[column][rows[0]], other[column][rows[0]]
            return f"{item} has the {column} '{values[0]}' in one and '{values[1]}' in the other"
    return None
