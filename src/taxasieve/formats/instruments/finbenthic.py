"""FIN-Benthic2 as it is downloaded: `Images/<specimen>/<image>` and a table of ten splits."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.reader import Reader, Source
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.image_tables import read_splits, split_column
from taxasieve.formats.tables.sheets import ROW, column_key
from taxasieve.formats.tables.taxonomy_table import build_taxonomy
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

_TABLE = "Machine_learning_splits.txt"
_RANKS = ["order", "family", "genus", "species"]


def _find(path: Path) -> Path | None:
    """The table of splits, if `path` is that table, its folder `IDA`, or the folder above."""
    places = (path, path / _TABLE, path / "IDA" / _TABLE)
    return next((place for place in places if place.name == _TABLE and place.is_file()), None)


class FinBenthic(Reader):
    def recognises(self, source: Source) -> bool:
        return _find(source.path) is not None

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Read the table with the split numbered `options.fold`."""
        path = _find(source.path) or source.path
        table = _read_rows(path, options.fold)
        specimens = cells.filled(table, "tunnus", path)
        ids = "Images/" + specimens + "/" + cells.filled(table, "img_id", path)
        items = {
            "id": ids,
            "path": f"{path.resolve().parent.as_posix()}/" + ids,
            "label": cells.filled(table, "class", path),
            "specimen": specimens,
            "split": read_splits(table, table.columns[-1], path),
        }
        lineages = table.rename({"class": "label", **{f"class_{rank}": rank for rank in _RANKS}})
        distinct = lineages.unique(["label", *_RANKS], keep="first", maintain_order=True)
        return Dataset(make_items(items), taxonomy=build_taxonomy(distinct, _RANKS, path))

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """A unit belongs to the table, whichever of its folders was named."""
        tables = [Source(_find(each.path) or each.path, each.prefix) for each in sources]
        return super().units(tables, options)


def _read_rows(path: Path, fold: int) -> pl.DataFrame:
    """The columns that are needed, with the chosen split last."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(map(str.strip, file), delimiter=" ", skipinitialspace=True)
        header = [column_key(name) for name in next(rows, [])]
        names = ["tunnus", "img_id", "class", *(f"class_{rank}" for rank in _RANKS)]
        names.append(split_column(header, fold, path) or "split1")
        if missing := [name for name in names if name not in header]:
            raise TaxasieveError(f"{path} has no column {listing(missing)}. Download it again.")
        # R writes a row number before each row and no name for it, so count from the end.
        places = [header.index(name) - len(header) for name in names]
        kept = []
        for row in filter(None, rows):
            if len(row) - len(header) not in (0, 1):
                raise TaxasieveError(
                    f"{path}, row {rows.line_num} has {len(row)} fields, but the header has "
                    f"{len(header)}. Download it again."
                )
            kept.append((rows.line_num, *(row[place] or None for place in places)))
    return pl.DataFrame(kept, {ROW: pl.UInt32, **dict.fromkeys(names, pl.String)}, orient="row")
