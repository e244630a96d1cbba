"""Which job a results folder belongs to, and which of its parts count.

A part is named `<group>-<stamp>.parquet` after its unit, and is written atomically. So the files
alone say what is done, and the manifest changes only once a shard has finished.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.items import ReadOptions, Unit
from taxasieve.data.locks import lock_names, locked
from taxasieve.data.results import EXAMPLES, MANIFEST, VALIDATION, ResultsManifest
from taxasieve.prediction.model_folder import StoredModel, begin_results
from taxasieve.prediction.summary import DERIVED


def part_name(unit: Unit) -> str:
    return f"{files.digest(unit.group)}-{unit.stamp}.parquet"


def shard_of(unit: Unit, shards: int) -> int:
    """From 1. A bin stays in its shard as it grows, and a folder's chunks are spread over all."""
    return int(files.digest(unit.group, unit.size and unit.stamp), 16) % shards + 1


@dataclass(frozen=True)
class Job:
    folder: Path
    model: StoredModel
    inputs: list[str]
    options: ReadOptions
    shard: int
    shards: int

    @property
    def lock(self) -> str:
        return f"shard-{self.shard}-of-{self.shards}"

    def require_suitable(self, overwrite: bool) -> None:
        """Refuse what would be damaged, before anything is written."""
        folder = self.folder
        if folder.is_file() or folder == self.model.folder or (folder / "model").is_dir():
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
        # A run that was killed before its manifest was written has left no more than these.
        begun = {VALIDATION, EXAMPLES} if folder.is_dir() and lock_names(folder) else set()
        shown = {path.name for path in folder.glob("[!.]*")}
        if MANIFEST in shown:
            ResultsManifest.load(folder)
        elif shown - begun:
            files.refuse_existing(folder, overwrite)

    def claim(self, overwrite: bool) -> None:
        """Start the folder's manifest, or check that this job continues the one that is there."""
        with locked(self.folder, "manifest", wait=True):
            if (self.folder / MANIFEST).exists():
                conflict = self._conflict(ResultsManifest.load(self.folder))
                if conflict and not overwrite:
                    raise TaxasieveError(
                        f"{self.folder} holds results {conflict}. Choose another output, or add "
                        "--overwrite to replace them."
                    )
                # A shard must not throw away what the other shards of its job have done.
                if not conflict and not (overwrite and self.shards == 1):
                    return
            self._clear()
            manifest = begin_results(self.folder, self.model, self.inputs)
            naming = {"specimen": self.options.specimen, "sample": self.options.sample}
            manifest.model_copy(update={**naming, "shards": self.shards}).save(self.folder)

    def _conflict(self, earlier: ResultsManifest) -> str | None:
        if earlier.model_fingerprint != self.model.manifest.fingerprint:
            return f"of another model ({earlier.model_path}), which must not be mixed with these"
        if others := sorted(set(earlier.inputs) - set(self.inputs)):
            return f"for other inputs ({listing(others, 3)}); to add to them, name those too"
        if (earlier.specimen, earlier.sample) != (self.options.specimen, self.options.sample):
            return "made with another --specimen or --sample"
        if earlier.shards != self.shards:
            return f"of a job in {earlier.shards} shard(s), not {self.shards}"
        return None

    def _clear(self) -> None:
        """Remove earlier results. Review decisions stay."""
        for name in lock_names(self.folder):
            if name.startswith("shard-") and not name.endswith(f"-of-{self.shards}"):
                with locked(self.folder, name):
                    pass
        if (self.folder / MANIFEST).exists():
            earlier = ResultsManifest.load(self.folder)
            earlier.model_copy(update={"parts": [], "finished_shards": []}).save(self.folder)
        for path in (self.folder / name for name in ("parts", *DERIVED)):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def finish(self, listed: Mapping[str, int]) -> ResultsManifest:
        """Record this shard as done. `listed` gives the shard of every part that the inputs have.

        Call it while holding the manifest's lock.
        """
        manifest, parts = ResultsManifest.load(self.folder), self.folder / "parts"
        if conflict := self._conflict(manifest):
            raise TaxasieveError(f"{self.folder} was taken over for results {conflict}.")
        present = {path.name for path in parts.glob("*.parquet")}
        behind = {shard for name, shard in listed.items() if name not in present}
        finished = {self.shard, *manifest.finished_shards} - behind
        groups = {name.partition("-")[0] for name in listed}
        # Raw data is often moved to an archive once it has been classified.
        gone = [n for n in manifest.parts if n.partition("-")[0] not in groups and n in present]
        if gone:
            log.warning(
                f"{len({name.partition('-')[0] for name in gone}):,} bin(s) or folder(s) that were "
                "classified earlier are no longer among the inputs. Their results are kept. If "
                "they were only renamed, they now count twice: add --overwrite to start afresh."
            )
        manifest.parts = gone + [name for name, shard in listed.items() if shard in finished]
        manifest.inputs, manifest.finished_shards = self.inputs, sorted(finished)
        manifest.model_path = str(self.model.folder)
        manifest.save(self.folder)
        if self.shards == 1:
            outdated = [parts / name for name in present - set(manifest.parts)]
            for path in (*outdated, *self.folder.glob(f"**/.*{files.UNFINISHED}")):
                if path.parent.name != "review":
                    path.unlink(missing_ok=True)
        return manifest
