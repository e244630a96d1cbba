"""Any tool's table of predictions, and tables of one-vs-rest counts."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin, Table, origin_of
from taxasieve.formats.tables.reading import MAX_CLASSES, SCORE, read_header, read_table
from taxasieve.formats.tables.sheets import ROW, column_key

COUNTS = ("tp", "fp", "fn", "tn")
MAX_FOLDS = 1000
_IDS = ("id", "image", "image_path", "object_id", "path", "file", "filename")
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns. None takes the usual name, if the table has it."""

    truth: str | None = None
    predicted: str | None = None
    specimen: str | None = None
    fold: str | None = None
    scores: str | None = None


def holds_counts(given: Table, columns: Columns) -> bool:
    wanted = [columns.truth or "label", columns.predicted or "prediction", *COUNTS]
    header = read_header(origin_of(given, "prediction"), wanted)
    return len(set(COUNTS) & set(header)) >= 2 and not {"prediction", columns.predicted} & {*header}


def read_counts(given: Table, columns: Columns) -> tuple[pl.DataFrame, list[str]]:
    """A table of label, fold and `COUNTS`, and warnings about it."""
    origin = origin_of(given, "counts")
    label, fold = column_key(columns.truth or "label"), column_key(columns.fold or "fold")
    required = [label, *COUNTS, *([fold] if columns.fold else [])]
    table = read_table(origin, required, [fold], numbers=COUNTS)
    found = pl.DataFrame({"label": _labels(table, label, origin)}).with_columns(
        fold=_labels(table, fold, origin) if fold in table else pl.lit("1")
    )
    again = ~found.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    cells.refuse_rows(table, again, label, origin, "is there twice. Give folds a 'fold' column.")
    for name in COUNTS:
        # "1.234" would be a whole number with a thousands mark, and is refused here too.
        values = cells.numbers(table, name, origin)
        grouped = table[name].str.contains(r"\.000$") & (values < 1000)
        whole = (values % 1 == 0) & values.is_between(0, 1e12) & ~grouped
        fix = "is not a count. Write a whole number, without thousands marks."
        cells.refuse_rows(table, ~whole.fill_null(False), name, origin, fix)
        found = found.with_columns(values.cast(pl.Int64).alias(name))
    _check_sizes(found["label"].n_unique(), found, origin)
    if not (found["tp"] + found["fn"]).sum():
        raise TaxasieveError(f"{origin} counts no items: tp and fn are 0 in every row.")
    total = pl.sum_horizontal(COUNTS)
    adds_up = (total == (pl.col("tp") + pl.col("fn")).sum()).all() & (pl.sum("fp") == pl.sum("fn"))
    warnings = [
        "A table of counts does not say which images show the same specimen, so each image counts "
        "as one. If specimens have several images, the intervals are too narrow, and too many "
        "taxa are marked as trusted."
    ]
    if not found.group_by("fold").agg(ok=adds_up)["ok"].all():
        warnings.append(
            "The counts do not add up: every row should sum to the number of items, and the fp "
            "column to the fn column. Check for missing classes and swapped columns."
        )
    return found, warnings


def read_predictions(given: Table, columns: Columns) -> tuple[pl.DataFrame, list[str]]:
    """The table that `write_assessment` takes, and warnings about it.

    Without a column of predictions, the class with the highest score is the prediction.
    """
    origin = origin_of(given, "prediction")
    asked = {"label": columns.truth or "label", "prediction": columns.predicted}
    asked |= {"specimen": columns.specimen, "fold": columns.fold}
    names = {role: column_key(name or role) for role, name in asked.items()}
    if names["label"] == names["prediction"]:
        raise TaxasieveError("--truth and --predicted name the same column. Name two columns.")
    optional = [*names.values(), *_IDS, "sample", "confidence", "needs_review", "error"]
    required = [name for name in asked.values() if name]
    table = read_table(origin, required, optional, columns.scores or SCORE, ["confidence"])
    scored = [name for name in table.columns if name.startswith(SCORE) and name not in optional]
    if not scored and (columns.scores or names["prediction"] not in table):
        wanted = f"starts with '{columns.scores}'" if columns.scores else "is named 'prediction'"
        raise TaxasieveError(
            f"No column of {origin} {wanted}. Its columns are "
            f"{listing(read_header(origin, required), 12)}. Name the predictions with --predicted, "
            "or the start of the score columns with --scores."
        )
    table, warnings = _usable_rows(table, names, origin)
    spelled = _spelled_as_labels(table, names, scored)
    table, scored = table.rename(spelled), [spelled.get(name, name) for name in scored]
    for name in scored:
        cells.filled(table, name, origin)
        cells.refuse_rows(table, ~table[name].is_finite(), name, origin, "is not a usable score.")
    found = _answer_columns(table, names, scored, origin).hstack([table[name] for name in scored])
    return found, warnings + _check_labels(found, origin)


