"""Fills a particles folder. The parts alone say what is done, so a rerun or a shard goes on."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core import files, progress
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import Output
from taxasieve.extraction import page
from taxasieve.extraction.samples import describe_samples
from taxasieve.extraction.searching import UNOPENED, extract_unit
from taxasieve.extraction.settings import Settings
from taxasieve.extraction.units import Unit
from taxasieve.imaging.extracting.kinds import SCAN
from taxasieve.prediction.jobs import workers
from taxasieve.store.particles import (
    SUFFIX,
    Part,
    ParticlesManifest,
    is_particles,
    part_path,
    read_table,
)
from taxasieve.store.sizes import SIZES

PAGE = "particles.html"
_PART_NAME = re.compile(rf"[0-9a-f]{{32}}{re.escape(SUFFIX)}")
# From this many files for each core, processes are worth their start.
_FILES_A_PROCESS = 40
_PARTS_A_TABLE = 50
_FRAME_COLUMNS = ("frame", "sample", "time", "kind", "width", "height", "searched", "particles")


@dataclass(frozen=True)
class Job:
    folder: Path
    settings: Settings
    units: Sequence[Unit]

    def require_suitable(self, overwrite: bool) -> None:
        """Stop if the folder holds something other than particles, before anything is written."""
        if is_particles(self.folder):
            return
        if (self.folder / MANIFEST).exists() or (self.folder / "model").is_dir():
            raise TaxasieveError(
                f"{self.folder} is in use for something else. Choose another output."
            )
        Output(self.folder).require_free(overwrite)

    def claim(self, overwrite: bool) -> None:
        """Mark the folder as unfinished, unless that would lose what it holds."""
        with Output(self.folder).writing(wait=True):
            manifest = ParticlesManifest(settings=asdict(self.settings))
            if is_particles(self.folder):
                earlier = ParticlesManifest.load(self.folder)
                if not overwrite:
                    self._require_nothing_lost(earlier)
                    manifest = earlier.model_copy(update={"finished": False})
            manifest.save(self.folder)

    def _require_nothing_lost(self, earlier: ParticlesManifest) -> None:
        now = asdict(self.settings)
        if changed := [name for name, value in now.items() if earlier.settings.get(name) != value]:
            flags = dict.fromkeys("--" + re.sub("_(pixels|um)$", "_size", n) for n in changed)
            raise TaxasieveError(
                f"{self.folder} holds particles that were found with another "
                f"{' and '.join(flags).replace('_', '-')}. Choose another output, or add --overwrite "
                "to replace them."
            )
        staying, stored = {unit.part for unit in self.units}, self._stored()
        known = {text for unit in self.units for each in unit.files for text in each[:2]}
        lost = [
            name
            for part in earlier.parts
            if part.name in stored and part.name not in staying
            for name, path in read_table(part_path(self.folder, part.name), "frames")[:, :2].rows()
            if name not in known and path not in known
        ]
        if lost:
            raise TaxasieveError(
                f"{self.folder} holds the particles of {len(lost):,} frame(s) that the inputs lack: "
                f"{listing(lost, 3)}. Name those too, or choose another output for the new frames. "
                "To discard those particles, add --overwrite."
            )

    def _stored(self) -> set[str]:
        parts = self.folder / "parts"
        return set(filter(_PART_NAME.fullmatch, os.listdir(parts))) if parts.is_dir() else set()

    def search(self, shard: int, shards: int, threads: int) -> int:
        """Do one shard's missing parts, and return how many files they had."""
        stored = self._stored() - self._worth_another_try()
        missing = [u for u in self.units if u.part not in stored and u.shard(shards) == shard]
        shown, total = page.spread(len(missing)), sum(len(unit.files) for unit in missing)
        # Two scans at once would take twice the memory.
        threads = 1 if any(unit.kind == SCAN for unit in missing) else min(threads, len(missing))
        results = workers.run(
            partial(_searcher, self.folder),
            [(unit, number in shown) for number, unit in enumerate(missing)],
            threads,
            overlap=threads,
            in_processes=threads > 1 and total >= _FILES_A_PROCESS * threads,
        )
        with progress.task("Searching frames", total) as advance:
            for count in results:
                advance(count)
        return total

    def _worth_another_try(self) -> set[str]:
        """A file that could not be opened may be readable now, though it has not changed."""
        return {part.name for part in ParticlesManifest.load(self.folder).parts if part.retry}

    def finish(self) -> dict[str, Any] | None:
        """Write the tables and the page, and return a summary. None while other shards are to come."""
        with (output := Output(self.folder)).writing(wait=True) as staging:
            stored, manifest = self._stored(), ParticlesManifest.load(self.folder)
            if manifest.settings != asdict(self.settings):
                raise TaxasieveError(
                    f"{self.folder} was taken over by an extraction with other options."
                )
            if not stored.issuperset(unit.part for unit in self.units):
                return None
            paths = [part_path(self.folder, unit.part) for unit in self.units]
            tables = [read_table(path, "frames") for path in paths]
            names = pl.Series([unit.sample for unit in self.units for _ in unit.files])
            frames = pl.concat(tables, rechunk=True).with_columns(sample=names)
            manifest.samples = describe_samples(self.units, frames)
            manifest.parts = list(map(_entry, self.units, tables))
            samples = manifest.sample_table()
            files.write_csv(staging / "particles.csv", self._particles(samples))
            files.write_csv(
                staging / "frames.csv", frames.select(*_FRAME_COLUMNS, "clumps", "error")
            )
            files.write_csv(staging / "samples.csv", samples.drop("fraction_unknown", "pending_ml"))
            files.write_text(staging / PAGE, page.page(paths, frames, samples))
            manifest.finished = True
            manifest.save(self.folder)
            output.publish()
            for name in stored - {path.name for path in paths}:
                part_path(self.folder, name).unlink()
        return _summary(frames, samples)

    def _particles(self, samples: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """One row an organism, a few parts at a time."""
        times = samples.select("sample", sampled="time")
        for start in range(0, len(self.units), _PARTS_A_TABLE):
            rows = pl.concat(
                read_table(part_path(self.folder, unit.part), "particles")
                .drop("mask")
                .with_columns(sample=pl.lit(unit.sample))
                for unit in self.units[start : start + _PARTS_A_TABLE]
            )
            rows = rows.with_columns(views=pl.len().over("id")).filter(view=0)
            yield rows.join(times, "sample", "left", maintain_order="left").select(
                *("id", "frame", "x", "y", "width", "height", "sample"),
                pl.coalesce("time", "sampled"),
                *("specimen", "frame_number", "views", "clump", "at_edge", "counted"),
                **{n: size.cast(pl.Float32) for n, size in SIZES.items() if n != "size_source"},
            )


def _searcher(folder: Path, threads: int) -> Callable[[tuple[Unit, bool]], int]:
    return lambda task: extract_unit(folder, *task)


def _entry(unit: Unit, frames: pl.DataFrame) -> Part:
    retry = frames["error"].str.starts_with(UNOPENED).any()
    return Part(
        name=unit.part, sample=unit.sample, particles=frames["particles"].sum(), retry=retry
    )


def _summary(frames: pl.DataFrame, samples: pl.DataFrame) -> dict[str, Any]:
    kinds = frames.filter(pl.col("searched") > 0).group_by("kind", maintain_order=True)
    return {
        "frames": frames["searched"].sum(),
        "kinds": dict(kinds.agg(pl.sum("searched")).rows()),
        "particles": frames["particles"].sum(),
        "clumps": frames["clumps"].sum(),
        "samples": samples.height,
        "unreadable": dict(frames["name", "error"].drop_nulls().rows()),
    }
