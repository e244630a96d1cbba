"""Keeps two commands from writing one folder. The system frees a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from taxasieve.core.errors import TaxasieveError

_PREFIX = ".lock-"


@contextmanager
def locked(folder: Path, name: str, wait: bool = False) -> Iterator[None]:
    """Hold the lock `name` of a folder, which is made if it is missing."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{_PREFIX}{name}")
    try:
        lock.acquire(blocking=wait)
    except Timeout as error:
        raise TaxasieveError(
            f"Another taxasieve command is writing to {folder}. "
            "Wait for it to finish, or choose another output."
        ) from error
    try:
        yield
    finally:
        lock.release()


def lock_names(folder: Path) -> list[str]:
    """The locks that are, or once were, held in a folder."""
    return [path.name.removeprefix(_PREFIX) for path in folder.glob(f"{_PREFIX}*")]
