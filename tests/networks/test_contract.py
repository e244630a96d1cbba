"""What every registered trunk must do, and the documentation's toy too."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging import synthetic
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import prepare
from taxasieve.imaging.viewing import Viewer
from taxasieve.networks import registry
from taxasieve.networks.engine import Extractor
from taxasieve.networks.features import FeatureCache
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.config import DINOV2, RESNET, Network
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.splits import TEST
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.recipes import resolve, to_toml
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import trunk_name

PAGE = (Path(__file__).parents[2] / "docs" / "new-network.md").read_text(encoding="utf-8")
TOY = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
exec(TOY, toy := {})
# Settings with which a trunk is tested without a download.
OFFLINE = {RESNET: {"backbone": "test_resnet", "pretrained": False}}
ROWS = np.arange(2 * len(synthetic.TAXA))


@pytest.fixture(params=[*registry.TRUNKS, toy["Toy"]], ids=lambda entry: entry.name)
def entry(request, monkeypatch):
    monkeypatch.setattr(registry, "TRUNKS", [toy["Toy"], *registry.TRUNKS])
    if request.param.name == DINOV2:
        monkeypatch.setitem(
            OFFLINE, DINOV2, {"weights": str(request.getfixturevalue("dinov2_file"))}
        )
    return request.param


def network(entry, **more):
    return Network(**{"backbone": entry.name, "size": 32} | OFFLINE.get(entry.name, {}) | more)


def viewer(colour):
    rng = np.random.default_rng(0)
    return Viewer([prepare(synthetic.draw(taxon, rng), colour) for taxon in [*synthetic.TAXA] * 2])


def test_its_name_selects_it_and_a_mistyped_one_suggests_it(entry):
    assert registry.entry_of(entry.name) is network(entry).entry is entry
    stem = entry.name.partition(".")[0]
    with pytest.raises(TaxasieveError, match=f"nearest are '{stem}'"):
        registry.entry_of(f"{stem}_")


@pytest.mark.parametrize("recipe", ["quick", "fast", "accurate"])
def test_its_recipes_are_valid_and_rerun(entry, recipe, tmp_path):
    config = resolve(None, {"recipe": recipe, "network": {"backbone": entry.name}})
    assert config.network.backbone == entry.name
    assert entry.tuning or not config.network.fine_tuning.epochs
    (tmp_path / "config.toml").write_text(to_toml(config))
    assert resolve(tmp_path / "config.toml", {}) == config


@pytest.mark.parametrize(("colour", "size"), [(False, 32), (True, 33)])
def test_its_graphs_answer_each_frame_alone_and_alike(entry, colour, size):
    trunk, shown = network(entry, size=size).trunk(colour), viewer(colour)
    assert size <= trunk.side < size + entry.patch
    extractor = Extractor(trunk.float_graph(), entry.framing, trunk.side)
    exact = extractor.features(shown, ROWS).astype(float)
    spread = (exact - exact.mean(0)).std()
    assert exact.shape == (len(ROWS), extractor.width) and np.isfinite(exact).all() and spread > 0
    assert extractor.features(shown, ROWS[3:4])[0] == pytest.approx(exact[3], rel=2e-3, abs=1e-3)
    assert sum(width for width, _ in trunk.blocks()) in (0, extractor.width)
    graph = trunk.int8_graph(extractor.frames(shown, ROWS) if entry.checks_int8 else None)
    if graph is not None:
        rounded = Extractor(graph, entry.framing, trunk.side).features(shown, ROWS)
        assert (rounded - exact).std() < 0.25 * spread


def test_the_same_settings_give_the_same_weights_and_others_another_name(entry, tmp_path):
    first, second = (safetensors.numpy.save(dict(network(entry).trunk().weights())) for _ in "ab")
    assert first == second
    assert network(entry).trunk().pretraining_hashes().dtype == np.uint64
    cases = [(32, False), (32, False), (32, True), (64, False)]
    assert len({trunk_name(network(entry, size=size), 0, colour) for size, colour in cases}) == 3
    with pytest.raises(TaxasieveError, match="does not exist"):
        trunk_name(network(entry, weights=str(tmp_path / "gone")), 0, False)


def test_a_head_learns_from_it_and_the_cache_serves_the_next_run(
    entry, shapes, tiny, tmp_path, monkeypatch
):
    config = resolve(tiny | {"network": network(entry, int8=False).model_dump()}, {"data": shapes})
    items = load_labelled(config, 1).items
    images, subsets = ImageSet.of(items), choose_subsets(items, config).subsets
    test = np.flatnonzero(subsets == TEST)
    model = fit_classifier(Trainer(images, tmp_path, 1), config, subsets)
    answers = model.answers(test)
    assert (answers.predicted == images.codes(model.classes)[test]).mean() > 0.75
    monkeypatch.setattr(FeatureCache, "_extract", lambda *_: pytest.fail("computed again"))
    again = fit_classifier(Trainer(images, tmp_path, 1), config, subsets).answers(test)
    assert np.array_equal(again.probabilities, answers.probabilities)


@pytest.mark.parametrize("targets", [[], ["--target", "needle"]], ids=["classifier", "detector"])
def test_the_toy_works_through_the_commands_without_pytorch(shapes, tmp_path, cli, targets):
    assert len(TOY.splitlines()) < 60
    program = f"""{TOY}
import sys
from taxasieve.networks.registry import TRUNKS
TRUNKS.insert(0, Toy)
from taxasieve.cli.main import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""
    run, out = tmp_path / "run", tmp_path / "out"
    arguments = ["train", shapes, "-o", run, "--backbone", "toy", "--threads", "1", *targets]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert (b"False alarms, in 1,000" in done.stdout) == bool(targets)
    assert "toy at 80 px (frozen, float)" in (run / "report.html").read_text(encoding="utf-8")
    cli("predict", run, shapes, "-o", out, "--threads", 1)
    cli("count", out, "-o", tmp_path / "counts.csv")
    counts = pl.read_csv(tmp_path / "counts.csv").filter(sample="needle", label="needle")
    assert counts["count"].item() >= 45
