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
from taxasieve.store.particles import (
    READER,
    Part,
    ParticlesManifest,
    is_particles,
    part_path,
    read_table,
)

_UNIT_PARTICLES = 2000


class Particles(Reader):
    names = (READER,)

    def recognises(self, source: Source) -> bool:
        if source.path.name == "particles.csv" and is_particles(source.path.parent):
            raise TaxasieveError(f"Give the folder {source.path.parent}, which has the images too.")
        return bool(_folders(source))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        return all_samples((each.read() for each in self.units([source], ReadOptions())), options)

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        if required_patterns(options):
            raise TaxasieveError(
                "Particles have their samples, specimens and times already. To change those, give "
                "--sample or --time to `taxasieve extract`."
            )
        starts = {f: source.id_start(f) for source in sources for f in _folders(source)}
        for folder, start in starts.items():
            yield from _units(folder, start)

    def open(self, path: str) -> AbstractContextManager[Loader]:
        archive = open_zip(path)
        return nullcontext(lambda member, grey: archive.read(member))


@once_per_source
def _folders(source: Source) -> list[Path]:
    manifests = source.paths(f"^{MANIFEST}$") if source.path.is_dir() else []
    return [each.parent for each in manifests if is_particles(each.parent)]


def _units(folder: Path, start: str) -> Iterator[Unit]:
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
            paths = [part_path(folder, part.name) for part in chunk]
            files = (f"{path} {file_stamp(str(path))}" for path in paths)
            read = partial(_read, paths, start, sample, () if number else sample_notes(sample))
            size = sum(part.particles for part in chunk)
            yield Unit(f"Particles of {sample[0, 0]}", digest(sample.row(0), *files), read, size)


def _chunks(parts: list[Part]) -> Iterator[list[Part]]:
    chunk, size = list[Part](), 0
    for part in parts:
        if size >= _UNIT_PARTICLES:
            yield chunk
            chunk, size = [], 0
        chunk.append(part)
        size += part.particles
    yield chunk


def _read(paths: list[Path], start: str, sample: pl.DataFrame, notes: tuple[str, ...]) -> Dataset:
    member = pl.format("{}.png", pl.int_range(pl.len()))
    rows = pl.concat(
        read_table(path, "particles")
        .drop("mask")
        .with_columns(path=pl.lit(str(path)), member=member)
        for path in paths
    )
    items = rows.filter("counted").with_columns(
        *(pl.lit(sample[name][0]).alias(name) for name in ("sample", *PLACE_SCHEMA)),
        pl.col("time").fill_null(sample["time"].first()) if sample["time"].count() else "time",
        id=start + pl.col("id"),
        specimen=start + pl.col("specimen"),
        reader=pl.lit(READER),
    )
    return Dataset(make_items(items), sample, notes)
