"""Transactions on the SQLite files that have format versions."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from taxasieve.core.errors import TaxasieveError


@dataclass(frozen=True)
class DatabaseFormat:
    """The present format of an SQLite file. `what` names its contents in messages.

    `migrate(db)` converts a file of an earlier version, once its missing tables exist.
    """

    what: str
    version: int
    tables: Sequence[str]
    indexes: Sequence[str]
    migrate: Callable[[sqlite3.Connection], None]

    @contextmanager
    def transaction(self, path: Path, write: bool) -> Iterator[sqlite3.Connection]:
        """Commit on leaving. Reading changes no file: an older one is migrated in memory."""
        if write:
            path.parent.mkdir(exist_ok=True)
        target = path if write or path.exists() else ":memory:"
        try:
            # The default journal, unlike WAL, works on network drives and leaves a single file.
            with ExitStack() as stack:
                db = stack.enter_context(_connected(target))
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > self.version:
                    raise TaxasieveError(
                        f"{path} holds {self.what} of format version {version}, and this taxasieve "
                        f"reads up to version {self.version}. Upgrade taxasieve to a newer release."
                    )
                if version < self.version:
                    if not write:
                        stored, db = db, stack.enter_context(_connected(":memory:"))
                        stored.backup(db)
                        db.execute("BEGIN")
                    self._upgrade(db, version, indexed=write)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise TaxasieveError(
                f"Cannot use the {self.what} in {path}: {error}. Check the free space and "
                "your permissions; if the file is damaged, restore it from a copy."
            ) from error

    def _upgrade(self, db: sqlite3.Connection, version: int, indexed: bool) -> None:
        """A new file has version 0."""
        for table in self.tables:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        if version:
            self.migrate(db)
        for index in self.indexes if indexed else ():
            db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
        db.execute(f"PRAGMA user_version = {self.version}")


def _connected(target: Path | str) -> AbstractContextManager[sqlite3.Connection]:
    return closing(sqlite3.connect(target, timeout=30, isolation_level=None))
