"""Which job a results folder belongs to, and which of its parts count.

A part is named `<group>-<stamp>.parquet` after its unit, and is written atomically. So the files
alone say what is done, and the manifest changes only once a shard has finished.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import polars as pl

from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.items import ReadOptions, Unit
from taxasieve.data.locks import lock_names, locked
from taxasieve.data.outputs import Output
from taxasieve.data.record import part_names
from taxasieve.data.results import (
    EXAMPLES,
    MANIFEST,
    VALIDATION,
    Measuring,
    ResultsFolder,
    ResultsManifest,
)
from taxasieve.data.reviewed import match_decisions
from taxasieve.data.version_1_files import of_prediction

_MAX_SHARDS = 100_000


def part_name(unit: Unit) -> str:
    return f"{files.digest(unit.group)}-{unit.stamp}.parquet"


def group_of(part: str) -> str:
    return part.partition("-")[0]


def parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard or "1/1")
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= _MAX_SHARDS:
        raise TaxasieveError(
            f"--shard '{shard}' is not I/N with I from 1 to N, and N up to {_MAX_SHARDS:,}. "
            "The third of ten shards is 3/10."
        )
    return int(found[1]), int(found[2])


def shard_of(unit: Unit, shards: int) -> int:
    """From 1. A bin stays in its shard as it grows, and a folder's chunks are spread over all."""
    return int(files.digest(unit.group, unit.size and unit.stamp), 16) % shards + 1


class Answerer(Protocol):
    """What fills a results folder: a stored model, or the network of `explore`."""

    @property
    def folder(self) -> Path: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def precision(self) -> float | None: ...

    def begin_results(self, folder: Path, inputs: Sequence[str]) -> ResultsManifest:
        """Write the validation answers and the examples. The manifest is still to be saved."""


