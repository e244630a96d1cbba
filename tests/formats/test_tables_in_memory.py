"""A Polars or pandas table reads as it does once it is saved."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from taxasieve import TaxasieveError
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.class_table import read_class_table
from taxasieve.formats.tables.counting.count_tables import read_samples, read_taxa
from taxasieve.formats.tables.importance import read_importance
from taxasieve.formats.tables.origins import SAVED, origin_of, save_table
from taxasieve.formats.tables.prediction_tables import (
    Columns,
    holds_counts,
    read_counts,
    read_predictions,
)
from taxasieve.formats.tables.reading import ROW, read_table
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.items import ReadOptions

NOON = datetime(2024, 2, 1, 12, tzinfo=UTC)
ITEMS = pl.DataFrame({"id": ["x", "y"], "label": ["a", "b"]})
READERS = {
    "samples": (
        {"sample": ["s1", "s2"], "Volume (L)": [1.125, None], "time": [NOON, None]},
        lambda given: read_samples(given, ["s1", "s2"]).rows(),
    ),
    "taxa": (
        {"label": ["a", "b"], "living": [True, None], "scientific_name_id": [104251, None]},
        lambda given: read_taxa(given, ["a", "b"]).rows(),
    ),
    "taxonomy": ({"label": [1, 2], "family": ["F", "F"], "genus": ["G", None]}, read_taxonomy),
    "importance": (
        {"label": ["a", "b"], "importance": [2.5, 1e-7]},
        lambda given: read_importance(given, "abc"),
    ),
    "classes": (
        {"label": ["a", None], "id": [None, "y"], "new_label": ["c", "drop"]},
        lambda given: read_class_table(given, ITEMS),
    ),
    "predictions": (
        {"label": [1, 2, None], "score_1": [0.9, 0.3, 0.5], "score_2": [0.1, 0.7, 0.5]},
        lambda given: (
            holds_counts(given, Columns()),
            read_predictions(given, Columns())[0].rows(),
        ),
    ),
    "counts": (
        {"label": ["a", "b"], "tp": [5, 1000], "fp": [1, 2], "fn": [2, 1], "tn": [1000, 5]},
        lambda given: (holds_counts(given, Columns()), read_counts(given, Columns())[0].rows()),
    ),
    "images": (
        {"image": ["a/1.png", "2.png"], "label": [3, None], "time": [date(2024, 2, 1), None]},
        lambda given: read_dataset(given, ReadOptions()).items.rows(),
    ),
    "answers": (
        {"id": ["x", "y"], "label": ["a", None]},
        lambda given: read_table(origin_of(given, "answer"), ["id", "label"]).drop(ROW).rows(),
    ),
}
FORMS = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pandas": pd.DataFrame,
    "indexed": lambda columns: pd.DataFrame(columns).set_index(next(iter(columns))),
    "index kept": lambda columns: pd.DataFrame(columns).set_index(list(columns)[:2], drop=False),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda columns: pd.DataFrame(columns).astype("category"),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_what_it_does_for_the_saved_table(reader, tmp_path, monkeypatch):
    columns, read = READERS[reader]
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    pl.DataFrame(columns).write_parquet("t.parquet")
    expected = read("t.csv")
    assert read(Path("t.parquet")) == expected
    for name, form in FORMS.items():
        assert read(form(columns)) == expected, name


def test_pandas_cells_of_mixed_types_and_every_kind_of_gap():
    mixed = [1, "b", 2.0, Path("c"), None, np.nan, pd.NA, pd.NaT]
    table = read_table(origin_of(pd.DataFrame({"n": range(8), 7: mixed}), "test"), ["7"])
    assert cells.labels(table["7"]).to_list() == ["1", "b", "2", "c", None, None, None, None]


@pytest.mark.parametrize("zone", ["Europe/Helsinki", "America/St_Johns", "dateutil/Asia/Tokyo"])
def test_time_zones(zone):
    moments = [
        pd.Series([NOON]).dt.tz_convert(zone),
        pd.Series([NOON]).dt.as_unit("ns").dt.tz_localize(None),
        [NOON.astimezone(timezone(-timedelta(hours=3, minutes=30)))],
    ]
    tables = [pd.DataFrame({"sample": ["s"], "time": each}) for each in moments]
    time = pl.Series([NOON]).dt.convert_time_zone(zone.removeprefix("dateutil/"))
    for table in (*tables, pl.DataFrame({"sample": ["s"], "time": time})):
        assert read_samples(table, ["s"])["time"].item() == NOON


def test_polars_objects_and_categories(tmp_path):
    table = pl.DataFrame(
        {"image": [tmp_path / "a.png"], "label": pl.Series(["x"], dtype=pl.Enum("x"))}
    )
    items = read_dataset(table, ReadOptions()).items
    assert items["path", "label"].row(0) == ((tmp_path / "a.png").as_posix(), "x")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            pd.DataFrame({"label": ["a", "b"], "importance": [1, "much"]}, index=[7, 9]),
            r"<importance table>, row 1 \(counted from 0\): 'much' in column 'importance' is not",
        ),
        (pd.DataFrame([["a", 1]]), "has no column 'label', 'importance'. Its columns are '0', '1'"),
        (
            pd.DataFrame([["a", 1, 2]], columns=["label", "importance", "importance"]),
            "two columns named 'importance'",
        ),
        (pl.DataFrame(), "It is empty"),
        (pd.DataFrame(columns=["label", "importance"]), "has no rows"),
        ({"a": 2}, "of the type dict. Give a path"),
        (pd.Series({"a": 2}), "of the type Series"),
    ],
)
def test_mistakes_are_explained(table, message):
    with pytest.raises(TaxasieveError, match=message):
        read_importance(table, "ab")


def test_a_saved_table_finds_its_images_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = origin_of(pd.DataFrame({"image": ["a/1.png"], "label": ["x"]}), "image")
    items = read_dataset(table, ReadOptions()).items
    assert items["id", "path"].row(0) == ("a/1.png", (tmp_path / "a/1.png").as_posix())
    saved = save_table(table, tmp_path / "run" / f"{SAVED}1" / "images.parquet")
    monkeypatch.chdir(saved.parent)
    assert read_dataset(saved, ReadOptions()).items.equals(items)
    (unit,) = list_units([saved], ReadOptions())
    assert unit.read().items["id", "path"].equals(items["id", "path"])


def test_pandas_is_never_imported():
    program = (
        "import sys, polars; from taxasieve.formats.tables.importance import read_importance;"
        "read_importance(polars.DataFrame({'label': ['a'], 'importance': [2]}), 'a');"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
