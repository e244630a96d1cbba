"""The particles that `extract` has cut out of whole frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import digest
from taxasieve.core.manifests import MANIFEST
from taxasieve.formats.archives import open_zip
from taxasieve.formats.instruments.samples import all_samples
from taxasieve.formats.naming import required_patterns, sample_notes
from taxasieve.formats.reader import Loader, Reader, Source, once_per_source
from taxasieve.formats.walking import file_stamp
from taxasieve.store.items import PLACE_SCHEMA, Dataset, ReadOptions, Unit, make_items
from taxasieve.store.particles.edits import files_of, particles_of
from taxasieve.store.particles.folder import (
    READER,
    Part,
    ParticlesManifest,
    is_particles,
)

_UNIT_PARTICLES = 2000


class Particles(Reader):
    names = (READER,)

    def recognises(self, source: Source) -> bool:
        if source.path.name == "particles.csv" and is_particles(source.path.parent):
            raise TaxasieveError(f"Give the folder {source.path.parent}, which has the images too.")
        return bool(_folders(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Where the frames lay in folders, as for trays of one taxon each, those are the labels."""
        units = (u for f in _folders(source) for u in _units(f, source.id_start(f), labelled=True))
        return all_samples((each.read() for each in units), options)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        if required_patterns(options):
            raise TaxasieveError(
                "Particles have their samples, specimens and times already. To change those, give "
                "--sample or --time to `taxasieve extract`."
            )
        starts = {f: source.id_start(f) for source in sources for f in _folders(source)}
        for folder, start in starts.items():
            yield from _units(folder, start, labelled=False)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        archive = open_zip(path)
        return nullcontext(lambda member, grey: archive.read(member))


@once_per_source
def _folders(source: Source) -> list[Path]:
    manifests = source.paths(f"^{MANIFEST}$") if source.path.is_dir() else []
    return [each.parent for each in manifests if is_particles(each.parent)]


def _units(folder: Path, start: str, labelled: bool) -> Iterator[Unit]:
    """`start` goes before ids and samples, since two folders may have frames of the same name."""
    if not (manifest := ParticlesManifest.load(folder)).finished:
        raise TaxasieveError(
            f"The extraction into {folder} has not finished. Run `taxasieve extract` again, or its "
            "other shards."
        )
    parts = defaultdict(list)
    for part in manifest.parts:
        parts[part.sample].append(part)
    for sample in manifest.sample_table().iter_slices(1):
        chunks = _chunks(parts[sample["sample"][0]])
        sample = sample.with_columns(sample=start + pl.col("sample"))
        for number, chunk in enumerate(chunks):
            paths = [str(path) for part in chunk for path in files_of(folder, part)]
            files = *paths, *map(file_stamp, paths)
            notes = () if number else sample_notes(sample)
            read = partial(_read, folder, chunk, start, sample, notes, labelled)
            size = sum(part.particles for part in chunk)
            yield Unit(
                f"Particles of {sample[0, 0]}", digest(sample.row(0), chunk, *files), read, size
            )


def _chunks(parts: list[Part]) -> Iterator[list[Part]]:
    chunk, size = list[Part](), 0
    for part in parts:
        if size >= _UNIT_PARTICLES:
            yield chunk
            chunk, size = [], 0
        chunk.append(part)
        size += part.particles
    yield chunk


def _read(
    folder: Path,
    parts: list[Part],
    start: str,
    sample: pl.DataFrame,
    notes: tuple[str, ...],
    labelled: bool,
) -> Dataset:
    rows = pl.concat(particles_of(folder, part).drop("mask") for part in parts)
    items = rows.filter("counted").with_columns(
        *(pl.lit(sample[name][0]).alias(name) for name in ("sample", *PLACE_SCHEMA)),
        pl.col("time").fill_null(sample["time"].first()) if sample["time"].count() else "time",
        id=start + pl.col("id"),
        specimen=start + pl.col("specimen"),
        label=pl.col("name").str.extract("^([^/]+)/").str.normalize("NFC") if labelled else None,
        reader=pl.lit(READER),
    )
    return Dataset(make_items(items), sample, notes)
