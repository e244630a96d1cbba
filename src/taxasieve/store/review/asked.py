"""The latest list of `taxasieve ask`, for the review page. Deleting it loses no label."""

from pathlib import Path

import polars as pl

from taxasieve.core.files import write_parquet
from taxasieve.store.review.decisions import REVIEW_FOLDER


def _path(results: Path) -> Path:
    return results / REVIEW_FOLDER / "asked.parquet"


def save_asked(results: Path, ids: pl.Series) -> None:
    write_parquet(_path(results), ids.to_frame("id"))


def asked_ids(results: Path) -> tuple[str, ...]:
    path = _path(results)
    return tuple(pl.read_parquet(path.read_bytes())["id"]) if path.exists() else ()
