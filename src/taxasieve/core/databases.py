"""Transactions on the SQLite files that have format versions."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from taxasieve.core.errors import TaxasieveError

# The definition of a table that a version adds, or a function that changes those that are there.
Step = str | Callable[[sqlite3.Connection], None]


@contextmanager
def versioned(
    path: Path, write: bool, what: str, versions: Sequence[Sequence[Step]], indexes: Sequence[str]
) -> Iterator[sqlite3.Connection]:
    """Commit to the disk on leaving. Reading changes no file, and creates none."""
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
            if version > len(versions):
                raise TaxasieveError(
                    f"{path} holds {what} of format version {version}, and this taxasieve "
                    f"reads up to version {len(versions)}. Upgrade taxasieve to a newer release."
                )
            steps = [step for own in versions[version:] for step in own]
            if copied := not write and any(map(callable, steps)):
                stored, db = db, stack.enter_context(_connected(":memory:"))
                stored.backup(db)
                db.execute("BEGIN")
            for step in steps:
                if callable(step):
                    step(db)
                else:
                    db.execute(f"CREATE {'' if write or copied else 'TEMP'} TABLE {step}")
            if write and version < len(versions):
                for index in indexes:
                    db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
                db.execute(f"PRAGMA user_version = {len(versions)}")
            yield db
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise TaxasieveError(
            f"Cannot use the {what} in {path}: {error}. Check the free space and "
            "your permissions; if the file is damaged, restore it from a copy."
        ) from error


def _connected(target: Path | str) -> AbstractContextManager[sqlite3.Connection]:
    return closing(sqlite3.connect(target, timeout=30, isolation_level=None))
