import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import taxasieve


@pytest.fixture(scope="module")
def messy(shapes, tmp_path_factory):
    folder = shutil.copytree(shapes, tmp_path_factory.mktemp("messy") / "data")
    for name in ("Round_Cell", "Évadné", "empty"):
        (folder / name).mkdir()
    (folder / "round cell/0000.png").rename(folder / "Round_Cell/A.PNG")
    (folder / "round cell/0001.png").rename(folder / "Évadné/é.png")
    Image.open(folder / "needle/0000.png").convert("RGB").save(folder / "chain/copy.tif")
    (folder / "needle/none.jpg").touch()
    (folder / "needle/.DS_Store").write_text("x")
    (folder / "needle/Thumbs.db").write_text("x")
    return folder


def test_inspect_finds_every_planted_fault(messy):
    found = taxasieve.inspect(messy)
    assert found["images"] == 284
    assert found["classes"][0] == {"label": "detritus", "images": 120, "specimens": 120}
    assert found["imbalance"] == 120
    assert found["unreadable"] == [{"id": "needle/none.jpg", "error": "the file is empty"}]
    assert found["identical"] == [
        {"ids": ["chain/copy.tif", "needle/0000.png"], "labels": ["chain", "needle"]}
    ]
    assert found["similar_labels"] == [["Round_Cell", "round cell"]]
    assert set(found["too_small"]) == {"Round_Cell", "star", "Évadné"}
    assert found["warnings"] == ["The class folder 'empty' has no images and is left out."]


def test_the_command_prints_it(messy, cli):
    text = cli("inspect", messy).stdout
    for words in ("120:1", "too few to judge", "under different labels: 1", "none.jpg"):
        assert words in text
    assert json.loads(cli("inspect", messy, "--json").stdout)["images"] == 284


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "taxasieve", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and "--recipe" in done.stdout
    assert not loaded & {"numpy", "polars", "torch", "onnxruntime", "matplotlib"}


def test_every_public_name_loads():
    assert all(getattr(taxasieve, name) is not None for name in taxasieve.__all__)
