import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")


def test_the_page_lists_the_layers_that_import_linter_holds():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    table = PAGE.partition("## Layers")[2].partition("\n## ")[0]
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)]
    assert rows == [layer.split(" | ") for layer in layers]


def test_the_modules_that_the_page_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", PAGE)
    assert names
    for name in names:
        assert (ROOT / name).exists() or (ROOT / "src" / "taxasieve" / name).exists(), name
