"""Our own trunk: its export, its fine-tuning, and what `train` says about its limits."""

import subprocess
import sys
import zipfile
from contextlib import contextmanager
from contextvars import Context
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import torch

import taxasieve
from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging import synthetic
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import prepare
from taxasieve.imaging.viewing import Viewer
from taxasieve.networks.engine import Engine
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.images import decode, pixel_hash
from taxasieve.training import second_opinion
from taxasieve.training.budget import Budget
from taxasieve.training.config import SIEVENET, Network
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.finetuning import tuning
from taxasieve.training.finetuning.sievenet import SieveNet
from taxasieve.training.recipes import resolve
from taxasieve.training.sievenet import export, weights
from taxasieve.training.trainer import Trainer

SHIPPED = weights.load(Network(backbone=SIEVENET))


def frames(size, colour=False):
    rng = np.random.default_rng(0)
    drawn = [prepare(synthetic.draw(taxon, rng), colour) for taxon in list(synthetic.TAXA) * 4]
    return Viewer(drawn).view(np.arange(len(drawn)), "aligned", size)


def test_the_shipped_weights_are_small():
    assert weights.SHIPPED.stat().st_size < 8e6


@pytest.mark.parametrize("size", [32, 50, 64])
def test_the_written_network_equals_the_pytorch_one_and_int8_is_close(size):
    trunk, pixels = SieveNet().eval(), frames(size)
    trunk.take(SHIPPED, size)
    last = trunk(torch.from_numpy(pixels))[-1].numpy(force=True)
    roomy = {name: 100 * x if "ceiling" in name else x for name, x in SHIPPED.items()}
    unclipped, exact, rounded = (
        Engine(export.network(own, size, False, int8))(pixels=pixels)[0]
        for own, int8 in ((roomy, False), (SHIPPED, False), (SHIPPED, True))
    )
    ceiling = roomy[f"ceiling.9.{weights.nearest_size(SHIPPED, size)}"]
    assert unclipped[:, -512:] * ceiling == pytest.approx(last.mean((2, 3)), abs=1e-3)
    assert 0 < (rounded - exact).std() < 0.1 * (exact - exact.mean(0)).std()


def test_a_colour_network_adds_to_the_grey_features():
    grey, colour = (
        Engine(export.network(SHIPPED, 32, each, False))(pixels=frames(32, each))[0]
        for each in (False, True)
    )
    assert colour.shape[1] == grey.shape[1] + 120
    assert colour[:, :-120] == pytest.approx(grey, abs=0.03)


