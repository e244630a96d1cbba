"""A table of images: `image`, and optionally their labels and other facts."""

import os
import re
import unicodedata

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats import naming
from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES
from taxasieve.formats.images.depths import white_among
from taxasieve.formats.images.pages import with_pages
from taxasieve.formats.reader import Reader, Source, read_file
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import MemoryTable, Origin, image_folder, origin_of
from taxasieve.formats.tables.reading import read_header, read_table
from taxasieve.formats.tables.sheets import ROW, column_key
from taxasieve.store.items import Dataset, ReadOptions, make_items

_SPLIT_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_UNPACK = "Unpack it and give the folder."
_ARCHIVES = {
    ".zip": "has no table named ecotaxa*.tsv, and only EcoTaxa's and ZooImage's archives are read "
    f"from zip files. {_UNPACK}",
    ".zid": f"has no _dat1.zim table. {_UNPACK}",
    ".zidb": "is an R database. Convert it with zidbToZid in R's zooimage package.",
    **dict.fromkeys((".tar", ".tgz", ".gz", ".7z", ".rar"), f"is an archive. {_UNPACK}"),
    **dict.fromkeys(VIDEO_SUFFIXES, "is a video. Give it to `taxasieve extract` first."),
}
_MEASURED = ("latitude", "longitude", "depth_m", "pixel_um")


class ImageTable(Reader):
    """An image's path is relative to the table, unless it is absolute."""

    def recognises(self, source: Source) -> bool:
        return source.path.is_file()

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        if advice := _ARCHIVES.get(source.path.suffix.lower()):
            raise TaxasieveError(f"{source.path} {advice}")
        return read_image_table(origin_of(source.path, "image"), options)


def read_image_table(origin: Origin, options: ReadOptions) -> Dataset:
    items, problems = _read_items(origin, options)
    white = white_among(items["path"], read_file)
    items = with_pages(items.with_columns(white=pl.lit(white, pl.Float32)))
    return Dataset(items, naming.samples_of(items), problems)


def individuals_of(origin: MemoryTable, paths: pl.Series, rule: str | None) -> dict[str, pl.Series]:
    """The `specimen` and `sample` of each row, where they are known. `rule` is a model's."""
    wanted = {"specimen", "sample", column_key(rule or "specimen")}
    own = {key: each for each in origin.rows if (key := column_key(each.name)) in wanted}
    table = pl.DataFrame(own).select(cells.trimmed(pl.all()))
    asked = {"specimen": _specimen_rule(table, ReadOptions(rule, specimen_may_miss=True))}
    found = {x: _facts(table, paths, x, asked.get(x), origin) for x in ("specimen", "sample")}
    return {role: names for role, names in found.items() if names is not None}


def read_splits(table: pl.DataFrame, column: str, origin: Origin) -> pl.Series:
    """A column as train, val and test, however these are spelled."""
    fix = "is not a split. Write train, val or test."
    return cells.choices(table, column, origin, _SPLIT_SPELLINGS, fix)


def split_column(columns: list[str], fold: int, origin: Origin) -> str | None:
    """`split`, or the one of `split1`, `split2`... that `fold` asks for."""
    numbered = {int(m[1]): m[0] for c in columns if (m := re.fullmatch(r"split_?(\d+)", c))}
    if fold == 1 and ("split" in columns or not numbered):
        return "split" if "split" in columns else None
    if fold not in numbered:
        has = f"It has {listing(numbered.values(), 12)}" if numbered else "Leave out --fold"
        raise TaxasieveError(f"{origin} has no column 'split{fold}'. {has}.")
    return numbered[fold]


