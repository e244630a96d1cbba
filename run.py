"""Runs taxasieve from a fresh clone, after installing it into .venv on first use.

python run.py demo      any taxasieve command, with its arguments
python run.py test      the tests; further arguments go to pytest
python run.py setup     only install what the tests need
"""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Asks the installed taxasieve whether some settings lack a library. It reports other faults later.
ASK = """
import sys
from taxasieve.core.errors import TaxasieveError
from taxasieve.training.recipes import resolve
file, recipe, backbone = (each or None for each in sys.argv[1:])
try:
    config = resolve(file, {"recipe": recipe, "network": {"backbone": backbone}})
except TaxasieveError:
    sys.exit()
config.require_libraries()
"""


def install(extras: str) -> None:
    """Install, unless the same requirements already are."""
    done = HOME / f"installed-{extras}"
    requirements = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if done.exists() and done.read_text() == requirements:
        return
    print(f"Installing into {HOME}. The first time, this takes a few minutes.", flush=True)
    venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    package = f"{ROOT}[{extras}]" if extras else ROOT
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "-e", package]
    if subprocess.run(pip).returncode:
        sys.exit("The installation failed. Check the network and the free space, and try again.")
    done.write_text(requirements)


def lacks_pytorch(arguments: list[str]) -> bool:
    """PyTorch is several gigabytes, so it is installed only for settings that need it."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--config", "--previous", "--recipe", "--backbone"):
        parser.add_argument(option, nargs="?", const="", default="")
    given = parser.parse_known_args(arguments)[0]
    file = given.config or (given.previous and str(Path(given.previous, "config.toml")))
    if not any(settings := [file, given.recipe, given.backbone]):
        return False
    return subprocess.run([PYTHON, "-c", ASK, *settings], capture_output=True).returncode != 0


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("taxasieve needs Python 3.11 or newer.")
    command = arguments[0] if arguments else "--help"
    install("train,pandas,ray,dev" if command in ("test", "setup") else "")
    # Modules are compiled on first use, which is far quicker than compiling all of PyTorch.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if command == "setup":
        return 0
    if command == "test":
        return subprocess.run([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT).returncode
    if lacks_pytorch(arguments):
        install("train")
    return subprocess.run([PYTHON, "-m", "taxasieve", command, *arguments[1:]]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
