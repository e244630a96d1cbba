"""A program written against commit 2859e92, with every public function and argument that it had.

Its use of the library must run unchanged on every later release, so that is never edited. The
page's routes are not public, so it only opens the page, and gives its one label through `audit`.

    python program_version_1.py FIXTURES SCRATCH
"""

import _thread
import json
import logging
import logging.handlers
import queue
import socket
import sys
import threading
import urllib.request
from pathlib import Path

import polars as pl
import torch

import taxasieve
from taxasieve import losses, metrics

old, new = map(Path, sys.argv[1:])
TINY = {
    "network": {"backbone": "test_resnet", "pretrained": False, "size": 32, "int8": False},
    "head": {"hidden": 16, "epochs": 3, "min_steps": 80, "batch": 32, "views": 2, "rate": 0.01},
}
data, once = old / "labelled", {"threads": 1, "overwrite": False}
taxonomy, importance = new / "taxonomy.csv", new / "importance.csv"
taxonomy.write_text(
    "label,group,kind\ndetritus,dead,detritus\nneedle,live,needle\n"
    "round cell,live,round\noval cell,live,oval\n"
)
importance.write_text("label,importance\nneedle,2\n")
(new / "samples.csv").write_text(
    "sample,time,volume_ml,latitude,longitude\n*,2024-05-01,5,60,20\nday-3,2024-05-02,4,,\n"
)
(new / "taxa.csv").write_text("label,alert_per_ml,scientific_name\nlive,1,Biota\n")

assert isinstance(taxasieve.__version__, str)
found = taxasieve.inspect(data, specimen=None, sample=None, unvalidated=False, threads=1)
assert found["images"] == 230 and found["classes"][0]["label"] == "detritus"

scores = taxasieve.train(
    data, new / "run", recipe="quick", config=TINY, taxonomy=taxonomy, importance=importance,
    specimen=None, sample=None, fold=1, unvalidated=False, seed=0, precision=0.9, backbone=None,
    weights=None, reviews=(), previous=None, **once,
)  # fmt: skip
assert scores["accuracy"] > 0.4 and {"macro_f1", "lcse", "per_class"} <= scores.keys()
scores = taxasieve.train(
    data, new / "detector", config=TINY, targets=["needle"], background=None, recall=0.8,
    detector="background-taxa", background_sampling="all", **once,
)  # fmt: skip
assert scores["detection"]["asked_recall"] == 0.8

summary = taxasieve.predict(
    new / "run", [old / "new"], new / "out", formats=["parquet"], sample=None, specimen=None,
    shard=None, ray=None, device="cpu", **once,
)  # fmt: skip
assert (summary["classified"], summary["images"], summary["finished"]) == (169, 169, True)
assert {"unreadable", "needs_review", "samples", "predictions", "warnings"} <= summary.keys()


def use_the_page():
    try:
        while not (said := notes.get(timeout=60).getMessage()).startswith("Review at "):
            pass
        used.append(browser.open(said.split()[-1]).read())
    finally:
        _thread.interrupt_main()


with socket.create_server(("127.0.0.1", 0)) as probe:
    port, used = probe.getsockname()[1], []
browser = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
)
logging.getLogger("taxasieve").addHandler(logging.handlers.QueueHandler(notes := queue.Queue()))
logging.getLogger("taxasieve").setLevel(logging.INFO)
threading.Thread(target=use_the_page).start()
taxasieve.review(new / "out", port=port, browser=False, reviewer="A")
assert b"taxasieve" in used[0]
checks = taxasieve.audit(new / "out", new / "checks.csv", draw=1)
checks.with_columns(label=pl.lit("needle")).write_csv(new / "checks.csv")
taxasieve.audit(new / "out", answers=new / "checks.csv", reviewer="A")
exported = taxasieve.export(new / "out", new / "decisions.csv", format="table", overwrite=False)
assert exported["label"].to_list() == ["needle"]