@pytest.mark.parametrize("targets", [[], ["needle"]])
def test_the_default_needs_no_pytorch_and_no_network_and_predicts_as_it_scored(
    shapes, tmp_path, targets
):
    program = f"""
import socket, sys
socket.socket.connect = socket.getaddrinfo = None
import taxasieve
taxasieve.train({str(shapes)!r}, "run", targets={targets}, threads=1)
taxasieve.predict("run", {str(shapes)!r}, "out", threads=1)
assert not {{"torch", "timm", "onnxscript", "huggingface_hub"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    scored, again = (pl.read_csv(tmp_path / each / "predictions.csv") for each in ("run", "out"))
    again = scored.select("id").join(again, "id", maintain_order="left")
    assert again["prediction"].equals(scored["prediction"])
    assert again["confidence"].to_numpy() == pytest.approx(scored["confidence"], abs=1e-3)
    assert (scored["prediction"] == scored["label"]).mean() > 0.85
    assert open_model(tmp_path / "run").manifest.members[0].trunk.endswith("int8.onnx")


def test_other_weights_are_named(shapes, tmp_path):
    (tmp_path / "w").write_bytes(safetensors.numpy.save({"conv1.weight": np.zeros(3)}))
    with pytest.raises(TaxasieveError, match="as weights of sievenet-1"):
        taxasieve.train(shapes, tmp_path / "run", backbone=SIEVENET, weights=tmp_path / "w")


def test_images_from_pretraining_neither_test_nor_calibrate_unnoticed(shapes, tiny, tmp_path):
    paths = sorted(shapes.glob("needle/*"))
    seen = np.array([pixel_hash(decode(path.read_bytes(), True)) for path in paths], np.uint64)
    safetensors.numpy.save_file({**SHIPPED, "seen": seen}, tmp_path / "w")
    options = {"config": tiny, "backbone": SIEVENET, "weights": tmp_path / "w", "threads": 1}
    metrics = taxasieve.train(shapes, tmp_path / "run", **options)
    said = " ".join(metrics["warnings"])
    assert "12 of the 56 test images are public" in said and "6 of the 28 validation" in said
    held = pl.read_parquet(tmp_path / "run" / "model" / "validation.parquet")["label"].to_list()
    assert (held.count("needle"), held.count("round cell")) == (6, 48)


def test_no_held_out_image_of_the_public_sets_was_pretrained_on(real_data):
    for name in ("planktonset", "lifewatch-sample"):
        with zipfile.ZipFile(real_data / f"{name}.zip") as archive:
            table = pl.read_csv(archive.read(f"{name}/labels.csv")).gather_every(5)
            files = (archive.read(f"{name}/{each}") for each in table["image"])
            hashes = np.array([pixel_hash(decode(each, True)) for each in files], np.uint64)
        seen, learnt = np.isin(hashes, SHIPPED["seen"]), (table["split"] == "train").to_numpy()
        assert seen[learnt].mean() > 0.99 and not seen[~learnt].any()


@pytest.mark.parametrize(
    ("scores", "advice"), [((), "may do better"), ((0.5, 0.6), "suits these"), ((0.5, 0.51), None)]
)
def test_colour_images_get_a_second_opinion(fishcam, tiny, tmp_path, monkeypatch, scores, advice):
    found = dict(zip((True, False), scores, strict=False))
    monkeypatch.setattr(second_opinion, "_resnet_at_hand", lambda: "file" if scores else None)
    monkeypatch.setattr(second_opinion, "_tried", lambda _, network, *rest: found[network.ours])
    options = {"config": tiny, "specimen": r"(\d{8}_\d{6})", "threads": 1}
    said = taxasieve.train(fishcam / "images", tmp_path / "run", **options)["warnings"]
    said = [each for each in said if "--backbone resnet18.a1_in1k" in each]
    assert [advice in each for each in said] == [True] * bool(advice)


def test_the_second_opinion_tells_a_good_trunk_from_a_poor_one(shapes, tmp_path):
    config = resolve(None, {"data": shapes})
    items = load_labelled(config, 1).items
    trainer, subsets = (
        Trainer(ImageSet.of(items), tmp_path, 1),
        choose_subsets(items, config).subsets,
    )
    assert second_opinion.second_opinion(trainer, config, subsets) == []
    blind = {name: 0 * x if "kernel" in name else x for name, x in SHIPPED.items()}
    safetensors.numpy.save_file(blind, tmp_path / "blind")
    good, poor = (
        second_opinion._tried(
            trainer, Network(backbone=SIEVENET, weights=file, size=32), config, subsets
        )
        for file in (None, str(tmp_path / "blind"))
    )
    assert good > max(0.85, poor + 0.02)


def tune(shapes, tiny, run, *companions, **options):
    network = {"size": 31, "fine_tuning": {"epochs": 6, "batch": 64}}
    config = tiny | {"network": network, "companions": [{"size": 32}, *companions]}
    return taxasieve.train(shapes, run, recipe="accurate", config=config, threads=1, **options)


def trunks(run):
    return {path.read_bytes() for path in run.glob("model/member*-trunk.safetensors")}


def test_fine_tuning_resumes_to_the_same_end(shapes, tiny, tmp_path, monkeypatch):
    assert tune(shapes, tiny, tmp_path / "unbroken")["accuracy"] > 0.8
    differentiate, steps = tuning.Tuning._differentiate, []

    def die_once(self, pool, entries, step, learnt):
        steps.append(step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        differentiate(self, pool, entries, step, learnt)

    monkeypatch.setattr(tuning, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(tuning.Tuning, "_differentiate", die_once)
    with pytest.raises(KeyboardInterrupt):
        tune(shapes, tiny, tmp_path / "broken")
    tune(shapes, tiny, tmp_path / "broken")
    assert steps == [1, 2, 3, 4, 5, *range(5, 19)]
    assert len(trunks(tmp_path / "broken")) == 2
    assert trunks(tmp_path / "broken") == trunks(tmp_path / "unbroken")


def test_fine_tuning_ends_with_its_time_and_its_bar_ends_full(shapes, tiny, tmp_path, monkeypatch):
    clock, shown = iter(range(10**6)), []

    @contextmanager
    def display(description, total):
        yield (lambda parts: shown.append(parts / total)) if "tuning" in description else bool

    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(Budget, "for_tuning", lambda *arguments: 5)
    context = Context()
    context.run(progress.display.set, display)
    context.run(tune, shapes, tiny, tmp_path / "run", targets=["needle"])
    assert shown == pytest.approx([0, 0.25, 0.25, 0.25, 0.25])


def test_too_few_minutes_are_said_so(shapes, tiny, tmp_path, caplog):
    tune(shapes, tiny, tmp_path / "run", minutes=0.01)
    assert "no time to fine-tune" in caplog.text and len(trunks(tmp_path / "run")) == 1
    with pytest.raises(TaxasieveError, match="--recipe accurate"):
        taxasieve.train(shapes, tmp_path / "other", minutes=5)


@pytest.mark.parametrize(
    ("minutes", "weights_file", "members", "said"),
    [(999, None, 3, ""), (0.01, None, 2, "network joins in"), (999, "gone", 2, "made without")],
)
def test_a_companion_from_timm_joins_where_it_can(
    shapes, tiny, tiny_timm, tmp_path, caplog, minutes, weights_file, members, said
):
    caplog.set_level("INFO", "taxasieve")
    companion = tiny_timm["network"] | {"weights": weights_file}
    tune(shapes, tiny, tmp_path / "run", companion, minutes=minutes)
    assert len(open_model(tmp_path / "run").manifest.members) == members and said in caplog.text


@pytest.mark.parametrize(("learnt", "used"), [(4, 4), (5, 8)])
def test_a_model_takes_no_view_of_a_frame_that_it_never_learnt(
    shapes, tiny, tmp_path, learnt, used
):
    config = tiny | {"views": 8, "head": tiny["head"] | {"views": learnt}}
    taxasieve.train(shapes, tmp_path / "run", config=config, threads=1)
    assert open_model(tmp_path / "run").manifest.cascade.views == used
