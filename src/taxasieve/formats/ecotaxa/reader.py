"""EcoTaxa archives as items and samples. The images of one object share its id."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

import polars as pl

from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import digest
from taxasieve.data.images import Pixels
from taxasieve.data.items import Dataset, ReadOptions, Unit, make_items, make_samples
from taxasieve.data.taxonomy import Taxonomy
from taxasieve.formats.ecotaxa.archive import FOLDER_READER, ZIP_READER, Archive, open_zipped_images
from taxasieve.formats.ecotaxa.discovery import find_archive
from taxasieve.formats.ecotaxa.scale_bar import remove_scale_bar
from taxasieve.formats.ecotaxa.table import parse_table
from taxasieve.formats.naming import capture, patterns_in, require_matches
from taxasieve.formats.reader import Loader, Reader, Source, open_image_file, stamp_of

_OBJECTS_PER_UNIT = 2000


class EcoTaxa(Reader):
    names = (FOLDER_READER, ZIP_READER)

    def recognises(self, source: Source) -> bool:
        return find_archive(source) is not None

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        (archive,) = filter(None, [find_archive(source)])
        return _read_archive(archive, options)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        return _list_units(list(filter(None, map(find_archive, sources))), options)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        return (open_zipped_images if path.lower().endswith(".zip") else open_image_file)(path)

    def trim(self, pixels: Pixels) -> Pixels:
        return remove_scale_bar(pixels)


def _read_archive(archive: Archive, options: ReadOptions) -> Dataset:
    """Read one archive, with its validated categories as labels and their hierarchy as taxonomy."""
    rows, problems = _read([archive], options)
    if not options.unvalidated and rows["label"].null_count() == rows.height:
        problems.append(
            f"No object in {archive.root} is validated, so none has a label. "
            "To take predicted and dubious categories as labels, add --unvalidated."
        )
    return Dataset(make_items(rows), _samples(rows), tuple(problems), _taxonomy(rows))


def _list_units(archives: Sequence[Archive], options: ReadOptions) -> Iterator[Unit]:
    """List each sample's objects in chunks. An object in several archives is listed once."""
    if not archives:
        return
    rows, problems = _read(archives, options)
    for problem in problems:
        log.warning(problem)
    samples = _samples(rows).partition_by("sample", as_dict=True)
    position = ((pl.col("view") == 0).cum_sum() - 1).over("sample")
    chunks = rows.group_by("sample", chunk=position // _OBJECTS_PER_UNIT, maintain_order=True)
    for (sample, _), chunk in chunks:
        items, known = make_items(chunk), samples[sample,]
        stamps = [
            archives[number].stamps(files["member"].drop_nulls())
            for (number,), files in chunk.group_by("archive", maintain_order=True)
        ]
        stamp = digest(stamp_of(items), known.write_csv(), stamps)
        yield Unit(f"EcoTaxa sample {sample}", stamp, partial(Dataset, items, known), items.height)


def _read(archives: Sequence[Archive], options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    tables, problems = [], []
    for number, archive in enumerate(archives):
        for name in archive.tables:
            try:
                rows = parse_table(archive.read_table(name), name, options)
            except (TaxasieveError, OSError) as error:
                problems.append(f"The table {name} in {archive.root} is left out: {error}.")
                continue
            if nameless := rows["id"].null_count():
                problems.append(f"{nameless:,} rows of {name} have no object_id and are left out.")
            tables.append(_located(rows.drop_nulls("id"), archive).with_columns(archive=number))
    if not sum(table.height for table in tables):
        roots = listing(archive.root for archive in archives)
        raise TaxasieveError(" ".join([f"There are no objects in {roots}.", *problems[:3]]))
    rows = _named(pl.concat(tables), options)
    return _objects(rows, problems), problems


def _located(rows: pl.DataFrame, archive: Archive) -> pl.DataFrame:
    path = pl.lit(str(archive.root))
    if not archive.zipped:
        path = (pl.lit(os.path.join(archive.root, "")) + pl.col("member")).fill_null(path)
    return rows.with_columns(
        pl.col("sample_id").fill_null(archive.root.stem if archive.zipped else archive.root.name),
        reader=pl.lit(ZIP_READER if archive.zipped else FOLDER_READER),
        path=path,
    )


def _named(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Take an option that names no column as a pattern on the id, then fill in the defaults."""
    for role, pattern in patterns_in(options):
        if role == "time" and pattern.lower() in ("object_date", "object_time"):
            continue
        if role == "time" or not rows[role].count():
            rows = rows.with_columns(capture(rows["id"], pattern, role))
    require_matches(rows, options)
    return rows.with_columns(
        specimen=pl.coalesce("specimen", "id"), sample=pl.coalesce("sample", "sample_id")
    )


def _objects(rows: pl.DataFrame, problems: list[str]) -> pl.DataFrame:
    """Drop repeated rows, put each object's images together by rank, and number them."""
    if len(clashes := rows.filter(pl.col("sample_id").n_unique().over("id") > 1)["id"].unique()):
        raise TaxasieveError(
            f"Different samples use the same object_id: {listing(clashes.sort())}. "
            "Give each object its own id, or read these tables one at a time."
        )
    # Exports rename image files, so between archives only the object's id tells a repeat.
    kept = (
        rows.with_columns(pl.col("label", "hierarchy").drop_nulls().first().over("id"))
        .filter(pl.col("archive") == pl.col("archive").min().over("id"))
        .unique(["id", "member"], keep="first", maintain_order=True)
    )
    if repeats := rows.height - kept.height:
        problems.append(
            f"{repeats:,} rows repeat an object that is already listed; it counts once."
        )
    ordered = kept.with_row_index("row").sort(pl.col("row").min().over("id"), "rank", "row")
    return ordered.with_columns(
        pl.col("sample", "specimen").first().over("id"), view=pl.int_range(pl.len()).over("id")
    )


def _samples(rows: pl.DataFrame) -> pl.DataFrame:
    """Each sample's time and water volume. One made of several EcoTaxa samples has their sum."""
    own = rows.group_by("sample", "sample_id", maintain_order=True).agg(
        pl.col("time").min(),
        volume=pl.col("volume_ml").max(),
        stated=pl.col("volume_ml").is_not_null().any(),
        unclear=(pl.col("volume_ml").drop_nulls().n_unique() > 1) | pl.col("unknown_share").any(),
    )
    known = (pl.col("stated") & ~pl.col("unclear")).all()
    note = "the volume is not used, since sample_tot_vol varies or acq_sub_part is blank"
    table = own.group_by("sample", maintain_order=True).agg(
        pl.col("time").min(),
        volume_ml=pl.when(known).then(pl.col("volume").sum()),
        volume_source=pl.when(known).then(pl.lit("sample_tot_vol")),
        note=pl.when((pl.col("stated") & pl.col("unclear")).any()).then(pl.lit(note)),
    )
    return make_samples(table)


def _taxonomy(rows: pl.DataFrame) -> Taxonomy | None:
    """EcoTaxa's levels have no names, and its branches differ in depth."""
    paths = rows.select("label", "hierarchy").drop_nulls().unique("label", keep="first")
    if paths.is_empty():
        return None
    known = {label: tuple(map(str.strip, path.split(">"))) for label, path in paths.rows()}
    lineages = {label: known.get(label, (label,)) for label in rows["label"].drop_nulls().unique()}
    depth = max(map(len, lineages.values()))
    ranks = tuple(f"level_{number}" for number in range(1, depth + 1))
    return Taxonomy(ranks=ranks, lineages=dict(sorted(lineages.items())))
