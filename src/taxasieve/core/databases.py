"""Transactions on the SQLite files that have format versions."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from taxasieve.core.errors import TaxasieveError


@dataclass(frozen=True)
class DatabaseFormat:
    """The present format of an SQLite file. `what` names its contents in messages.

    `migrations` gives, for some versions, what converts a file from before it once its missing
    tables exist. `rewrites(db)` says whether they would change a table that the file has.
    """

    what: str
    version: int
    tables: Sequence[str]
    indexes: Sequence[str]
    migrations: Mapping[int, Callable[[sqlite3.Connection], None]]
    rewrites: Callable[[sqlite3.Connection], bool] = lambda db: True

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
                    self._add_tables(db, temporary=not write)
                    if version and not write and self.rewrites(db):
                        stored, db = db, stack.enter_context(_connected(":memory:"))
                        stored.backup(db)
                        db.execute("BEGIN")
                        self._add_tables(db, temporary=False)
                    self._migrate(db, version, write)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise TaxasieveError(
                f"Cannot use the {self.what} in {path}: {error}. Check the free space and "
                "your permissions; if the file is damaged, restore it from a copy."
            ) from error

    def _add_tables(self, db: sqlite3.Connection, temporary: bool) -> None:
        present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        for table in self.tables:
            if table.partition("(")[0].strip() not in present:
                db.execute(f"CREATE {'TEMP' if temporary else ''} TABLE {table}")

    def _migrate(self, db: sqlite3.Connection, version: int, write: bool) -> None:
        """A new file has version 0, and nothing to convert."""
        for since, migrate in self.migrations.items():
            if 0 < version < since:
                migrate(db)
        if write:
            for index in self.indexes:
                db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
            db.execute(f"PRAGMA user_version = {self.version}")


def _connected(target: Path | str) -> AbstractContextManager[sqlite3.Connection]:
    return closing(sqlite3.connect(target, timeout=30, isolation_level=None))
