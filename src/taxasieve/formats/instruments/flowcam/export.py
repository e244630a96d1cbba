"""A FlowCam run that VisualSpreadsheet exported: a table, a summary and an image a particle."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.images.companions import same_bytes, without_companions
from taxasieve.formats.instruments.flowcam.exported_table import (
    NUMBER,
    are_particles,
    files_of_rows,
    is_table,
    numbers_of,
    read_exported,
)
from taxasieve.formats.instruments.flowcam.reader import IMAGING_TIME
from taxasieve.formats.instruments.flowcam.volume import Fluid, coverage, read_fluid, volume_notes
from taxasieve.formats.instruments.image_files import as_class_folders, folder_of, sample_units
from taxasieve.formats.instruments.samples import all_samples, one_sample, warn_of_unused_patterns
from taxasieve.formats.leftovers import unlisted_folders
from taxasieve.formats.reader import Reader, Source, once_per_source
from taxasieve.formats.tables.dates import clear_time
from taxasieve.formats.walking import images_among
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

_CSV = r"(?i)\.csv$"
_FRAME = r"(?i)^(rawfile|cal_image)_\d+\.|_\d{6}_bin\.tif$"
_COLLAGE = r"(?i)_\d{6}\.tif$"
_WHOLE = f"{_FRAME}|{_COLLAGE}"


@dataclass(frozen=True)
class _Run:
    """An exported run. `images` names its particles' files in `folder`, in numerical order."""

    name: str
    table: Path
    folder: Path
    images: list[str]


class FlowCamExport(Reader):
    def recognises(self, source: Source) -> bool:
        return bool(_find(source))

    def own_folders(self, source: Source) -> Collection[Path]:
        return {run.folder for run in _find(source)}

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Particles that were exported class by class have their folder as a label."""
        whole, runs = all_samples(_datasets([source]), options), _find(source)
        folders = [(run.folder, pl.Series(run.images, dtype=pl.String)) for run in runs]
        plain = as_class_folders(folder_of(source), folders, options)
        items = whole.items.update(plain.items.select("path", "label", "split"), on="path")
        label = pl.when(~pl.col("label").is_in([run.name for run in runs])).then("label")
        return replace(whole, items=items.with_columns(label=label), taxonomy=plain.taxonomy)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        if runs := list(_datasets(sources)):
            warn_of_unused_patterns(options, "FlowCam run")
            sources[0].note(IMAGING_TIME)
        for run in runs:
            yield from sample_units(f"FlowCam export {run.samples['sample'][0]}", run)


@once_per_source
def _find(source: Source) -> list[_Run]:
    tables, runs = list(filter(is_table, source.paths(_CSV))), []
    folders = dict(unlisted_folders(folder_of(source))) if tables else {}
    for table in (each for each in tables if each.parent in folders):
        alone = sum(each.parent == table.parent for each in tables) == 1
        if run := _run(table, folders, alone):
            runs.append(run)
        else:
            source.note(
                f"{table} is a FlowCam's table, but its particles' images are not beside it. "
                "So its volume, time and sizes are not used."
            )
    return runs


def _run(table: Path, folders: dict[Path, pl.Series], alone: bool) -> _Run | None:
    """A table's run; None if its images are elsewhere, as when sorted into class folders.

    Beside a table that is `alone` in its folder, one series of images may have any name.
    """
    name, home = re.sub(r"(?i)[_ ]data$", "", table.stem), table.parent
    places = [home, *(home / each for each in ("images", "Images", f"{name}_images", name))]
    for folder in filter(folders.__contains__, places):
        # What is left out here is named once the run is read.
        kept = without_companions(Source(folder), [(folder, folders[folder])], collages=False)
        for _, names in kept:
            images = images_among(names.filter(~names.str.contains(_FRAME)))
            like_collages = images.str.contains(_COLLAGE)
            if found := _series(images.filter(~like_collages), name, alone):
                return _Run(name, table, folder, found)
            found = _series(images.filter(like_collages), name, alone)
            with suppress(TaxasieveError):
                if found and are_particles(folder, found, read_exported(table)):
                    return _Run(name, table, folder, found)
    return _Run(name, table, home, []) if _has_no_particles(home, folders) else None


def _series(images: pl.Series, name: str, any_name: bool) -> list[str]:
    found = images.filter(images.str.contains(rf"(?i)^{pl.escape_regex(name)}[_ -]{NUMBER}"))
    if any_name and found.is_empty():
        series = images.filter(images.str.contains(rf"[_ -]{NUMBER}"))
        found = series if series.str.replace(r"\d+\.\w+$", "").n_unique() == 1 else found
    return found[found.str.extract(NUMBER).cast(pl.Int64).arg_sort()].to_list()


def _has_no_particles(home: Path, folders: dict[Path, pl.Series]) -> bool:
    """Whether the only images in and under a folder are whole frames and collages."""
    below = (names for folder, names in folders.items() if folder.is_relative_to(home))
    return all(images_among(names).str.contains(_WHOLE).all() for names in below)


def _datasets(sources: Sequence[Source]) -> Iterator[Dataset]:
    """Each run once. Namesakes get their folder's name too."""
    seen: dict[str, _Run] = {}
    for given in sources:
        source = folder_of(given)
        listed = {path.stem for path in source.paths(r"(?i)\.lst$")}
        for run in _find(given):
            source.use(os.path.join(run.folder, name) for name in run.images)
            name, depth = run.name, 1
            while name in seen and not _is_same(seen[name], run):
                depth += 1
                name = "/".join([*run.table.parts[-depth:-1], run.name])
            if run.name in listed or seen.setdefault(name, run) is not run:
                source.note(
                    f"{run.table} is of a run that is read from elsewhere, and is left out."
                )
            elif dataset := _read(source, run, name):
                yield dataset
        own = {run.folder for run in _find(given) if run.images}
        folders = [each for each in source.folders if each[0] in own]
        without_companions(source, folders, collages=False)