def _labels(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    names = cells.labels(table[column])
    cells.refuse_rows(table, names.is_null(), column, origin, "needs a value. Fill it in.")
    return names


def _spelled_as_labels(
    table: pl.DataFrame, names: dict[str, str], scored: list[str]
) -> dict[str, str]:
    """New names for score columns that spell just one label in another case or spacing.

    R, for one, turns "score_Baetis rhodani" into "score_Baetis.rhodani".
    """
    columns = [names[role] for role in ("label", "prediction") if names[role] in table]
    used = {SCORE + x for name in columns for x in cells.labels(table[name].unique()).drop_nulls()}
    alike = defaultdict(list)
    for name in used.symmetric_difference(scored):
        alike[re.sub(r"(?<=[^\W_])[\s_.-]+", "_", name.casefold())].append(name)
    pairs = (sorted(each, key=used.__contains__) for each in alike.values() if len(each) == 2)
    return {old: new for old, new in pairs if old not in used and new in used}


def _usable_rows(
    table: pl.DataFrame, names: dict[str, str], origin: Origin
) -> tuple[pl.DataFrame, list[str]]:
    unusable = {"no true label": cells.labels(table[names["label"]]).is_null()}
    if "error" in table and names["prediction"] in table:
        error, answer = (cells.names(table[name]) for name in ("error", names["prediction"]))
        failed = error.is_not_null() & answer.is_null()
        unusable["an error and no prediction"] = failed
    warnings = [
        f"Left out: {rows.sum():,} of {len(table):,} rows with {reason}, first row "
        f"{table[ROW].filter(rows)[0]}."
        for reason, rows in unusable.items()
        if rows.any()
    ]
    if warnings:
        table = table.filter(~pl.any_horizontal(*unusable.values()))
    if table.is_empty():
        raise TaxasieveError(f"No row of {origin} has both a true label and a prediction.")
    return table, warnings


def _answer_columns(
    table: pl.DataFrame, names: dict[str, str], scored: list[str], origin: Origin
) -> pl.DataFrame:
    found = {
        role: _labels(table, names[role], origin)
        for role in ("label", "prediction", "fold")
        if names[role] in table
    }
    if names["specimen"] in table:
        found["specimen"] = cells.labels(table[names["specimen"]])
        if "sample" in table and "sample" not in names.values():
            found["sample"] = table["sample"]
    if identifier := next((name for name in _IDS if name in table), None):
        found["id"] = table[identifier].str.replace_all("\\", "/", literal=True)
    if "prediction" not in found:
        ordered = sorted(scored)
        slices = table.select(table[name] for name in ordered).iter_slices(20_000)
        best = np.concatenate([part.to_numpy().argmax(axis=1) for part in slices])
        found["prediction"] = pl.Series(ordered).str.strip_prefix(SCORE).gather(best)
    if "needs_review" in table:
        fix = "must be true or false."
        found["needs_review"] = cells.choices(table, "needs_review", origin, _FLAGS, fix)
    if "confidence" in table:
        found["confidence"] = cells.numbers(table, "confidence", origin)
        outside = ~found["confidence"].is_between(0, 1.0001)
        fix = "must be from 0 to 1. Rescale the column, or rename it to leave it out."
        cells.refuse_rows(table, outside, "confidence", origin, fix)
    elif scored and (own := _own_probability(table, scored, found["prediction"])) is not None:
        found["confidence"] = own
    return pl.DataFrame(found)


def _own_probability(
    table: pl.DataFrame, scored: list[str], predicted: pl.Series
) -> pl.Series | None:
    """The score of each row's prediction, if the scores are probabilities."""
    places = (SCORE + predicted).replace_strict(scored, range(len(scored)), default=-1).to_numpy()
    own, total = np.zeros((2, len(table)))
    for place, name in enumerate(scored):
        scores = table[name].to_numpy()
        if scores.min() < 0:
            return None
        total += scores
        np.copyto(own, scores, where=places == place)
    return pl.Series(own) if places.min() >= 0 and np.abs(total - 1).max() < 0.05 else None


def _check_sizes(classes: int, table: pl.DataFrame, origin: Origin) -> None:
    folds = table["fold"].n_unique() if "fold" in table else 1
    for count, limit, what in ((classes, MAX_CLASSES, "classes"), (folds, MAX_FOLDS, "folds")):
        if count > limit:
            raise TaxasieveError(
                f"{origin} has {count:,} {what}, and the limit is {limit:,}. "
                "Check that the right columns are named."
            )


def _check_labels(table: pl.DataFrame, origin: Origin) -> list[str]:
    """Refuse truth, predictions and scores that name the classes in different ways."""
    true, predicted = (set(table[name].unique()) for name in ("label", "prediction"))
    scored = {name.removeprefix(SCORE) for name in table.columns if name.startswith(SCORE)}
    _check_sizes(len(true | predicted | scored), table, origin)
    for others, what in ((predicted, "predictions"), (scored, "score columns")):
        if others and not true & others:
            raise TaxasieveError(
                f"{origin}: the true labels ({listing(sorted(true), 3)}) and the {what} "
                f"({listing(sorted(others), 3)}) have no class in common. Use the same names."
            )
    warnings = []
    if scored and (unscored := sorted((true | predicted) - scored)):
        warnings.append(f"No score column for {listing(unscored)}: they get the lowest score.")
    labels = pl.Series(sorted(true | predicted))
    keys = labels.str.to_lowercase().str.replace_all(r"[\s_]+", " ")
    if alike := labels.filter(keys.is_duplicated()).to_list():
        warnings.append(
            f"{listing(alike, 6)} differ only in case or spacing, and count as different taxa."
        )
    keyed = table.select(pl.col("^(id|fold)$"))
    if "id" in keyed and (repeats := keyed.drop_nulls().is_duplicated().sum()):
        warnings.append(f"{repeats:,} rows share their id with another row. All of them count.")
    return warnings
