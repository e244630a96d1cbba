"""The key to a review page. It lasts, so that the links in alerts work after a restart.

Each results folder has its own key, made from one secret in the user's settings folder. Nothing
of it lies with the results, which are often on a share, and get copied.
"""

import hmac
import os
import secrets
import stat
from pathlib import Path

from filelock import FileLock
from typer import get_app_dir

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import atomic

_SECRET_BYTES = 32


def key_for(results: Path) -> str:
    """128 bits, as 32 hexadecimal digits."""
    return hmac.digest(_secret(), os.fsencode(results.resolve()), "sha256")[:16].hex()


def _secret() -> bytes:
    path = Path(get_app_dir("taxasieve", roaming=False), "review-secret")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Two servers that start together must end up with the same secret.
        with FileLock(path.with_suffix(".lock")):
            if not _is_sound(path):
                with atomic(path) as temporary:
                    temporary.touch(0o600)
                    temporary.write_bytes(secrets.token_bytes(_SECRET_BYTES))
            return path.read_bytes()
    except OSError as error:
        raise TaxasieveError(
            f"Cannot keep the page's key in {path.parent}: {error.strerror or error}. "
            "Make that a folder that you can write to."
        ) from error


def _is_sound(path: Path) -> bool:
    if not path.exists():
        return False
    facts = path.stat()
    # Windows has no such bits. There a user's settings folder is private.
    exposed = os.name == "posix" and facts.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if exposed or facts.st_size != _SECRET_BYTES:
        cause = "was open to other users" if exposed else "was damaged"
        log.warning(f"{path} {cause}, so it is replaced. Earlier keys no longer open the page.")
        return False
    return True
