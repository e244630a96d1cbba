"""Training on SieveNet: its fine-tuning, and what `train` says about its limits."""

import subprocess
import sys
from contextlib import contextmanager
from contextvars import Context
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import taxasieve
from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.networks.sievenet import weights
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.images import decode, pixel_hash
from taxasieve.training.budget import Budget
from taxasieve.training.config import SIEVENET
from taxasieve.training.finetuning import loop
from taxasieve.training.finetuning.timed import TimedTuning

SHIPPED = weights.load(weights.SHIPPED)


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
assert not {{"torch", "timm", "onnxscript"}} & sys.modules.keys()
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
    with pytest.raises(TaxasieveError, match=r"as weights of SieveNet.*--backbone resnet18"):
        taxasieve.train(shapes, tmp_path / "run", weights=tmp_path / "w")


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


def tune(shapes, tiny, run, *companions, **options):
    network = {"size": 31, "fine_tuning": {"epochs": 6, "batch": 64}}
    config = tiny | {"network": network, "companions": [{"size": 32}, *companions]}
    return taxasieve.train(shapes, run, recipe="accurate", config=config, threads=1, **options)


def trunks(run):
    return {path.read_bytes() for path in run.glob("model/member*-trunk.safetensors")}


def test_fine_tuning_resumes_to_the_same_end(shapes, tiny, tmp_path, monkeypatch):
    assert tune(shapes, tiny, tmp_path / "unbroken")["accuracy"] > 0.8
    differentiate, steps = TimedTuning.differentiate, []

    def die_once(self):
        steps.append(self.step + 1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        differentiate(self)

    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)
    monkeypatch.setattr(TimedTuning, "differentiate", die_once)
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

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(Budget, "for_tuning", lambda *arguments: 4)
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


@pytest.mark.parametrize("targets", [[], ["needle"]])
@pytest.mark.parametrize(("learnt", "used"), [(4, 4), (5, 8)])
def test_a_model_takes_no_view_of_a_frame_that_it_never_learnt(
    shapes, tiny, tmp_path, learnt, used, targets
):
    config = tiny | {"views": 8, "head": tiny["head"] | {"views": learnt}}
    config["detector"] = {"targets": targets, "views": 8}
    taxasieve.train(shapes, tmp_path / "run", config=config, threads=1)
    assert open_model(tmp_path / "run").manifest.cascade.views == used
