"""A table of annotations that EcoTaxa imports."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.core.files import atomic, guard_formulas
from taxasieve.formats.instruments.ecotaxa.archive import FOLDER_READER, OWN_COLUMN, ZIP_READER
from taxasieve.store.items import LISTED_SCHEMA

_OPTIONAL: dict[str, pl.DataType | type[pl.DataType]] = {
    "confidence": pl.Float32,
    "person": pl.String,
    "decided": pl.Datetime("us", "UTC"),
    **LISTED_SCHEMA,
}
HOW_TO_IMPORT = (
    "In EcoTaxa, import it with 'Update metadata' and 'Allow update of classification data'. "
    "Without the second, EcoTaxa ignores the categories and says nothing."
)


def heading(is_number: dict[str, bool]) -> bytes:
    """A table's rows of names and of types. Without the byte order mark, EcoTaxa reads Latin-1."""
    types = ("[f]" if each else "[t]" for each in is_number.values())
    return codecs.BOM_UTF8 + ("\t".join(is_number) + "\n" + "\t".join(types) + "\n").encode()


def write_table(
    path: Path, tables: Iterable[pl.DataFrame], status: Literal["predicted", "validated"]
) -> None:
    """Write a row for each image in a stream of tables.

    Each has the item columns `id`, `view`, `reader`, `member` and `sample`, and `category`. It may
    have those of `LISTED_SCHEMA`; `confidence` for the status `predicted`; and for `validated`,
    `person` and `decided` (a UTC time).
    """
    reader, decided = pl.col("reader"), pl.col("decided").dt
    columns = {
        "object_id": pl.col("id"),
        "img_file_name": pl.when(reader.is_in([FOLDER_READER, ZIP_READER]))
        .then(pl.col("member").str.replace(r"(?i)^.*\.zip/", ""))
        .when(reader.is_in(["ifcb", "flowcam"]))
        .then(pl.col("id") + ".png")
        .otherwise("id"),
        "img_rank": pl.coalesce("img_rank", "view"),
        "sample_id": pl.coalesce("listed_sample", "sample"),
        "object_annotation_category": pl.col("category"),
        "object_annotation_status": pl.lit(status),
    }
    # An empty cell would erase the score that an earlier import gave.
    if status == "predicted":
        columns[OWN_COLUMN] = pl.col("confidence")
    else:
        columns |= {
            "object_annotation_person_name": pl.col("person"),
            "object_annotation_date": decided.to_string("%Y%m%d"),
            "object_annotation_time": decided.to_string("%H%M%S"),
        }
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(heading({name: name in ("img_rank", OWN_COLUMN) for name in columns}))
        for table in tables:
            if table.is_empty():
                continue
            absent = {n: pl.lit(None, t) for n, t in _OPTIONAL.items() if n not in table.columns}
            rows = guard_formulas(table.with_columns(**absent).select(**columns))
            text = rows.write_csv(separator="\t", include_header=False, float_precision=4)
            file.write(text.encode())
