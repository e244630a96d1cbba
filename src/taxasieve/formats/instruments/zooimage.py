"""ZooImage samples: a `.zid` archive, or its folder, with a `.zim` table for each fraction."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import digest
from taxasieve.formats.archives import Archive, open_images, unlisted_images, zipped_archives
from taxasieve.formats.instruments.samples import (
    all_samples,
    one_sample,
    position,
    warn_of_unused_patterns,
)
from taxasieve.formats.reader import Reader, Source, once_per_source, read_file, stamp_of
from taxasieve.formats.tables import values
from taxasieve.formats.text import decoded
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items
from taxasieve.store.sizes import sphere, spheroid

_TABLE = r"(?i)_dat\d\.zim$"
_SHARES = ("subpart", "cellpart", "replicates")


class ZooImage(Reader):
    names = ("zooimage",)
    open = staticmethod(open_images)

    def recognises(self, source: Source) -> bool:
        return bool(_archives(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        return all_samples((dataset for dataset, _ in _samples([source])), options)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        warn_of_unused_patterns(options, "ZooImage sample")
        for found, stamps in _samples(sources):
            stamp = digest(stamp_of(found.items), found.samples.write_csv(), stamps)
            read = partial(Dataset, found.items, found.samples, found.problems)
            yield Unit(f"ZooImage {found.samples['sample'][0]}", stamp, read, found.items.height)


@once_per_source
def _archives(source: Source) -> list[Archive]:
    root = source.path if source.path.is_dir() else source.path.parent
    tables = tuple(path.relative_to(root).as_posix() for path in source.paths(_TABLE))
    return [*([Archive(root, tables)] if tables else []), *zipped_archives(source, _TABLE)]


def _samples(sources: Sequence[Source]) -> Iterator[tuple[Dataset, list[object]]]:
    """Each sample, with the stamps of its images. A fraction that occurs twice is read once."""
    fractions: dict[str, dict[str, tuple[Archive, str, Source]]] = {}
    for source in sources:
        for archive in _archives(source):
            for table in archive.tables:
                label = re.sub(_TABLE, "", posixpath.basename(table))
                known = fractions.setdefault(label.rpartition("+")[0] or label, {})
                if known.setdefault(label, (archive, table, source))[:2] != (archive, table):
                    source.note(f"{label} is there more than once, and is read once.")
    members: dict[Archive, tuple[Source, list[str]]] = {}
    for sample, own in fractions.items():
        tables, volumes, notes, stamps = [make_items({})], set(), list[str](), []
        for label, (archive, table, source) in own.items():
            try:
                items, volume = _fraction(archive, table, label, notes)
            except (TaxasieveError, OSError) as error:
                notes.append(f"{label} is left out: {error}")
                items, volume = make_items({}), math.nan
            tables.append(items)
            volumes.add(volume)
            stamps += archive.stamps(items["member"].drop_nulls())
            source.use(items["path"])
            members.setdefault(archive, (source, []))[1].extend(items["member"].drop_nulls())
        yield _dataset(sample, pl.concat(tables), volumes, notes, archive.root / table), stamps
    for archive, (source, names) in members.items():
        for problem in unlisted_images(archive, pl.Series(names, dtype=pl.String), ".zim table"):
            source.note(problem)


def _dataset(
    sample: str, items: pl.DataFrame, volumes: set[float], notes: list[str], near: Path
) -> Dataset:
    volume = max(volumes) * 1e6 if len(volumes) == 1 and max(volumes) > 0 else None
    unknown = items["fraction"].has_nulls()
    notes += ["VolIni is missing, or differs between its fractions"] * (volume is None)
    notes += ["SubPart, CellPart or Replicates is missing, so give the fraction"] * unknown
    place = _described(sample, near).row(0, named=True)
    notes += filter(None, [place.pop("position_note")])
    facts = {"pending_ml" if unknown else "volume_ml": volume, "volume_source": volume and "VolIni"}
    return one_sample(items, notes, {"sample": sample, **place}, **facts, fraction_unknown=unknown)


def _sections(text: str, table: str, columns: Sequence[str]) -> tuple[dict[str, str], pl.DataFrame]:
    """The `key=value` lines of a file, and these `columns` of the section `table`, as text.

    `whole` says whether a row has as many cells as the header.
    """
    lines = [line for line in text.split("\n") if line.strip()]
    pairs = (line.partition("=") for line in lines if "\t" not in line)
    settings = {key.strip().lower(): value.strip() for key, _, value in pairs}
    starts = [place for place, line in enumerate(lines) if line.strip().lower() == f"[{table}]"]
    if not starts or len(section := lines[starts[0] + 1 :]) == 0:
        raise TaxasieveError(f"it has no [{table}] section")
    header = section[0]
    body = list(takewhile(lambda line: not re.fullmatch(r"\[\w+\]\s*", line), section[1:]))
    names = [name.strip(" !").lower() for name in header.rstrip().split("\t")]
    cells = pl.Series(body, dtype=pl.String).str.strip_chars_end().str.split("\t")
    places = {name: names.index(name) if name in names else 10**6 for name in columns}
    return settings, values.fields(cells, places, len(names))


def _fraction(
    archive: Archive, table: str, label: str, notes: list[str]
) -> tuple[pl.DataFrame, float]:
    """One scan's items, and the water filtered in cubic metres."""
    text = decoded(archive.read(table))
    settings, rows = _sections(text, "data", ("item", "area", "major", "minor"))
    names = (*_SHARES, "volini", "pixsize")
    given = pl.select(values.positive(pl.lit(settings.get(n, ""))).alias(n) for n in names)
    *shares, volume, pixel = given.fill_null(math.nan).row(0)
    number = pl.col("item").cast(pl.UInt32, strict=False)
    sound = (pl.col("whole") & number.is_not_null() & number.is_first_distinct()).fill_null(False)
    if len(odd := rows.filter(~sound)["item"]):
        notes.append(f"malformed lines in {label}'s table: {listing(odd.str.head(12), 3)}")
    area, major, minor = (
        pl.when(sound)
        .then(values.positive(pl.col(name), fills=False) / pixel**power)
        .fill_nan(None)
        for name, power in (("area", 2), ("major", 1), ("minor", 1))
    )
    start = posixpath.join(posixpath.dirname(table), f"{label}_")
    suffix = ".png" if any(archive.sizes(f"{start}{n}.png" for n in rows["item"][:9])) else ".jpg"
    line = pl.format("line{}", pl.int_range(pl.len()) + 1)
    items = rows.select(
        id=f"{label}_" + pl.when(sound).then(number.cast(pl.String)).otherwise(line),
        reader=pl.lit("zooimage"),
        member=pl.when(sound).then(start + number.cast(pl.String) + suffix),
        error=pl.when(~sound).then(pl.lit("its line in the .zim file is malformed")),
        fraction=pl.lit(math.prod(shares)).fill_nan(None),
        pixel_um=pl.lit(pixel * 1000).fill_nan(None),
        area_px=area,
        major_px=major,
        minor_px=minor,
        biovolume_px=pl.coalesce(spheroid(major, minor), sphere(area)),
        size_source=pl.when(area.is_not_null()).then(pl.lit("ZooImage table, as a spheroid")),
    )
    return make_items(items.with_columns(path=archive.path_of(pl.col("member")))), volume


