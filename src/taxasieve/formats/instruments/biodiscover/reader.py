"""A BIODISCOVER's output as items and samples.

It writes `Expo_<exposure>_Ap_<aperture>/<taxon>/<sample>/<sample>_<n>/`, one folder a specimen,
with photographs named `<camera>_<specimen>_<time>.PNG`. People often sort those into other folders.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.images.companion_names import COPIES, MARKED
from taxasieve.formats.images.companions import note_left_out, without_companions
from taxasieve.formats.instruments.biodiscover.animals import (
    CAMERA,
    SETTINGS,
    Place,
    copies_among,
    is_named_after,
    place_of,
    with_animals,
)
from taxasieve.formats.instruments.biodiscover.sheets import SHEET, is_sheet, read_sheets
from taxasieve.formats.instruments.image_files import as_class_folders, folder_of, sample_units
from taxasieve.formats.instruments.samples import agreed
from taxasieve.formats.leftovers import unlisted_folders
from taxasieve.formats.naming import (
    no_match,
    picked_from,
    required_patterns,
    sample_notes,
    samples_of,
)
from taxasieve.formats.reader import Reader, Source, once_per_source
from taxasieve.formats.walking import Folders, images_among
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

_PHOTOGRAPH = r"(?i)^[12]_(.+_\d+)_\d{4}[-_]\d\d[-_]\d\d(?:-\d\d){3}-\d{3}(?:_binary)?\.\w+$"
_NAME = pl.concat_str("taxon", "name", separator="/", ignore_nulls=True)


class Biodiscover(Reader):
    def recognises(self, source: Source) -> bool:
        return bool(_find(source))

    def own_folders(self, source: Source) -> Collection[Path]:
        return dict(_find(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """A specimen's label is its taxon's folder, or else the species in its sheet."""
        rows = _photographs([source])
        plain = as_class_folders(folder_of(source), _find(source), options)
        rows = rows.join(
            plain.items["path", "label", "split"], "path", "left", maintain_order="left"
        )
        label, species = pl.col("label"), pl.col("species")
        # A specimen's or a camera's folder is no class.
        own = label.str.contains(pl.col("name"), literal=True) | label.str.contains(CAMERA)
        named = pl.when(~own).then(label)
        sorted_into = pl.when(label.ne_missing(pl.col("sample"))).then(named)
        rows = rows.with_columns(label=pl.coalesce("taxon", sorted_into, species, named))
        rows = _named(rows, options, source)
        if len(other := rows.filter(label != species)["specimen"].unique(maintain_order=True)):
            source.note(
                f"The sheets of {listing(other)} name another species than their folders. The "
                "folder is taken as the label."
            )
        samples = _samples(rows)
        known = plain.taxonomy and set(rows["label"].drop_nulls()) <= plain.taxonomy.lineages.keys()
        return Dataset(
            make_items(rows), samples, sample_notes(samples), plain.taxonomy if known else None
        )

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        rows = _photographs(sources).with_columns(sample=pl.coalesce("sample", "sorted_into"))
        rows = _named(rows, options, sources[0])
        known = _samples(rows).partition_by("sample", as_dict=True)
        for (name,), own in rows.group_by("sample", maintain_order=True):
            sample = Dataset(make_items(own), known[name,], sample_notes(known[name,]))
            yield from sample_units(f"BIODISCOVER sample {name}", sample)


@once_per_source
def _find(source: Source) -> Folders:
    """The folders that have a specimen's sheet, or only images with the instrument's names."""
    path = source.path
    if not (path.is_dir() or (re.search(SHEET, path.name) and is_sheet(path))):
        return []
    found = [each for each in unlisted_folders(folder_of(source)) if _is_own(*each)]
    if not found and path.is_file():
        raise TaxasieveError(
            f"{path} is a BIODISCOVER's sheet, and its photographs are not beside it. "
            "Give the folder that holds them."
        )
    return found


def _is_own(folder: Path, names: pl.Series) -> bool:
    if not names.str.contains(f"{_PHOTOGRAPH}|{SHEET}").any():
        return False
    images = images_among(names)
    specimens, sheet = images.str.extract(_PHOTOGRAPH), folder / f"{folder.name}_Image data.csv"
    if images.is_empty():
        return False
    return (
        not specimens.has_nulls()
        or any(is_named_after(folder.name, each) for each in specimens.drop_nulls().unique())
        or (sheet.is_file() and is_sheet(sheet))
    )


def _photographs(sources: Sequence[Source]) -> pl.DataFrame:
    """One row a photograph, with what its path and its sheet say."""
    tables = [_of_one_input(folder_of(source), _find(source)) for source in sources]
    rows = pl.concat(tables).unique("path", keep="first", maintain_order=True)
    if copies := copies_among(rows):
        note_left_out(folder_of(sources[0]), COPIES, list(copies))
        original = pl.col("path").replace(copies)
        disputed = rows.filter(pl.col("taxon").drop_nulls().n_unique().over(original) > 1)
        rows = rows.filter(~pl.col("path").is_in(list(copies)))
        if len(kept := disputed.join(rows, "path", "semi")["start"].unique(maintain_order=True)):
            sources[0].note(
                f"The photographs in {listing(kept, 3)} also lie under another taxon, and count "
                "under this one only. Delete the wrong ones."
            )
    return _with_specimens(_parted(with_animals(rows)), sources[0])


def _of_one_input(source: Source, folders: Folders) -> pl.DataFrame:
    homes, files = [], pl.Series(dtype=pl.String)
    for folder, names in without_companions(source, folders):
        images = images_among(names)
        images = images.filter(~images.str.contains(MARKED))
        named = images.str.contains(_PHOTOGRAPH)
        files.append(images := images.filter(named) if named.any() else images)
        homes.append((os.path.join(folder, ""), source.id_start(folder), folder.name, len(images)))
    columns = {"folder": pl.String, "start": pl.String, "folder_name": pl.String, "size": pl.Int64}
    table = pl.DataFrame(homes, columns, orient="row")
    rows = (
        table.select(pl.exclude("size").repeat_by("size").explode())
        .drop_nulls()
        .with_columns(file=files)
    )
    rows = rows.with_columns(
        id=pl.col("start") + pl.col("file"),
        prefix=pl.lit(source.prefix),
        path=pl.col("folder") + pl.col("file"),
        name=pl.coalesce(pl.col("file").str.extract(_PHOTOGRAPH), "folder_name"),
    )
    source.use(rows["path"])
    rows = _with_sheets(rows, source, folders)
    keys = rows.select("folder", "name", "species").unique(["folder", "name"], keep="first")
    keys = keys.with_columns(alone=pl.col("folder").is_unique())
    places = [(*key[:2], *place_of(source, Path(key[0]), *key[1:])) for key in keys.rows()]
    schema = dict.fromkeys(("folder", "name", *Place._fields), pl.String)
    return rows.join(
        pl.DataFrame(places, schema, orient="row"), ["folder", "name"], maintain_order="left"
    )


def _with_sheets(rows: pl.DataFrame, source: Source, folders: Folders) -> pl.DataFrame:
    """Add the sheets' facts. Those of one photograph hold for all of its specimen's."""
    # The one sheet of the older software lies beside the folders of the camera settings.
    tops = {
        up.parent for folder, _ in folders for up in folder.parents if SETTINGS.fullmatch(up.name)
    }
    shared = (top / "Image data.csv" for top in sorted(tops))
    paths = dict.fromkeys([*source.paths(SHEET), *filter(Path.is_file, shared)])
    listed = read_sheets(list(paths), source).with_columns(
        folder=pl.col("sheet").str.replace(r"[^/\\]*$", "")
    )
    own = listed.filter(pl.col("folder").is_in(rows["folder"].unique().implode()))
    if len(lost := own.join(rows, ["folder", "file"], "anti")["file"]):
        source.note(
            f"The sheets in {source.path} list photographs that are not there: {listing(lost, 3)}."
        )
    facts = listed.drop("sheet", "folder", "file").columns
    elsewhere = (
        listed.join(own, "sheet", "anti").drop("sheet", "folder").unique("file", keep="last")
    )
    rows = rows.join(elsewhere, "file", "left", maintain_order="left").update(
        own.drop("sheet").unique(["folder", "file"], keep="last"), on=["folder", "file"]
    )
    return rows.with_columns(pl.col(facts).drop_nulls().first().over("folder", "name"))


def _parted(rows: pl.DataFrame) -> pl.DataFrame:
    """Split a sample whose sheets give several dates, stations or positions."""
    sample = pl.col("sample")
    position = pl.format("{},{}", pl.col("latitude").round(2), pl.col("longitude").round(2))
    for mark in (pl.col("time").dt.date().cast(pl.String), pl.col("station"), position):
        differs = pl.when(mark.drop_nulls().n_unique().over(sample) > 1).then(mark)
        rows = rows.with_columns(sample=pl.coalesce(sample + " " + differs, sample))
    return rows


def _with_specimens(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Short names for the animals. One name under several camera settings is one animal."""
    same = "sample", "taxon", "name"
    again = (pl.col("animal").n_unique().over(*same, "settings") > 1).any().over(same)
    apart = again | pl.col("sample").is_null()
    rows = rows.with_columns(
        specimen=pl.when(apart).then(pl.col("sorted_into") + "/" + pl.col("name")).otherwise(_NAME),
        animal=pl.when(apart).then("animal").otherwise(pl.first("animal").over(same)),
    )
    twice = rows.filter(pl.col("settings").n_unique().over("animal") > 1)["specimen"]
    if len(twice):
        source.note(
            "Photographed with several camera settings, and each counted as one animal: "
            f"{listing(twice.unique(maintain_order=True))}. If they are different animals, give "
            "each Expo folder to a `predict` of its own."
        )
    return rows


