"""Fills in a table of taxa with their accepted names in WoRMS."""

from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.formats.tables import cells
from taxasieve.formats.tables.counting.count_tables import EVERY
from taxasieve.formats.tables.origins import MemoryTable, Origin
from taxasieve.formats.tables.reading import ROW, read_table
from taxasieve.prediction.model_folder import open_model
from taxasieve.publishing import worms
from taxasieve.store.items import OTHER
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import DECIDED
from taxasieve.store.review.reviewed import is_results, labels_of, open_reviewed

_PLACING = ("kingdom", "taxon_rank")
_FILLED = (
    "scientific_name",
    "scientific_name_id",
    *_PLACING,
    "worms_match",
    "worms_candidates",
    "worms_asked",
)


def taxa_of(source: Origin) -> pl.DataFrame:
    """A table of taxa as text, or the `label` of each class of a run or a results folder."""
    if isinstance(source, MemoryTable) or (source.is_file() and source.suffix.lower() != ".zip"):
        table = read_table(source, ["label"])
        return table.with_columns(cells.filled(table, "label", source)).drop(ROW).cast(pl.String)
    if not is_results(source):
        return pl.DataFrame({"label": open_model(source).manifest.classes})
    results = open_reviewed(source)
    changes = class_changes(Decisions(results.folder))
    classes = results.manifest.classes * (results.manifest.kind != "exploration")
    known = filter(None, (changes.get(name, name) for name in classes))
    decided = labels_of(results, marks=False).filter(DECIDED)["label"]
    labels = dict.fromkeys([*known, *decided.drop_nulls().unique().sort()])
    return pl.DataFrame({"label": list(labels)}, {"label": pl.String})


def with_names(table: pl.DataFrame, cache: Path, service: str) -> pl.DataFrame:
    """The table with what WoRMS says of each taxon. Its replies are kept in the file `cache`."""
    rows = table.with_columns(pl.lit(None, pl.String).alias(n) for n in _FILLED if n not in table)
    asked = {
        number: name
        for number, row in enumerate(rows.iter_rows(named=True))
        if (name := _to_ask(row))
    }
    answers = worms.look_up(list(asked.values()), cache, service)
    filled = [
        _answered(row, asked[number], answers[asked[number]]) if number in asked else row
        for number, row in enumerate(rows.iter_rows(named=True))
    ]
    return pl.DataFrame(filled, rows.schema)


def _to_ask(row: dict[str, Any]) -> str:
    """The name to look up. A row that has an id is looked up only for its kingdom and rank."""
    if not row["scientific_name_id"]:
        nameless = row["label"] in (EVERY, OTHER)
        return "" if nameless else worms.as_asked(row["scientific_name"] or row["label"])
    return "" if all(map(row.get, _PLACING)) else worms.as_asked(row["scientific_name"] or "")


def _answered(row: dict[str, Any], name: str, answer: worms.Answer) -> dict[str, Any]:
    if row["scientific_name_id"]:
        found = worms.placing(row["scientific_name_id"], answer)
    else:
        found = {"worms_candidates": None} | worms.verdict(name, answer)
    return row | found | {column: row[column] for column in _PLACING if row[column]}
