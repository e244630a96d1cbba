"""Prints the project's dependencies, each held to the release series of its lower bound."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
sys.stdout.writelines(each.replace(">=", "==") + ".*\n" for each in project["dependencies"])
