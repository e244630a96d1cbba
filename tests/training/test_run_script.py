"""run.py installs PyTorch only for settings that need it."""

import runpy
import sys
from pathlib import Path

import pytest

from taxasieve.training.recipes import resolve, to_toml

lacks_pytorch = runpy.run_path(str(Path(__file__).parents[2] / "run.py"))["lacks_pytorch"]


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ("--recipe fast", False),
        ("--previous quick", False),
        ("--config missing.toml", False),
        ("--recipe=accurate", True),
        ("--previous accurate", True),
        ("--config quick/config.toml --backbone resnet50", True),
    ],
)
def test_pytorch_is_installed_only_where_needed(options, needed, tmp_path, monkeypatch):
    for recipe in ("quick", "accurate"):
        (tmp_path / recipe).mkdir()
        (tmp_path / recipe / "config.toml").write_text(to_toml(resolve(None, {"recipe": recipe})))
    script, hide = lacks_pytorch.__globals__, "import sys; sys.modules['torch'] = None"
    monkeypatch.setitem(script, "PYTHON", sys.executable)
    monkeypatch.setitem(script, "ASK", hide + script["ASK"])
    monkeypatch.chdir(tmp_path)
    assert lacks_pytorch(["train", "data", "-o", "run", *options.split()]) == needed
