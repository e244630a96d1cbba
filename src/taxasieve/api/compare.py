"""Compares classifiers on the same test items."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.api.evaluate import ANSWERS
from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath
from taxasieve.evaluation import comparison_plots
from taxasieve.evaluation.answers import Answers, encode, labels_in
from taxasieve.evaluation.comparison import NOISE, compare_answers
from taxasieve.evaluation.figures import Plot, save_plots
from taxasieve.evaluation.pages import render
from taxasieve.formats.prediction_tables import Columns, holds_counts, read_predictions
from taxasieve.formats.taxonomy_table import read_taxonomy

COMPARISON_VERSION = 1
_CAVEAT = (
    "These intervals cover the choice of test specimens only. Single runs leave out the luck of "
    "training: the same method with another seed also scores differently. To compare methods, "
    "not just these models, use `taxasieve study imbalance`."
)


def compare(
    runs: Sequence[StrPath],
    output: StrPath,
    *,
    truth: str | None = None,
    predicted: str | None = None,
    specimen: str | None = None,
    fold: str | None = None,
    scores: str | None = None,
    taxonomy: StrPath | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare each run with the first. Write the report, and return what comparison.json holds.

    A run is a folder from `train` or `evaluate`, or a prediction table. The column options are
    those of `evaluate`, and apply to the tables.
    """
    if isinstance(runs, str | Path) or len(runs) < 2:
        raise TaxasieveError("Name at least two runs to compare. The first is the reference.")
    paths, folder = [Path(run) for run in runs], Path(output)
    files.refuse_existing(folder, overwrite)
    if folder.resolve() in [path.resolve() for path in paths]:
        raise TaxasieveError(f"{folder} is one of the runs. Choose another output.")
    tree = read_taxonomy(Path(taxonomy)) if taxonomy else None
    columns = Columns(truth, predicted, specimen, fold, scores)
    tables, warnings = {}, []
    for name, path in zip(_names(paths), paths, strict=True):
        tables[name], notes = _read_run(path, columns)
        warnings += [f"{name}: {note}" for note in notes]
    tables = _aligned(tables, warnings)
    classes = set().union(*map(labels_in, tables.values()))
    answers = {name: encode(table, classes) for name, table in tables.items()}
    result: dict[str, Any] = {"format_version": COMPARISON_VERSION, "reference": next(iter(tables))}
    result |= compare_answers(answers, tree, seed)
    if "specimen" in next(iter(tables.values())):
        voted = {name: each.voted() for name, each in answers.items()}
        result["vote"] = compare_answers(voted, tree, seed)
    return _write(folder, result, answers, _training_sizes(paths[0]), warnings)


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell the runs apart."""
    for names in ([path.resolve().name for path in paths], [path.as_posix() for path in paths]):
        if len(set(names)) == len(paths):
            return names
    return [f"{path.name} ({place})" for place, path in enumerate(paths, 1)]


def _read_run(path: Path, columns: Columns) -> tuple[pl.DataFrame, list[str]]:
    if path.is_dir():
        for name in ("predictions.csv", ANSWERS):
            if (path / name).is_file():
                return read_predictions(path / name, Columns())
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
    specimens = [t["specimen"] for t in tables.values() if "specimen" in t]
    shared += [each for each in specimens if each.is_not_null().any()][:1]
    return {
        name: table.drop("id", "fold", "specimen", strict=False).with_columns(shared)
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


def _training_sizes(run: Path) -> dict[str, int]:
    """Each class's training images, where the run recorded them."""
    with suppress(OSError, ValueError, KeyError):
        rows = json.loads((run / "metrics.json").read_bytes())["per_class"]
        return {label: row["training_images"] for label, row in rows.items()}
    return {}


def _sentence(name: str, reference: str, differences: Mapping[str, Any]) -> str:
    parts = []
    for key, what in (("macro_f1", "On the average taxon"), ("accuracy", "Over all images")):
        found = differences[key]
        figures = "{difference:+.3f}, 95% interval {low:+.3f} to {high:+.3f}".format(**found)
        figures = f"({key.replace('_f1', ' F1')} {figures})"
        if found["verdict"] == NOISE:
            claim = f"the difference between {name} and {reference} is within noise"
        else:
            claim = f"{name} is {found['verdict']} than {reference} by more than noise"
        parts.append(f"{what}, {claim} {figures}.")
    return " ".join(parts)


def _plots(
    answers: Mapping[str, Answers], per_class: Mapping[str, Any], trained: Mapping[str, int]
) -> dict[str, Plot]:
    counts = {name: each.counts().pooled(0) for name, each in answers.items()}
    (first, reference), *others = counts.items()
    classes = answers[first].classes
    sizes = np.array([trained.get(c, 0) for c in classes]) if trained else reference.support
    plots = comparison_plots.draw_overlays(counts)
    for place, (name, after) in enumerate(others, 1):
        sure = [label for label, found in per_class[name].items() if found["verdict"] != NOISE]
        chart = comparison_plots.candlestick(classes, sizes, reference, after, sure)
        plots[f"{comparison_plots.CANDLESTICK}{place}"] = chart
    return plots


def _write(
    folder: Path,
    result: dict[str, Any],
    answers: Mapping[str, Answers],
    trained: Mapping[str, int],
    warnings: list[str],
) -> dict[str, Any]:
    for warning in warnings:
        log.warning(warning)
    sentences = {
        name: _sentence(name, result["reference"], differences)
        for name, differences in result["differences"].items()
    }
    result = result | {"sentences": sentences, "caveat": _CAVEAT, "warnings": warnings}
    plots = _plots(answers, result["per_class_f1"], trained)
    save_plots(folder, plots, replacing=(comparison_plots.CANDLESTICK,))
    files.write_text(folder / "report.html", render("compare.html", result=result, plots=plots))
    files.write_json(folder / "comparison.json", result)
    return result
