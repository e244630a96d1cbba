"""Accuracy beside speed: the default, and a whole ResNet-18 that is fine-tuned at 224 px.

Both learn from up to 30 images a class of pws-season, which neither was pretrained on, and are
tested on other days. The speed is that of `predict` on all of its files.
"""

import json

import numpy as np
import polars as pl

from benchmarks import harness, streams
from benchmarks.training import instruments
from taxasieve.store.items import SPLITS
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.recipes import resolve

FOLDER = harness.WORK / "full-size"
RESNET = """
head = { hidden = 0, dropout = 0, views = 1, max_steps = 1 }
[network]
backbone = "resnet18.a1_in1k"
size = 224
cut = 0
design = "plain"
int8 = false
fine_tuning = { epochs = 5, batch = 32, rate = 0.001 }
"""

FOLDER.mkdir(exist_ok=True)
(FOLDER / "resnet.toml").write_text(RESNET)
items = instruments.checked("pws-season")
subsets = choose_subsets(items, resolve(None, {})).subsets
subsets = instruments.capped(items["label"].to_numpy().astype(str), subsets, 30)
table = items.select("label", image="path", split=np.array([*SPLITS, ""])[subsets])
table.filter(pl.col("split") != "").write_csv(FOLDER / "labels.csv")
figures = {}
for name, options in {"default": (), "resnet": ("--config", FOLDER / "resnet.toml")}.items():
    if not (scores := FOLDER / name / "metrics.json").exists():
        harness.measure("train", FOLDER / "labels.csv", "-o", FOLDER / name, *options)
    found = json.loads(scores.read_text())
    figures[name] = {key: found[key] for key in ("items", "accuracy", "macro_f1")}
    figures[name] |= streams.predict(FOLDER / name, harness.labels("pws-season"))
harness.publish(
    "full_size_resnet", figures | {"ratio": figures["default"]["rate"] / figures["resnet"]["rate"]}
)
