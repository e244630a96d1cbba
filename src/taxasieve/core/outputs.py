"""The one way in which a command puts files among a user's, so that none of theirs is lost.

A command writes into a staging folder and then publishes it. A record beside the files holds the
checksum of each one published. Only a file that still matches is ever replaced or removed. The
record is saved before a file is moved, so a kill at any point leaves every file accounted for.
"""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import CLOSE_IT, checksum, write_text
from taxasieve.core.locks import locked

_BOOKKEEPING = re.compile(r"\.(lock|replaced|unfinished|written)-")
# The kinds of file that people type into.
_EDITABLE = (".csv", ".tsv", ".toml", ".txt", ".html")


class _Record(BaseModel):
    # False until a command has published all its files once. Until then a rerun may go on.
    finished: bool = False
    # The checksums that a file may have: two while it is being replaced.
    files: dict[str, list[str]] = {}
    # Whether the files hold people's labels.
    labels: bool = False


class Output:
    """A folder that a command writes or, with `main`, that one file and its companions.

    `earlier` names the files of a release that kept no record. They count as ours if there is none.
    With `only_adds`, the folder's other published files are another command's, and stay. An output
    of people's `labels` is replaced only by another such.
    """

    def __init__(
        self,
        folder: Path,
        main: str | None = None,
        earlier: Iterable[str] = (),
        only_adds: bool = False,
        labels: bool = False,
    ) -> None:
        self._only_adds, self._labels = only_adds, labels
        self.folder, self._main, self._earlier = folder, main, earlier
        self._name = main or "files"
        self._path = folder / f".written-{self._name}.json"
        self.staging = folder / f".unfinished-{self._name}"
        self._record = self._load()

    def _load(self) -> _Record:
        try:
            return _Record.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return _Record(finished=self._path.exists())

    def require_free(self, overwrite: bool) -> None:
        """Stop if there are earlier results or other files, unless asked to overwrite."""
        target = self.folder / self._main if self._main else self.folder
        if self.folder.is_file() or (self._main and target.is_dir()):
            raise TaxasieveError(f"{target} is in use for something else. Choose another output.")
        if self._record.labels and not self._labels and any(map(self.is_ours, self._record.files)):
            raise TaxasieveError(f"{target} holds exported labels. Choose another output.")
        interrupted = self._path.exists() and not self._record.finished
        if self._main:
            taken = target.exists() and not (interrupted and self.is_ours(self._main))
        else:
            shown = (path for path in target.glob("*") if not _BOOKKEEPING.match(path.name))
            taken = not interrupted and any(shown)
        if taken and not overwrite:
            raise TaxasieveError(
                f"{target} already exists. Choose another output, or add --overwrite."
            )

    @contextmanager
    def writing(self, overwrite: bool = True, wait: bool = False) -> Iterator[Path]:
        """Keep other commands out, and yield the empty staging folder."""
        with locked(self.folder, self._name, wait):
            self._record = self._load()
            self.require_free(overwrite)
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir()
            if not self._path.exists():
                self._adopt()
            try:
                yield self.staging
            finally:
                shutil.rmtree(self.staging, ignore_errors=True)

    def _adopt(self) -> None:
        """Begin the record. Nothing shows whether `earlier` files were edited, so copies stay."""
        found = {n: [checksum(p)] for n in self._earlier if (p := self.folder / n).is_file()}
        copies = self.folder / f".replaced-{self._name}"
        if editable := [name for name in found if name.endswith(_EDITABLE)]:
            for name in editable:
                # The checksum keeps a later copy from taking an earlier one's place.
                plain = PurePosixPath(name)
                copy = copies / plain.with_stem(f"{plain.stem}-{found[name][0][:8]}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / name, copy)
            log.warning(
                f"There is no record of whether {listing(editable)} in {self.folder} were edited, "
                f"so copies are kept in {copies}. Delete that if you do not need them."
            )
        self._save(_Record(finished=bool(found), files=found))

    def _save(self, record: _Record) -> None:
        record.labels = self._labels
        write_text(self.staging / self._path.name, record.model_dump_json())
        (self.staging / self._path.name).replace(self._path)
        self._record = record

    def is_ours(self, name: str) -> bool:
        """Whether the file is as it was published."""
        path, known = self.folder / name, self._record.files.get(name)
        return bool(known and path.is_file() and not path.is_symlink() and checksum(path) in known)

    def is_changed(self, name: str) -> bool:
        """Whether somebody has edited a file that was published."""
        return name in self._record.files and self._is_foreign(name)

    def _is_foreign(self, name: str) -> bool:
        path = self.folder / name
        if path.is_symlink():
            return True
        # Scripts often make an empty file to reserve the name of their output.
        reserved = name == self._main and path.is_file() and not path.stat().st_size
        return path.exists() and not reserved and not self.is_ours(name)

    def place(self, name: str) -> Path:
        """Where our version of a file goes: under its name or, if that is a user's, beside it."""
        plain = PurePosixPath(name)
        others = (plain.with_stem(f"{plain.stem}.new{n if n > 1 else ''}") for n in count(1))
        while self._is_foreign(name):
            name = str(next(others))
        return self.folder / name

    def publish(self, whole: bool = True, fixed: tuple[str, ...] = ()) -> None:
        """Move the staged files into place. If they are the `whole`, remove our other files.

        Files whose names start with one of `fixed` are of no use under another name.
        """
        staged = sorted(path for path in self.staging.rglob("*") if path.is_file())
        moves = {}
        for path in staged:
            name = path.relative_to(self.staging).as_posix()
            target = self.place(name)
            if target != self.folder / name:
                if name.startswith(fixed):
                    raise self._in_the_way(name)
                log.warning(
                    f"{self.folder / name} was changed or added by someone else, so it is kept. "
                    f"The new version is {target.name}. Rename yours to get the name back."
                )
            moves[target.relative_to(self.folder).as_posix()] = path
        known, fresh = self._record.files, {name: [checksum(p)] for name, p in moves.items()}
        either = {name: [*known.get(name, ()), *own] for name, own in fresh.items()}
        self._save(_Record(finished=self._record.finished, files=known | either))
        # One file that is held open must not leave those after it as they were.
        held = []
        for name, path in moves.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                path.replace(self.folder / name)
            except PermissionError:
                held.append(self.folder / name)
                del fresh[name]
        if whole and not self._only_adds:
            self.remove(known.keys() - moves.keys())
        self._save(_Record(finished=True, files=self._record.files | fresh))
        if held:
            raise TaxasieveError(
                f"Cannot replace {listing(held)}, which so belongs to the earlier results. All "
                f"other files are new. {CLOSE_IT}, then run the command again."
            )

    def _in_the_way(self, name: str) -> TaxasieveError:
        return TaxasieveError(
            f"{self.folder / name} is not as taxasieve wrote it, and is in the way. "
            "Move or delete it, and run the command again."
        )

    def remove(self, names: Collection[str] | None = None) -> None:
        """Remove these published files, or all of them. One that was changed is kept."""
        files, kept = dict(self._record.files), []
        for name in sorted(files.keys() & names if names is not None else files):
            # The record lies among the user's files, so its names are not taken on trust.
            if self.folder.resolve() not in (self.folder / name).resolve().parents:
                continue
            if self._is_foreign(name):
                kept.append(name)
                continue
            (self.folder / name).unlink(missing_ok=True)
            del files[name]
            with suppress(OSError):  # Only empty folders go.
                for parent in PurePosixPath(name).parents[:-1]:
                    (self.folder / parent).rmdir()
        if kept:
            log.warning(
                f"Kept in {self.folder}, because someone changed them: {listing(kept)}. "
                "They belong to earlier results."
            )
        self._save(_Record(finished=self._record.finished, files=files))

    @contextmanager
    def replacing(self, overwrite: bool, fixed: tuple[str, ...] = ()) -> Iterator[Path]:
        """Yield a staging folder whose files then take the place of the earlier ones."""
        with self.writing(overwrite) as staging:
            for name in self._record.files:
                if name.startswith(fixed) and self._is_foreign(name):
                    raise self._in_the_way(name)
            yield staging
            self.publish(fixed=fixed)


def written_as(path: Path) -> Path:
    """Where a command has just put the one file that it was asked to write to `path`."""
    return Output(path.parent, path.name).place(path.name)


def report_output(folder: Path) -> Output:
    """The folder of `evaluate`, `compare` or a study. It must not cost a model or predictions."""
    in_use = (folder / "manifest.json").exists() or (folder / "model" / "manifest.json").exists()
    return Output(folder, only_adds=in_use)