def _described(sample: str, near: Path) -> pl.DataFrame:
    """A row of time and place, from the nearest Description.zis. The name has the date too."""
    columns = ("label", "date", "time", "timezone", "latitude", "longitude", "depthmin", "depthmax")
    row = pl.DataFrame([dict.fromkeys(columns)], dict.fromkeys(columns, pl.String))
    for folder in reversed(near.parents[:4]):
        with suppress(OSError, TaxasieveError):
            text = decoded(read_file(folder / "Description.zis"))
            _, listed = _sections(text, "samples", columns)
            row = own.head(1) if (own := listed.filter(label=sample)).height else row
    day = pl.coalesce(
        each.str.extract(r"(\d{4}-\d\d-\d\d)").str.to_datetime(
            "%Y-%m-%d", time_unit="us", time_zone="UTC", strict=False
        )
        for each in (pl.col("date"), pl.lit(sample))
    )
    zone = values.number(pl.col("timezone").str.extract(r"([-+]?\d\d?(?:\.\d+)?)$")).fill_null(0)
    clock = values.clock(pl.col("time").replace("", None)) - pl.duration(minutes=zone * 60)
    north, east = values.degrees(pl.col("latitude"), 90), values.degrees(pl.col("longitude"), 180)
    return row.select(
        time=pl.coalesce(day + clock, day),
        **position(north, east),
        depth_min_m=values.depth(pl.col("depthmin")),
        depth_max_m=values.depth(pl.col("depthmax")),
    )