def _read_items(origin: Origin, options: ReadOptions) -> tuple[pl.DataFrame, tuple[str, ...]]:
    split = split_column(read_header(origin, ["image", "label"]), options.fold, origin)
    asked = [name for name in (split, options.specimen, options.sample, options.time) if name]
    optional = ["label", "specimen", "sample", "time", "site", *_MEASURED, *asked]
    table = read_table(origin, ["image"], optional, numbers=_MEASURED)
    ids = cells.filled(table, "image", origin).str.replace_all("\\", "/", literal=True)
    ids = ids.str.replace(r"^(\./)+", "")
    fix = "is not the name of a file. Remove the row, or correct the name."
    cells.refuse_rows(table, ids.str.contains(r"[\x00-\x1f]"), "image", origin, fix)
    absolute = pl.col("id").str.contains(r"^(/|[A-Za-z]:/)")
    base = image_folder(origin).as_posix().rstrip("/") + "/"
    accented = ids.filter(ids.str.contains(r"[^\x00-\x7f]"))
    ids = ids.replace({name: _as_on_disk(name, base) for name in accented})
    items = pl.DataFrame({"id": ids, ROW: table[ROW]}).with_columns(
        path=pl.when(absolute).then("id").otherwise(base + pl.col("id")),
        label=cells.labels(table["label"]) if "label" in table else None,
        specimen=_facts(table, ids, "specimen", _specimen_rule(table, options), origin),
        sample=_facts(table, ids, "sample", options.sample, origin),
        time=_facts(table, ids, "time", options.time, origin),
        site=cells.labels(table["site"]) if "site" in table else None,
        split=read_splits(table, split, origin) if split else None,
        **{name: cells.ranged(table, name, origin) for name in _MEASURED if name in table},
    )
    if "depth_m" in items:
        items = items.with_columns(depth_min_m="depth_m", depth_max_m="depth_m")
    naming.require_matches(items, options)
    return _without_repeats(items, origin)


def _as_on_disk(name: str, base: str) -> str:
    """macOS may write an accent apart from its letter, and elsewhere that is another file name."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError as error:
        fix = "Set the environment variable PYTHONUTF8=1, and run the command again."
        raise TaxasieveError(f"This computer's locale cannot spell '{name}'. {fix}") from error
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return next((each for each in spellings if os.path.exists(os.path.join(base, each))), name)


def _specimen_rule(table: pl.DataFrame, options: ReadOptions) -> str | None:
    """A model's rule gives way to a column `specimen`, and may name one that the table lacks."""
    rule = options.specimen
    if not (rule and options.specimen_may_miss) or column_key(rule) in table:
        return rule
    return None if "specimen" in table or naming.is_plain_word(rule) else rule


def _facts(
    table: pl.DataFrame, ids: pl.Series, role: str, asked: str | None, origin: Origin
) -> pl.Series | None:
    """The specimens, samples or times: from the column asked for, a regex, or the usual column."""
    column = column_key(asked or role)
    if column in table:
        if role == "time":
            return cells.times(table, column, origin)
        return cells.labels(table[column]) if role == "specimen" else cells.names(table[column])
    if asked is None:
        return None
    if naming.is_plain_word(asked):
        raise TaxasieveError(
            f"{origin} has no column '{asked}' for --{role}. "
            f"Its columns are {listing(read_header(origin, ['image']), 12)}."
        )
    return naming.capture(ids, asked, role)


def _without_repeats(items: pl.DataFrame, origin: Origin) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Keep one of several equal rows, and refuse rows that disagree about one image."""
    distinct = items.unique(items.drop(ROW).columns, keep="first", maintain_order=True)
    clashes = distinct.filter(pl.col("id").is_duplicated())
    if clashes.height:
        image = clashes["id"][0]
        first, second = clashes.filter(pl.col("id") == image)[ROW][:2]
        raise TaxasieveError(
            f"{origin}, rows {first} and {second} say different things about '{image}'. "
            "Keep one of them."
        )
    repeats = items.height - distinct.height
    note = f"{origin.name} repeats {repeats:,} of its rows. Each image is used once."
    return make_items(distinct), (note,) if repeats else ()
