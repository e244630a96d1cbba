"""Fills a particles folder. The parts alone say what is done, so a rerun or a shard goes on."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import remove_unfinished
from taxasieve.core.locks import locked
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import Output
from taxasieve.extraction.outputs import publish
from taxasieve.extraction.page import spread
from taxasieve.extraction.searching import UNOPENED, extract_unit
from taxasieve.extraction.settings import Settings
from taxasieve.extraction.units import Unit, checksum_of, plan_units
from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES
from taxasieve.formats.frames.listing import FrameFolder
from taxasieve.imaging.extracting.kinds import SCAN
from taxasieve.prediction.jobs import workers
from taxasieve.store.particles.folder import (
    SUFFIX,
    Part,
    ParticlesManifest,
    frames_of,
    is_particles,
    part_path,
)

_PART_NAME = re.compile(rf"[0-9a-f]{{32}}{re.escape(SUFFIX)}")
# From this many files for each core, processes are worth their start.
_FILES_A_PROCESS = 40


@dataclass(frozen=True)
class Job:
    folder: Path
    settings: Settings
    units: Sequence[Unit]
    kinds: dict[str, str]
    overwrite: bool

    @classmethod
    def of(
        cls, frames: Sequence[FrameFolder], folder: Path, settings: Settings, overwrite: bool
    ) -> "Job":
        """It stops, before anything is written, if the folder holds something else."""
        kinds = {}
        if not is_particles(folder):
            if (folder / MANIFEST).exists() or (folder / "model").is_dir():
                raise TaxasieveError(
                    f"{folder} is in use for something else. Choose another output."
                )
            Output(folder).require_free(overwrite)
        elif not overwrite:
            _require_settings(folder, earlier := ParticlesManifest.load(folder), settings)
            kinds = earlier.kinds
        return cls(folder, settings, plan_units(frames, settings, kinds), kinds, overwrite)

    def is_done(self) -> bool:
        """Whether the folder has all these frames as they are."""
        if not is_particles(self.folder):
            return False
        manifest = ParticlesManifest.load(self.folder)
        stored = {part.name: part.stated for part in manifest.parts if not part.retry}
        current = map(_entry, self.units)
        return manifest.finished and all(stored.get(p.name, False) == p.stated for p in current)

    def run(self, shard: int, shards: int, threads: int) -> dict[str, Any]:
        """Returns what `extract` does."""
        with locked(self.folder, f"shard-{shard}-of-{shards}"):
            searched = self._search(self._claim(), shard, shards, threads)
            summary = self._finish()
            if shards == 1:
                remove_unfinished(self.folder, "parts", ".")
        return {"searched": searched, "finished": summary is not None, **(summary or {})}

    def _claim(self) -> ParticlesManifest:
        """Mark the folder as unfinished."""
        with Output(self.folder).writing(wait=True):
            manifest = ParticlesManifest(settings=asdict(self.settings))
            if is_particles(self.folder) and not self.overwrite:
                manifest = ParticlesManifest.load(self.folder)
                _require_settings(self.folder, manifest, self.settings)
                self._forget_missing(manifest)
                self._require_no_clash(manifest)
            manifest.finished, manifest.kinds = False, self.kinds
            manifest.save(self.folder)
        return manifest

    def _earlier(self, manifest: ParticlesManifest) -> list[tuple[Part, pl.DataFrame]]:
        """The parts that stand for no unit now, with their frames."""
        current = {unit.part for unit in self.units}
        return [(p, frames_of(self.folder, p)) for p in manifest.parts if p.name not in current]

    def _forget_missing(self, manifest: ParticlesManifest) -> None:
        known = self._stored().union(unit.part for unit in self.units)
        if lost := {part.sample for part in manifest.parts if part.name not in known}:
            log.warning(
                f"Files with particles of {listing(sorted(lost), 3)} are missing from "
                f"{self.folder}. Those count again only if their frames are among the inputs."
            )
        manifest.parts = [part for part in manifest.parts if part.name in known]

    def _require_no_clash(self, manifest: ParticlesManifest) -> None:
        """New frames must neither replace earlier ones nor join their samples by a mere name."""
        files = [each for unit in self.units for each in unit.files]
        paths = {each.name: each.path for each in files} | {each.path: each.path for each in files}
        homes = {each.sample: os.path.dirname(each.path) for each in files}
        clashes, elsewhere, again = [], set(), set()
        for part, frames in self._earlier(manifest):
            searched = frames.filter(pl.col("searched") > 0)
            for name, path, checksum in searched["name", "frame", "checksum"].rows():
                if now := paths.get(path, paths.get(name)):
                    again.add(part.sample)
                    # A video grows while it is recorded.
                    grows = now == path and path.lower().endswith(VIDEO_SUFFIXES)
                    clashes += [] if grows or checksum_of(now) in (None, checksum) else [name]
                elif homes.get(part.sample) not in (None, os.path.dirname(path)):
                    elsewhere.add(part.sample)
        if clashes := clashes or ([] if self.settings.sample else sorted(elsewhere - again)):
            raise TaxasieveError(
                f"{self.folder} holds the particles of other frames that are named "
                f"{listing(clashes, 3)} too. Give the new ones another name or another output. To "
                "keep only the frames that are in the inputs now, add --overwrite."
            )

    def _stored(self) -> set[str]:
        parts = self.folder / "parts"
        return set(filter(_PART_NAME.fullmatch, os.listdir(parts))) if parts.is_dir() else set()

    def _search(self, manifest: ParticlesManifest, shard: int, shards: int, threads: int) -> int:
        """Do one shard's missing parts, and return how many files they had."""
        stored = self._stored() - {part.name for part in manifest.parts if part.retry}
        missing = [u for u in self.units if u.part not in stored and u.shard(shards) == shard]
        shown, total = spread(len(missing)), sum(len(unit.files) for unit in missing)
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

    def _finish(self) -> dict[str, Any] | None:
        """None while other shards are to come."""
        with (output := Output(self.folder)).writing(wait=True):
            stored, manifest = self._stored(), ParticlesManifest.load(self.folder)
            _require_settings(self.folder, manifest, self.settings)
            if not stored.issuperset(unit.part for unit in self.units):
                return None
            parts = list(map(_entry, self.units))
            tables = [frames_of(self.folder, part) for part in parts]
            for part, frames in zip(parts, tables, strict=True):
                part.retry = frames["error"].str.starts_with(UNOPENED).any()
            manifest.parts = [*self._kept(manifest, pl.concat(tables)), *parts]
            manifest.finished = True
            summary = publish(output, manifest)
            for name in stored - {part.name for part in manifest.parts}:
                part_path(self.folder, name).unlink()
        return summary

    def _kept(self, manifest: ParticlesManifest, current: pl.DataFrame) -> list[Part]:
        """Frames that have left the inputs keep their particles, since raw frames are archived.

        One that is found again, under any name or in another format, counts only where it is now.
        """
        stem, kept, names = pl.col("frame").str.replace(r"\.\w+$", ""), [], []
        again = stem.is_in(current.select(stem).to_series().implode())
        again |= pl.col("checksum").is_in(current["checksum"].implode()).fill_null(False)
        for part, frames in self._earlier(manifest):
            if len(own := frames.filter(~again, pl.col("searched") > 0)["name"]):
                part.superseded += sorted({*frames["name"]} - {*own})
                kept.append(part)
                names += own.to_list()
        if names:
            log.info(
                f"{len(names):,} frame(s) have left the inputs, and keep their particles: "
                f"{listing(names, 3)}. To discard those, add --overwrite."
            )
        return kept


def _require_settings(folder: Path, stored: ParticlesManifest, settings: Settings) -> None:
    changed = [
        name for name, value in asdict(settings).items() if stored.settings.get(name) != value
    ]
    if flags := dict.fromkeys("--" + re.sub("_(pixels|um|size)$", "-size", n) for n in changed):
        raise TaxasieveError(
            f"{folder} holds particles that were found with another {' and '.join(flags)}. Give "
            "the same as before, choose another output, or add --overwrite to replace them."
        )


def _searcher(folder: Path, threads: int) -> Callable[[tuple[Unit, bool]], int]:
    return lambda task: extract_unit(folder, *task)


def _entry(unit: Unit) -> Part:
    stated = unit.acquisition.stated if unit.acquisition else None
    return Part(name=unit.part, sample=unit.sample, stated=stated)