@dataclass(frozen=True)
class Job:
    folder: Path
    model: Answerer
    inputs: list[str]
    options: ReadOptions
    shard: int
    shards: int
    embed: bool = False
    measuring: Measuring = field(default_factory=Measuring)

    @property
    def lock(self) -> str:
        return f"shard-{self.shard}-of-{self.shards}"

    def require_suitable(self, overwrite: bool) -> None:
        """Refuse what would be damaged, before anything is written."""
        folder = self.folder
        if folder.is_file() or folder == self.model.folder or (folder / "model").is_dir():
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
        # A run that was killed before its manifest was written has left no more than these.
        begun = {VALIDATION, EXAMPLES} if lock_names(folder) else set()
        shown = {path.name for path in folder.glob("[!.]*")}
        if MANIFEST in shown:
            ResultsManifest.load(folder)
        elif shown - begun:
            self.output().require_free(overwrite)

    def continued(self, overwrite: bool) -> "Job":
        """What was once measured in a folder goes on being measured, at the same scale."""
        if overwrite or not (self.folder / MANIFEST).exists():
            return self
        asked = self.measuring.model_dump(exclude_defaults=True)
        earlier = ResultsManifest.load(self.folder).measuring
        return replace(self, measuring=earlier.model_copy(update=asked))

    def stamped(self, unit: Unit) -> Unit:
        """A unit that was done without measuring, or at another scale, is done again."""
        if self.measuring == Measuring():
            return unit
        return replace(unit, stamp=files.digest(unit.stamp, self.measuring.model_dump_json()))

    def output(self) -> Output:
        return Output(self.folder, earlier=of_prediction(self.folder))

    def claim(self, overwrite: bool) -> None:
        """Start the folder's manifest, or check that this job continues the one that is there."""
        with (output := self.output()).writing(wait=True) as staging:
            if (self.folder / MANIFEST).exists():
                earlier = ResultsManifest.load(self.folder)
                conflict = self._conflict(earlier)
                if conflict and not overwrite:
                    raise TaxasieveError(
                        f"{self.folder} holds results {conflict}. Choose another output, or add "
                        "--overwrite to replace them."
                    )
                with suppress(TaxasieveError, pl.exceptions.PolarsError):  # Parts may be damaged.
                    match_decisions(self._results(earlier))
                # A shard must not throw away what the other shards of its job have done.
                if not conflict and not (overwrite and self.shards == 1):
                    return
            self._clear(output)
            manifest = self.model.begin_results(staging, self.inputs)
            output.publish(fixed=(VALIDATION, EXAMPLES))
            settings = {**self._naming, "embedded": self.embed, "shards": self.shards}
            manifest.model_copy(update=settings).save(self.folder)

    def resume(self) -> None:
        """As `claim`, at a cost that does not grow with what is done."""
        if not (self.folder / MANIFEST).exists() or self._conflict(
            ResultsManifest.load(self.folder)
        ):
            self.claim(overwrite=False)

    def add(self, names: Sequence[str]) -> None:
        """Let these parts count, in place of any others of their groups. Only for one shard."""
        with self.output().writing(wait=True):
            manifest, groups = self._own_manifest(), set(map(group_of, names))
            replaced = {name for name in manifest.parts if group_of(name) in groups} - {*names}
            match_decisions(self._results(manifest.model_copy(update={"parts": names})))
            kept = (name for name in (*manifest.parts, *names) if name not in replaced)
            manifest.parts, manifest.finished_shards = list(dict.fromkeys(kept)), [self.shard]
            self._save(manifest)
        for name in replaced:
            (self.folder / "parts" / name).unlink(missing_ok=True)

    def _own_manifest(self) -> ResultsManifest:
        if conflict := self._conflict(manifest := ResultsManifest.load(self.folder)):
            raise TaxasieveError(f"{self.folder} was taken over for results {conflict}.")
        return manifest

    def _save(self, manifest: ResultsManifest) -> None:
        manifest.inputs, manifest.precision = self.inputs, self.model.precision
        manifest.model_path, manifest.measuring = str(self.model.folder), self.measuring
        manifest.adding_shards = sorted(set(manifest.adding_shards) - {self.shard})
        manifest.save(self.folder)

    def begin_adding(self) -> None:
        """Let whoever reads the earlier results know that more are on their way."""
        with self.output().writing(wait=True):
            manifest = ResultsManifest.load(self.folder)
            manifest.adding_shards = sorted({*manifest.adding_shards, self.shard})
            manifest.save(self.folder)

    @property
    def _naming(self) -> dict[str, str | None]:
        return {role: getattr(self.options, role) for role in ("specimen", "sample", "time")}

    def _results(self, manifest: ResultsManifest) -> ResultsFolder:
        paths = (self.folder / "parts" / name for name in manifest.parts)
        return ResultsFolder(self.folder, manifest, [path for path in paths if path.is_file()])

    def _conflict(self, earlier: ResultsManifest) -> str | None:
        if earlier.model_fingerprint != self.model.fingerprint:
            return f"of another model ({earlier.model_path}), which must not be mixed with these"
        if others := sorted(set(earlier.inputs) - set(self.inputs)):
            return f"for other inputs ({listing(others, 3)}); to add to them, name those too"
        if earlier.model_dump(include=set(self._naming)) != self._naming:
            return "made with another --specimen or --sample, or another --time"
        if earlier.embedded != self.embed:
            return f"made {'with' if earlier.embedded else 'without'} --embed"
        if earlier.shards != self.shards:
            return f"of a job in {earlier.shards} shard(s), not {self.shards}"
        return None

    def _clear(self, output: Output) -> None:
        """Remove earlier results. Review decisions stay."""
        for name in lock_names(self.folder):
            if name.startswith("shard-") and not name.endswith(f"-of-{self.shards}"):
                with locked(self.folder, name):
                    pass
        if (self.folder / MANIFEST).exists():
            earlier = ResultsManifest.load(self.folder)
            earlier.model_copy(update={"parts": [], "finished_shards": []}).save(self.folder)
        for name in part_names(self.folder / "parts"):
            (self.folder / "parts" / name).unlink()
        output.remove()

    def finish(self, listed: Mapping[str, int]) -> ResultsManifest:
        """Record this shard as done. `listed` gives the shard of every part that the inputs have.

        Call it while writing to `output`.
        """
        manifest, parts = self._own_manifest(), self.folder / "parts"
        present = part_names(parts)
        behind = {shard for name, shard in listed.items() if name not in present}
        finished = {self.shard, *manifest.finished_shards} - behind
        groups = set(map(group_of, listed))
        # Raw data is often moved to an archive once it has been classified.
        gone = [n for n in manifest.parts if group_of(n) not in groups and n in present]
        if gone:
            log.warning(
                f"{len(set(map(group_of, gone))):,} bin(s) or folder(s) that were "
                "classified earlier are no longer among the inputs. Their results are kept. If "
                "they were only renamed, they now count twice: add --overwrite to start afresh."
            )
        manifest.parts = gone + [name for name, shard in listed.items() if shard in finished]
        manifest.finished_shards = sorted(finished)
        match_decisions(self._results(manifest))
        self._save(manifest)
        if self.shards == 1:
            for name in present - set(manifest.parts):
                (parts / name).unlink()
            files.remove_unfinished(self.folder, "parts", ".")
        return manifest
