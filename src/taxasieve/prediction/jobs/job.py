"""Which job a results folder belongs to, and which of its parts count.

A part is named `<group>-<stamp>.parquet` after its unit, and is written atomically. So the files
alone say what is done, and the manifest changes only once a shard has finished.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Protocol

import polars as pl

from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.locks import lock_names, locked
from taxasieve.core.outputs import Output
from taxasieve.prediction.model_folder import ModelManifest
from taxasieve.prediction.reruns.prefixes import continued_prefixes, fresh_prefixes
from taxasieve.prediction.reruns.reconciling import Remains, reconcile
from taxasieve.store.items import ReadOptions, Unit
from taxasieve.store.record import group_of, part_names
from taxasieve.store.results import (
    FROM_THE_MODEL,
    MANIFEST,
    Measuring,
    ResultsFolder,
    ResultsManifest,
)
from taxasieve.store.review.following import anchor_audits, follow_images
from taxasieve.store.review.reviewed import match_decisions

_MAX_SHARDS = 100_000


def part_name(unit: Unit) -> str:
    return f"{files.digest(unit.group)}-{unit.stamp}.parquet"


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
    def source(self) -> Path: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def precision(self) -> float | None: ...

    def begin_results(self, folder: Path, inputs: Sequence[str]) -> ResultsManifest:
        """Write the validation answers and the examples. The manifest is still to be saved."""


@dataclass(frozen=True)
class Job:
    """One shard of the work of filling a results folder."""

    folder: Path
    model: Answerer
    inputs: list[str]
    options: ReadOptions
    shard: int
    shards: int
    embed: bool = False
    measuring: Measuring = field(default_factory=Measuring)
    # The manifest of `model`, if that is a stored model.
    learnt: ModelManifest | None = None
    # What the ids of each input begin with. `continued` fills this in.
    prefixes: Mapping[str, str] = field(default_factory=dict)

    @property
    def lock(self) -> str:
        return f"shard-{self.shard}-of-{self.shards}"

    def stored_manifest(self) -> ResultsManifest | None:
        return ResultsManifest.load(self.folder) if (self.folder / MANIFEST).exists() else None

    def require_suitable(self, overwrite: bool) -> None:
        """Stop if the folder holds something other than results, before anything is written."""
        folder = self.folder
        if folder.is_file() or folder == self.model.folder or (folder / "model").is_dir():
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
        # A run that was killed before its manifest was written has left no more than these.
        begun = {*FROM_THE_MODEL} if lock_names(folder) else set()
        shown = {path.name for path in folder.glob("[!.]*")}
        if not self.stored_manifest() and shown - begun:
            self.output().require_free(overwrite)

    def continued(self, overwrite: bool, after: ResultsFolder | None = None) -> "Job":
        """This job with the id prefixes and the measuring settings that its folder already has.

        A new folder that succeeds the results `after` gives its images the ids that those would.
        """
        job = replace(self, prefixes=fresh_prefixes(self.inputs))
        if not (earlier := self.stored_manifest()):
            return replace(job, prefixes=continued_prefixes(after, self.inputs)) if after else job
        if overwrite:
            same = earlier.prefixes and {*earlier.inputs} == {*self.inputs}
            return replace(job, prefixes=earlier.prefixes) if same else job
        # Naming the model's own rule for specimens is the same as leaving it out.
        rule = self.specimen_rule
        if (earlier.specimen or rule) == (self.options.specimen or rule):
            job = replace(job, options=replace(self.options, specimen=earlier.specimen))
        asked = self.measuring.model_dump(exclude_defaults=True)
        job = replace(job, measuring=earlier.measuring.model_copy(update=asked))
        if job._conflict(earlier):
            return job
        results = ResultsFolder.unlisted(self.folder, earlier)
        return replace(job, prefixes=continued_prefixes(results, self.inputs))

    @property
    def specimen_rule(self) -> str | None:
        """The model's --specimen."""
        return self.learnt.specimen if self.learnt else None

    def output(self) -> Output:
        return Output(self.folder)

    def claim(self, overwrite: bool) -> None:
        """Start the folder's manifest, or check that this job continues the one that is there."""
        with (output := self.output()).writing(wait=True) as staging:
            filled: set[str] = set()
            if earlier := self.stored_manifest():
                conflict = self._conflict(earlier)
                if conflict and not overwrite:
                    raise TaxasieveError(
                        f"{self.folder} holds results {conflict}. Choose another output, or add "
                        "--overwrite to replace them."
                    )
                with suppress(TaxasieveError, pl.exceptions.PolarsError):  # Parts may be damaged.
                    match_decisions(results := self._results(earlier))
                    anchor_audits(results)
                    if overwrite:
                        filled = {*earlier.emptied, *results.samples["sample"]}
                # A shard must not throw away what the other shards of its job have done.
                if not conflict and not (overwrite and self.shards == 1):
                    if earlier.was_mismeasured is None and self._facts["was_mismeasured"]:
                        log.warning(
                            "An earlier release predicted these results, and it measured colour "
                            "images wrongly. They are done again now. Count again afterwards."
                        )
                    if self._lacks_facts(earlier):
                        earlier.model_copy(update=self._facts).save(self.folder)
                    return
                if earlier.archived:
                    log.warning(
                        "--overwrite also removes the results of images that have left the inputs."
                    )
            self._clear(output)
            manifest = self.model.begin_results(staging, self.inputs)
            output.publish(fixed=FROM_THE_MODEL)
            settings = {**self._naming, "embedded": self.embed, "shards": self.shards}
            manifest.emptied = sorted(filter(None, filled))
            manifest.model_copy(update=settings | self._facts).save(self.folder)

    def resume(self) -> None:
        """As `claim`, at a cost that does not grow with what is done."""
        earlier = self.stored_manifest()
        if not earlier or self._conflict(earlier) or self._lacks_facts(earlier):
            self.claim(overwrite=False)

    def add(self, names: Sequence[str], gone: Collection[str] = ()) -> None:
        """Replace the parts of some groups with these, and archive the groups that have `gone`.

        Only for one shard. Parts keep their order, so that what was built on them can be added to.
        """
        with self.output().writing(wait=True):
            manifest, ended = self._own_manifest(), {*map(group_of, names), *gone}
            before, archived = manifest.parts, set(manifest.archived)
            staying = (n for n in before if n not in archived and group_of(n) not in ended)
            current = [*staying, *names]
            remains, now = self._reconcile(manifest, before, current), set(current)
            kept = (name if name in now else remains.parts.get(name) for name in before)
            manifest.parts = list(dict.fromkeys([*filter(None, kept), *names]))
            manifest.archived, manifest.finished_shards = [*remains.parts.values()], [self.shard]
            if remains.moved:
                follow_images(self._results(manifest))
            else:
                match_decisions(ResultsFolder.unlisted(self.folder, manifest).named(names))
            self._save(manifest)
        for name in set(before) - set(manifest.parts):
            (self.folder / "parts" / name).unlink(missing_ok=True)

    def _reconcile(
        self, manifest: ResultsManifest, before: Iterable[str], current: Sequence[str]
    ) -> Remains:
        stored = part_names(self.folder / "parts")
        if lost := [name for name in manifest.archived if name not in stored]:
            log.warning(
                f"The results of some archived images no longer count, since {listing(lost, 3)} "
                f"is missing from {self.folder / 'parts'}. Bring those images back to count them."
            )
        before = [name for name in before if name in stored]
        gone = {*manifest.inputs, *self.prefixes} - {*self.inputs}
        results = ResultsFolder.unlisted(self.folder, manifest)
        with results.naming_damage(chain(before, current)):
            return reconcile(results, before, current, gone)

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
        """Mark the manifest, so that readers warn that its results are not complete."""
        with self.output().writing(wait=True):
            manifest = ResultsManifest.load(self.folder)
            manifest.adding_shards = sorted({*manifest.adding_shards, self.shard})
            manifest.save(self.folder)

    @property
    def _naming(self) -> dict[str, str | None]:
        return {role: getattr(self.options, role) for role in ("specimen", "sample", "time")}

    def _lacks_facts(self, earlier: ResultsManifest) -> bool:
        return earlier.model_dump(include={*self._facts}) != self._facts

    @property
    def _facts(self) -> dict[str, object]:
        """What the manifest of an earlier run may lack, and must have before any part is added."""
        return {
            "prefixes": dict(self.prefixes),
            "has_specimens": bool(self.learnt and self.learnt.has_specimens),
            "was_mismeasured": bool(self.learnt and self.learnt.was_mismeasured),
        }

    def _results(self, manifest: ResultsManifest) -> ResultsFolder:
        return ResultsFolder.unlisted(self.folder, manifest).stored()

    def _conflict(self, earlier: ResultsManifest) -> str | None:
        if earlier.model_fingerprint != self.model.fingerprint:
            return f"of another model ({earlier.model_path}), which must not be mixed with these"
        if others := sorted(filter(os.path.exists, set(earlier.inputs) - set(self.inputs))):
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
        if earlier := self.stored_manifest():
            earlier.parts, earlier.archived, earlier.finished_shards = [], [], []
            earlier.model_copy(update={"before": None}).save(self.folder)
            for name in FROM_THE_MODEL:
                (self.folder / name).unlink(missing_ok=True)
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
        before = manifest.parts if manifest.before is None else manifest.before
        current = [name for name, shard in listed.items() if shard in finished]
        manifest.finished_shards = sorted(finished)
        if len(finished) == self.shards:
            kept = list(self._reconcile(manifest, before, current).parts.values())
            manifest.parts, manifest.archived, manifest.before = kept + current, kept, None
            follow_images(self._results(manifest))
            if manifest.emptied:
                empty = self._results(manifest.model_copy(update={"emptied": []})).empty_folders
                manifest.emptied = sorted({*manifest.emptied} & {*empty["sample"]})
        else:
            # Shards with outputs of their own never get further than this.
            groups = set(map(group_of, listed))
            gone = [name for name in before if group_of(name) not in groups and name in present]
            manifest.parts, manifest.before = gone + current, before
            match_decisions(self._results(manifest))
        self._save(manifest)
        if self.shards == 1:
            for name in present - set(manifest.parts):
                (parts / name).unlink()
            files.remove_unfinished(self.folder, "parts", ".")
        return manifest