def _named(rows: pl.DataFrame, options: ReadOptions, source: Source) -> pl.DataFrame:
    """Apply the user's patterns, which override the instrument's names. A model's rule does not."""
    picked = {
        role: picked_from(rows["id"], rows["prefix"], role, each, options)
        for role, each in required_patterns(options)
    }
    given = picked.pop("specimen", None)
    for role, names in picked.items():
        if rows.height and not names.count():
            raise no_match(role, getattr(options, role), rows["id"][0])
    rows = rows.with_columns(pl.coalesce(names, role) for role, names in picked.items())
    specimen = pl.col("specimen")
    namesakes = pl.col("animal").n_unique().over("sample", "specimen") > 1
    rows = rows.with_columns(specimen=pl.when(namesakes).then("animal").otherwise(specimen))
    if given is None:
        return rows
    if len(missed := rows["id"].filter(given.is_null())):
        source.note(
            f"--specimen does not match {len(missed):,} photograph(s) such as '{missed[0]}'. They "
            "keep the specimens that the BIODISCOVER gave them."
        )
    # The instrument's own name is still that of another animal in each taxon.
    chosen = pl.when(pl.col("name") == given).then(_NAME).otherwise(given)
    rows = rows.with_columns(specimen=pl.coalesce(chosen, specimen))
    if len(divided := rows.filter(specimen.n_unique().over("animal") > 1)["animal"]):
        source.note(
            "--specimen divides what the BIODISCOVER photographed as one animal: "
            f"{listing(divided.unique(maintain_order=True), 3)}. Without it, each counts once."
        )
    return rows


def _samples(rows: pl.DataFrame) -> pl.DataFrame:
    items, note = make_items(rows).hstack(rows["station", "note"]), pl.col("note").drop_nulls()
    instrument = pl.lit("biodiscover").alias("instrument")
    return samples_of(items, agreed("station"), note.first(), instrument)
