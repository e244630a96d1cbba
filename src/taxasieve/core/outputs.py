"""The one way in which a command puts files among a user's, so that none of theirs is lost.

A command writes into a staging folder and then publishes it. A record beside the files holds the
checksum of each one published. Only a file that still matches is ever replaced or removed: one
whose owner is unknown is the user's. The record is saved before a file is moved, so a kill at any
point leaves every file accounted for.
"""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import CLOSE_IT, checksum, write_text
from taxasieve.core.locks import locked
from taxasieve.core.manifests import MANIFEST, stored_files

_BOOKKEEPING = re.compile(r"\.(lock|table|unfinished|written)-")
_SPARE = re.compile(r"\.new\d*(?=(\.\w+)?$)")


class _Record(BaseModel):
    # False until a command has published all its files once. Until then a rerun may go on.
    finished: bool = False
    # The checksums that a file may have: two while it is being replaced.
    files: dict[str, list[str]] = {}
    # Whether the files hold people's labels.
    labels: bool = False


class Output:
    """A folder that a command writes or, with `main`, that one file and its companions.

    With `only_adds`, the folder's other published files are another command's, and stay. An output
    of people's `labels` is replaced only by another such.
    """

    def __init__(
        self, folder: Path, main: str | None = None, only_adds: bool = False, labels: bool = False
    ) -> None:
        self._only_adds, self._labels = only_adds, labels
        self.folder, self._main = folder, main
        self._name = main or "files"
        self._path = folder / f".written-{self._name}.json"
        self.staging = folder / f".unfinished-{self._name}"
        self._record = self._load()

    def _load(self) -> _Record:
        try:
            return _Record.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            files = {} if self._main else stored_files(self.folder)
            return _Record(finished=bool(files) or self._path.exists(), files=files)

    def _has_files(self) -> bool:
        return any(not _BOOKKEEPING.match(path.name) for path in self.folder.glob("*"))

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
            taken = not interrupted and self._has_files()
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
                if not self._main and self._has_files():
                    log.warning(
                        f"There is no record of which files in {self.folder} taxasieve wrote. Its "
                        "tables, pages and images count as yours, so they are kept and are not "
                        "brought up to date. Delete any that belong to earlier results."
                    )
                self._save(self._record)
            try:
                yield self.staging
            finally:
                shutil.rmtree(self.staging, ignore_errors=True)

    def _save(self, record: _Record) -> None:
        record.labels = self._labels
        write_text(self.staging / self._path.name, record.model_dump_json())
        (self.staging / self._path.name).replace(self._path)
        self._record = record

    def is_ours(self, name: str) -> bool:
        """Whether the file is as it was published."""
        path, known = self.folder / name, self._record.files.get(name)
        return bool(known and _checksum_of(path) in known)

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

    def copies_of(self, names: Collection[str]) -> list[str]:
        """The files that were published under a spare name in place of one of these."""
        spare = (each for each in self._record.files if _SPARE.search(each))
        return [each for each in spare if _SPARE.sub("", each) in names and self.is_ours(each)]

    def report_displaced(self, names: Collection[str]) -> None:
        """Warn that the files of these names are the user's, and say where ours are."""
        if names:
            log.warning(
                f"Kept in {self.folder} as your own, and not up to date: {listing(names)}. The new "
                f"version is {listing(self.place(name).name for name in names)}. Rename or delete "
                "yours to get the name back."
            )

    def publish(self, whole: bool = True, fixed: tuple[str, ...] = ()) -> None:
        """Move the staged files into place. If they are the `whole`, remove our other files.

        Files whose names start with one of `fixed` are of no use under another name.
        """
        paths = sorted(path for path in self.staging.rglob("*") if path.is_file())
        staged = {path.relative_to(self.staging).as_posix(): path for path in paths}
        moves, displaced = {}, []
        for name, path in staged.items():
            # Nothing is lost where a user's file is replaced with the same bytes.
            if not self._is_foreign(name) or _checksum_of(self.folder / name) == checksum(path):
                moves[name] = path
            elif name.startswith(fixed):
                raise self._in_the_way(name)
            else:
                displaced.append(name)
                moves[self.place(name).relative_to(self.folder).as_posix()] = path
        self.report_displaced(displaced)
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
        outdated = known if whole and not self._only_adds else self.copies_of(staged)
        if left := set(outdated) - moves.keys():
            self.remove(left)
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


def _checksum_of(path: Path) -> str | None:
    return checksum(path) if path.is_file() and not path.is_symlink() else None


def file_of(folder: Path, name: str) -> Path:
    """Where to read a published file, which has a spare name if a user's file was in the way."""
    copies = Output(folder).copies_of([name])
    return folder / (copies[0] if copies else name)


def written_as(path: Path) -> Path:
    """Where a command has just put the one file that it was asked to write to `path`."""
    return Output(path.parent, path.name).place(path.name)


def report_output(folder: Path) -> Output:
    """The folder of `evaluate`, `compare` or a study. It must not cost a model or predictions."""
    in_use = (folder / MANIFEST).exists() or (folder / "model" / MANIFEST).exists()
    return Output(folder, only_adds=in_use)
