"""How version-1.zip was made. It runs on commit 2859e92 only, and the archive is never remade.

    python tests/released/make_version_1.py /fixture

Every image is synthetic, and every network starts from random weights. The stores record absolute
paths, so the folder has a neutral name.
"""

import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

import taxasieve
from taxasieve.core.images import encode_png
from taxasieve.stores.decisions import Decisions
from taxasieve.stores.results import open_results
from taxasieve.workflows import synthetic
from taxasieve.workflows.audits import start_audit

SIZES = {"detritus": 90, "needle": 60, "round cell": 40, "oval cell": 40}
NETWORK = {"backbone": "test_resnet", "pretrained": False, "size": 32, "cut": 2, "int8": False}
HEAD = {"hidden": 16, "epochs": 5, "min_steps": 150, "batch": 32, "views": 2, "rate": 0.01}
TINY = {"network": NETWORK, "head": HEAD}


def draw(root, folders, seed):
    """Images in the given folders of each taxon, at half size. Returns id -> taxon."""
    rng, truth = np.random.default_rng(seed), {}
    for taxon, folder in folders:
        name = f"{folder}/{len(truth):03}.png"
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encode_png(synthetic.draw(taxon, rng)[::2, ::2] // 8 * 8))
        truth[name] = taxon
    return truth


def review(folder, truth):
    store = Decisions(folder)
    first, second, third = list(truth)[-3:]
    store.decide({first: 0}, truth[first], who="A")
    store.decide({second: 0}, None, who="A")
    store.undo(store.decide({third: 0}, "a mistake", who="B"), who="B")
    number = start_audit(open_results(folder), "day 1", ["day-1"], who="A", blind=True, seed=0)
    for name in store.draws(number)["id"].head(35):
        store.decide({name: 0}, truth[name], who="A", queue="audit-1")


def main(root):
    draw(root / "labelled", [(t, t) for t, size in SIZES.items() for _ in range(size)], 0)
    days = [(t, f"day-{day}") for day in (1, 2, 3) for t in [*SIZES] * 14 + ["star"] * (day == 1)]
    truth = draw(root / "new", days, 1)
    detector = {"targets": ["needle", "round cell"], "gate_size": 16, "recall": 0.8}
    for kind, changes in (
        ("classifier", {"network": NETWORK | {"int8": True}}),
        ("detector", {"detector": detector, "split": {"test": 0.1, "val": 0.33}}),
    ):
        taxasieve.train(root / "labelled", root / kind, config=TINY | changes, threads=1)
        taxasieve.predict(root / kind, root / "new", root / f"{kind}-out", threads=1)
    review(root / "classifier-out", truth)
    for kind in ("classifier", "detector"):
        taxasieve.count(root / f"{kind}-out", root / "expected" / f"{kind}-counts.csv")
    for kind in ("table", "audits"):
        taxasieve.export(root / "classifier-out", root / "expected" / f"{kind}.csv", format=kind)
    pl.DataFrame(list(truth.items()), ["id", "label"], orient="row").write_csv(root / "truth.csv")
    shared = {"config": TINY, "threads": 1}
    taxasieve.study_imbalance(
        root / "labelled", root / "imbalance", splits=2, methods=["focal"], **shared
    )
    taxasieve.study_detection(
        root / "labelled", root / "detection", sets=1, seeds=1, methods=["default"], **shared
    )
    for bulky in (*root.glob("*/cache"), *root.glob("*/plots")):
        shutil.rmtree(bulky)
    with zipfile.ZipFile(Path(__file__).with_name("version-1.zip"), "x", zipfile.ZIP_LZMA) as file:
        for path in sorted(root.rglob("*")):
            if path.is_file() and path.suffix != ".html":
                file.write(path, path.relative_to(root))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
