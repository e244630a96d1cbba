"""EcoTaxa archives as items and samples. The images of one object share its id."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import digest
from taxasieve.formats.archives import Archive, open_images, unlisted_images
from taxasieve.formats.images.depths import white_among
from taxasieve.formats.images.drawings import look_at
from taxasieve.formats.images.scale_bar import fixed_footer, remove_scale_bar
from taxasieve.formats.instruments.ecotaxa import objects, samples
from taxasieve.formats.instruments.ecotaxa.archive import FOLDER_READER, ZIP_READER, find_archives
from taxasieve.formats.instruments.ecotaxa.table import parse_table
from taxasieve.formats.instruments.ecotaxa.views import photographs
from taxasieve.formats.naming import capture, patterns_in, require_matches, sample_notes
from taxasieve.formats.reader import Reader, Source, stamp_of
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

_OBJECTS_PER_UNIT = 2000
_MAX_TABLE_BYTES = 4 * 2**30


class EcoTaxa(Reader):
    names = (FOLDER_READER, ZIP_READER)
    open = staticmethod(open_images)
    trim = staticmethod(remove_scale_bar)

    def recognises(self, source: Source) -> bool:
        return bool(find_archives(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Validated categories are the labels, and their hierarchy is the taxonomy."""
        rows, problems = _read([source], options)
        if not options.unvalidated and rows["label"].null_count() == rows.height:
            problems.append(
                f"No object in {source.path} is validated, so none has a label. "
                "To take predicted and dubious categories as labels, add --unvalidated."
            )
        known = samples.describe(rows)
        problems += sample_notes(known)
        return Dataset(make_items(rows), known, tuple(problems), objects.taxonomy_of(rows))

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        """List each sample's objects in chunks. An object in several archives is listed once."""
        rows, problems = _read(sources, options)
        for problem in problems:
            sources[0].note(problem)
        known = samples.describe(rows).partition_by("sample", as_dict=True)
        position = ((pl.col("view") == 0).cum_sum() - 1).over("sample")
        chunks = rows.group_by("sample", chunk=position // _OBJECTS_PER_UNIT, maintain_order=True)
        for (sample, number), chunk in chunks:
            items, own = make_items(chunk), known[sample,]
            stamp = digest(stamp_of(items), own.write_csv(), chunk["stamp"].to_list())
            read = partial(Dataset, items, own, () if number else sample_notes(own))
            # If a later archive splits a sample, its units keep their group and so replace it.
            yield Unit(f"EcoTaxa sample {chunk['group'][0]}", stamp, read, items.height)


def _read(sources: Sequence[Source], options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    found = {archive: source for source in sources for archive in find_archives(source)}
    tables, problems = [], list[str]()
    for number, (archive, source) in enumerate(found.items()):
        if own := list(_tables(archive, options, problems)):
            rows = _located(pl.concat(own), archive).with_columns(archive=number)
            problems += unlisted_images(archive, rows["member"], "EcoTaxa table")
            source.use(rows["path"].unique())
            tables.append(_with_footers(photographs(rows, archive, problems), archive))
    if not sum(table.height for table in tables):
        roots = listing(archive.root for archive in found)
        raise TaxasieveError(" ".join([f"There are no objects in {roots}.", *problems[:3]]))
    rows = _named(pl.concat(tables), options)
    rows = objects.distinct_objects(rows, problems)
    rows = objects.distinct_labels(rows, options.classes, problems)
    sample = pl.coalesce("sample", "origin")
    return samples.with_origins(rows, problems).with_columns(
        specimen=pl.coalesce("specimen", "id"),
        sample=sample,
        group=pl.coalesce("sample", "sample_id"),
        listed_sample=pl.when(sample != pl.col("sample_id")).then("sample_id"),
    ), problems


def _tables(archive: Archive, options: ReadOptions, problems: list[str]) -> Iterator[pl.DataFrame]:
    for name in archive.tables:
        try:
            rows, faults = parse_table(archive.read(name, _MAX_TABLE_BYTES), name, options)
        except (TaxasieveError, OSError) as error:
            problems.append(f"The table {name} in {archive.root} is left out: {error}.")
            continue
        if nameless := rows["id"].null_count():
            faults.append(f"{nameless:,} rows have no object_id and are left out")
        if rows.is_empty():
            faults.append("there are no objects")
        problems += [f"In the table {name} of {archive.root}, {fault}." for fault in faults]
        place = "/".join([*archive.root.parts[-2:], name])
        yield rows.drop_nulls("id").with_columns(table=pl.lit(place))


def _located(rows: pl.DataFrame, archive: Archive) -> pl.DataFrame:
    members = rows["member"].fill_null("")
    # A PlanktoScope numbers its objects anew in each run, so only their images tell runs apart.
    sizes = pl.Series(archive.sizes(members)) if rows["adds"].any() else None
    return rows.with_columns(
        pl.col("sample_id").fill_null(archive.root.stem if archive.zipped else archive.root.name),
        reader=pl.lit(ZIP_READER if archive.zipped else FOLDER_READER),
        path=archive.path_of(pl.col("member")),
        stamp=pl.Series(list(map(str, archive.stamps(members))), dtype=pl.String),
        bytes=pl.lit(sizes).cast(pl.Int64),
        white=pl.lit(white_among(members, archive.read), pl.Float32),
    )


def _with_footers(rows: pl.DataFrame, archive: Archive) -> pl.DataFrame:
    """Mark the stamps of images whose footer is cut off, going by each table's first image."""
    firsts = rows.drop_nulls("member").unique("table", keep="first")["table", "member"].rows()
    cut = [
        table
        for table, member in firsts
        if (pixels := look_at(archive.read, member)) is not None and fixed_footer(pixels)
    ]
    mark = pl.when(pl.col("table").is_in(cut)).then(pl.lit(" footer")).otherwise(pl.lit(""))
    return rows.with_columns(pl.col("stamp") + mark)


def _named(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Take an option that names no column as a pattern on the id."""
    for role, pattern in patterns_in(options):
        if role == "time" and pattern.lower() in ("object_date", "object_time"):
            continue
        if role == "time" or not rows[role].count():
            rows = rows.with_columns(capture(rows["id"], pattern, role))
    require_matches(rows, options)
    return rows