def _is_same(one: _Run, other: _Run) -> bool:
    return one.images == other.images and same_bytes(one.table, other.table)


def _read(source: Source, run: _Run, name: str) -> Dataset | None:
    summaries = [
        run.table.with_name(f"{run.name}_{end}") for end in ("summary.csv", "run_summary.txt")
    ]
    summary = next(filter(Path.exists, summaries), summaries[0])
    fluid = read_fluid(summary, run.table.with_name(f"{run.name}.ctx"))
    rows, notes = pl.DataFrame(), list[str]()
    try:
        rows = read_exported(run.table) if fluid.particles != 0 else rows
    except TaxasieveError as error:
        notes.append(f"the sizes are left out ({str(error).rstrip('.')})")
    if not run.images and fluid.particles != 0:
        source.use(run.folder.iterdir())
        source.refusals.append(
            f"The FlowCam run {run.table} has no images of its particles, and whole frames are "
            "never counted. Export the particles' images from VisualSpreadsheet into that folder."
        )
        return None
    particles = _paired(run, rows, notes)
    start = clear_time(fluid.stated.get("start time") or fluid.stated.get("start", ""))
    ids = source.id_start(run.folder) + pl.col("file")
    paths = os.path.join(run.folder, "") + pl.col("file")
    items = make_items(particles.with_columns(id=ids, path=paths))
    # One time for all, where the table's date is missing or could be read in two ways.
    start = start or items.select(pl.min("time")).item()
    items = items.with_columns(pl.col("time").fill_null(pl.lit(start, items["time"].dtype)))
    counted = fluid._replace(particles=fluid.particles or rows.height or fluid.particles)
    whole = _has_no_extras(run, counted, notes) and _covers_the_run(
        particles, counted, summary, notes
    )
    return one_sample(items, notes, {"sample": name}, time=start, **fluid.facts(whole))


def _paired(run: _Run, rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Each particle's `file`, with its row. A particle whose image is missing keeps its row."""
    if rows.height and run.images:
        if files := files_of_rows(run.folder, run.images, rows):
            return rows.with_columns(file=pl.Series(files))
        notes.append(
            f"it is not clear which of the {rows.height:,} rows of {run.table.name} go with the "
            f"{len(run.images):,} images, so its sizes are left out"
        )
    return pl.Series("file", run.images, pl.String).to_frame()


def _has_no_extras(run: _Run, fluid: Fluid, notes: list[str]) -> bool:
    particles = len(set(numbers_of(run.images)))
    if fluid.particles is not None:
        particles = min(particles, fluid.particles)
    if len(run.images) > particles:
        notes.append(
            f"it has {len(run.images):,} images for {particles:,} particles, so the volume is not "
            "used until the extra images are moved away"
        )
    return len(run.images) <= particles


def _covers_the_run(particles: pl.DataFrame, fluid: Fluid, summary: Path, notes: list[str]) -> bool:
    counted = pl.int_range(1, particles.height + 1, eager=True)
    numbers = particles.get_column("number", default=None)
    more, whole = coverage(numbers if numbers is not None and numbers.count() else counted, fluid)
    notes += more
    unstated = f"{summary.name} is missing or does not give the imaged volume"
    notes += volume_notes(fluid, whole, unstated)
    return whole