counts = taxasieve.count(
    [new / "out"], new / "counts.csv", samples=new / "samples.csv", taxa=new / "taxa.csv",
    by="day", rank="group", taxonomy=taxonomy, wide="per_ml", page=True, darwin_core=True,
    overwrite=False,
)  # fmt: skip
assert counts["count"].sum() == 169 and counts["sample"][0] == "2024-05-01"
assert {"estimate", "low", "high", "method", "per_ml_high", "alert"} <= set(counts.columns)
assert all((new / f"counts{end}").exists() for end in ("-wide.csv", ".html", "-dwca.zip"))

columns = {"truth": "label", "predicted": "prediction", "specimen": None, "fold": None}
columns |= {"scores": "score_", "taxonomy": taxonomy, "seed": 0, "overwrite": False}
table = new / "run" / "predictions.csv"
scores = taxasieve.evaluate(
    table, new / "scores", importance=importance, trust_level=0.8, beta=2.0, pooling="majority",
    **columns,
)  # fmt: skip
compared = taxasieve.compare([new / "run", new / "scores"], new / "comparison", **columns)
assert compared["differences"]["scores"]["accuracy"]["difference"] == 0

shared = {"recipe": None, "config": TINY, "specimen": None, "sample": None, "seed": 0}
shared |= {"cache": new / "run" / "cache", "ray": None, **once}
study = taxasieve.study_imbalance(
    data, new / "imbalance", splits=2, scheme="folds", methods=["prior-0.3"], taxonomy=None,
    importance=None, **shared,
)  # fmt: skip
assert study == json.loads((new / "imbalance" / "study.json").read_text())
study = taxasieve.study_detection(
    data, new / "detection", targets=["needle"], sets=1, seeds=1, methods=["default"], recall=0.8,
    **shared,
)  # fmt: skip
assert study.keys() == json.loads((new / "detection" / "study.json").read_text()).keys()

# CI runs the whole demo, which downloads weights.
try:
    taxasieve.demo(new, **once)
except taxasieve.TaxasieveError as error:
    assert "demo" in str(error)
else:
    raise AssertionError("the demo wrote into a folder that is in use")

rows = pl.read_csv(table)
truth, predicted, classes = rows["label"], rows["prediction"], sorted(rows["label"].unique())
matrix = rows.select(f"score_{name}" for name in classes).to_numpy()
tally = metrics.counts(truth, predicted, folds=None)
assert metrics.accuracy(tally) == scores["accuracy"]
assert metrics.average(tally, "f1", classes="macro", folds="micro", beta=1.0) == scores["macro_f1"]
assert metrics.per_class(tally, beta=2.0).height == 4
assert metrics.cumulative(tally, "f1", order="size", beta=1.0).height == 4
assert 0 < metrics.cumulative_auc(tally, "f1", order="metric", beta=1.0) <= 0.75
assert metrics.curve(truth, matrix, classes, label="needle")["recall"][-1] == 1
assert 0 < metrics.average_precision(truth, matrix, classes, average="macro") <= 1
assert 0.5 < metrics.roc_auc(truth, matrix, classes, average="micro") <= 1
assert metrics.lcse(truth, predicted, taxonomy) == scores["lcse"]
assert metrics.accuracy_by_rank(truth, predicted, taxonomy)["kind"] == scores["accuracy"]
assert len(metrics.vote(truth, predicted, matrix, classes, pooling="mean")) == 4

logits, target, sizes = torch.zeros(2, 2), torch.tensor([0, 1]), [30, 10]
weights = losses.one_minus_frequency_weights(sizes)
assert weights.tolist() == [0.25, 0.75]
assert losses.inverse_frequency_weights(sizes, scaling="published").sum() == 1
assert losses.class_balanced_weights(sizes, beta=0.9, scaling="mean-one").shape == (2,)
for loss in (
    losses.cross_entropy(logits, target, weights),
    losses.focal(logits, target, weights, gamma=2.0, alpha=1.0),
    losses.logit_adjusted(logits, target, weights, counts=sizes, tau=1.0),
    losses.balanced_softmax(logits, target, weights, counts=sizes),
    losses.outlier_exposure(logits, target, logits, None, alpha=0.5),
):
    assert 0 < loss < 1
