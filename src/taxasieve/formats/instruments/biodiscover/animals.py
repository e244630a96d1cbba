"""Tells which photographs show one animal, wherever people have put them.

A photograph's name holds the specimen's name and the millisecond. The name alone is not enough:
each taxon's folder numbers its specimens anew, and so does a sample that is begun again.
"""

import re
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taxasieve.formats.images.companions import same_bytes
from taxasieve.formats.images.drawings import is_same_picture, passing
from taxasieve.formats.reader import Source

SETTINGS = re.compile(r"Expo_\d+_Ap_[\d.,]+")
CAMERA = r"(?i)^cam(era)?[ _-]?[12]$"
_SPLIT = r"(?i)^(train|val|valid|validation|test)$"
_MOMENT = r"(\d{4}[-_]\d\d[-_]\d\d(?:-\d\d){3})-\d{3}\.\w+$"
# An animal sinks past the cameras in seconds, and its name cannot be given again as quickly.
_PAUSE = timedelta(seconds=30)
_FACTS = ("species", "time", "station", "latitude", "longitude", "note")


class Place(NamedTuple):
    """What a photograph's path says about its animal.

    `sample`, `taxon` and `settings` are known if it lies where the instrument put it. Otherwise the
    folder `sorted_into` is its sample. Photographs with one name and `holder` are of one animal.
    """

    sample: str | None
    taxon: str | None
    settings: str | None
    sorted_into: str
    holder: str


def place_of(source: Source, folder: Path, name: str, species: str | None, alone: bool) -> Place:
    """The place of the specimen `name` in a folder. It is `alone` if there is no other."""
    sample = name.rpartition("_")[0]
    holder = folder.parent if re.match(CAMERA, folder.name) else folder
    own = next((up for up in (holder, holder.parent) if is_named_after(up.name, name)), None)
    if own is None and alone and holder.parent.name == sample != holder.name:
        own = holder
    home = own.parent if own else holder
    # Further folders may have been made inside the sample's.
    samples = (up for up in (home, *home.parents) if up.name == sample)
    home = next((up for up in samples if SETTINGS.fullmatch(up.parent.parent.name)), home)
    inside = home.is_relative_to(source.path) and source.id_start(home)[:-1]
    parts = (part for part in (own or holder).parts if not re.match(_SPLIT, part))
    where = inside or home.name, "/".join(parts)
    settings = home.parent.parent.name if SETTINGS.fullmatch(home.parent.parent.name) else None
    if not (settings or home.name == sample):
        return Place(None, None, None, *where)
    taxon = home.parent.name if settings or home.parent.name == species else None
    return Place(home.name, taxon, settings, *where)


def is_named_after(folder: str, specimen: str) -> bool:
    """As `K1_1`, `K1_1 - Copy` and `K1_1_damaged` are, and `K1_10` is not."""
    return specimen in folder and bool(
        re.search(rf"(?<![^\W_]){re.escape(specimen)}(?!\d)", folder)
    )


def _originals_first(rows: pl.DataFrame) -> pl.DataFrame:
    unplaced = (pl.col(each).is_null() for each in ("settings", "taxon", "sample"))
    moved = pl.col("taxon").ne_missing(pl.col("species"))
    return rows.sort(*unplaced, moved, pl.col("folder").str.len_chars(), maintain_order=True)


def copies_among(rows: pl.DataFrame) -> dict[str, str]:
    """The path of each file that has the name and the bytes of another, with that one's path."""
    namesakes = _originals_first(rows.filter(pl.len().over("name", "file") > 1))
    copies = {}
    for paths in namesakes.group_by("name", "file", maintain_order=True).agg("path")["path"]:
        originals: list[str] = []
        for path in paths:
            if original := next((each for each in originals if same_bytes(path, each)), None):
                copies[path] = original
            else:
                originals.append(path)
    return copies


def with_animals(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `animal`, which is unique. All photographs of one get its place and its sheet."""
    moment = pl.col("file").str.extract(_MOMENT).str.replace_all(r"\D", "")
    moment = moment.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    ordered = _originals_first(rows)
    lots = ordered.group_by("holder", "name", maintain_order=True).agg(
        pl.col("taxon", "time", "station", "sorted_into").drop_nulls().first(),
        "file",
        "path",
        animal=(pl.col("start") + pl.col("name")).first(),
        first=moment.min(),
        last=moment.max(),
    )
    joined = _joined(lots.filter(pl.col("name").is_duplicated()).drop_nulls("first"))
    lots = lots.select("holder", "name", pl.col("animal").replace(joined))
    shared = ["sample", "taxon", "settings", "sorted_into", *_FACTS]
    known = (
        ordered.join(lots, ["holder", "name"], maintain_order="left")
        .with_columns(pl.col(shared).drop_nulls().first().over("animal"))
        .select("path", "animal", *shared)
    )
    return rows.drop(shared).join(known, "path", maintain_order="left")


def _joined(lots: pl.DataFrame) -> dict[str, str]:
    """Give one `animal` to the lots (a name in a folder) that were photographed at one time."""
    animals = defaultdict[str, list[list[dict[str, Any]]]](list)
    for lot in lots.with_row_index("order").sort("first", "order").iter_rows(named=True):
        namesakes = animals[lot["name"]]
        same = (each for each in namesakes if _continues(lot, each))
        if (animal := next(same, None)) is None:
            namesakes.append(animal := [])
        animal.append(lot)
    return {
        lot["animal"]: min(animal, key=lambda each: each["order"])["animal"]
        for namesakes in animals.values()
        for animal in namesakes
        for lot in animal
    }


def _continues(lot: dict[str, Any], earlier: list[dict[str, Any]]) -> bool:
    """Whether a lot shows the animal of these earlier lots of its name."""
    if lot["first"] - max(each["last"] for each in earlier) > _PAUSE:
        return False
    for fact in ("taxon", "time", "station"):
        if len({each[fact] for each in (lot, *earlier)} - {None}) > 1:
            return False
    if any(each["sorted_into"] == lot["sorted_into"] for each in earlier):
        return True
    # In another class or sample, a different picture under the same file name is another animal.
    paths = {
        f: path for each in earlier for f, path in zip(each["file"], each["path"], strict=True)
    }
    pairs = [(p, paths[f]) for f, p in zip(lot["file"], lot["path"], strict=True) if f in paths]
    return not pairs or bool(passing(Path(), pairs, is_same_picture))
