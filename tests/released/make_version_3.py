"""How version-3.tar.xz was made. It runs on commit 1b25575 only, and the archive is never remade.

    python tests/released/make_version_3.py /fixture-3

Every image is synthetic. The stores record absolute paths, so the folder has a neutral name. To
keep the archive small, the models share a SieveNet whose last stage is zeros.
"""

import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

import taxasieve
from taxasieve.counting.audits.drawing import start_audit
from taxasieve.data import synthetic
from taxasieve.data.class_changes import change_class
from taxasieve.data.decisions import Decisions
from taxasieve.data.group_labels import save_marks
from taxasieve.data.images import encode_png
from taxasieve.data.results import open_results
from taxasieve.data.reviewed import identities
from taxasieve.training.sievenet.weights import SHIPPED

sys.path.append(str(Path(__file__).parents[1]))
from station_data import write_bin

SIZES = {"detritus": 70, "needle": 50, "round cell": 40, "chain": 40}
HEAD = {"hidden": 16, "epochs": 5, "min_steps": 150, "batch": 32, "views": 2, "rate": 0.01}
GREEN = np.array([0.35, 1.0, 0.3])


def draw(root, folders, seed, tint=None):
    """Images in the given folders of each taxon, at half size. Returns id -> taxon."""
    rng, truth = np.random.default_rng(seed), {}
    for taxon, folder in folders:
        name = f"{folder}/{len(truth):03}.png"
        pixels = synthetic.draw(taxon, rng)[::2, ::2] // 8 * 8
        (root / folder).mkdir(parents=True, exist_ok=True)
        tinted = pixels if tint is None else (pixels[..., None] * tint).astype(np.uint8)
        (root / name).write_bytes(encode_png(tinted))
        truth[name] = taxon
    return truth


def review(folder, truth):
    store, results = Decisions(folder), open_results(folder)
    images = identities(results, truth)
    *_, marked, refused, first, second, third = truth
    store.decide({first: 0}, truth[first], who="A", images=images)
    store.decide({second: 0}, None, who="A", images=images)
    store.undo(store.decide({third: 0}, "a mistake", who="B", images=images), who="B")
    for kind, name, label in (("assumed", marked, truth[marked]), ("rejected", refused, "chain")):
        save_marks(store, kind, [(name, str(images[name].pixel_hash))], label, "A")
    if results.manifest.kind != "exploration":
        number = start_audit(results, "day 1", ["day-1"], who="A", blind=True, seed=0)
        for name in store.draws(number)["id"].head(35):
            store.decide({name: 0}, truth[name], who="A", queue="audit-1", images=images)
        change_class(store, "round cell", "sphere", "A")


def small_trunk(path):
    weights = safetensors.numpy.load_file(SHIPPED)
    weights |= {f"kernel.{i}": np.zeros_like(weights[f"kernel.{i}"]) for i in range(6, 10)}
    safetensors.numpy.save_file(weights | {"seen": weights["seen"][:1]}, path)
    return {"backbone": "sievenet-1", "weights": str(path), "size": 32}


def main(root):
    root.mkdir()
    tiny = {"views": 2, "network": small_trunk(root / "trunk.safetensors"), "head": HEAD}
    classes = [(taxon, taxon) for taxon, size in SIZES.items() for _ in range(size)]
    days = [(taxon, f"day-{day}") for day in (1, 2, 3) for taxon in [*SIZES] * 12]
    draw(root / "labelled", classes, 0)
    draw(root / "tinted-labelled", classes, 2, GREEN)
    truth = draw(root / "new", days, 1)
    draw(root / "tinted-new", days, 1, GREEN)
    detector = {"targets": ["needle", "round cell"], "gate_size": 16, "recall": 0.8}
    for kind, start, changes in (
        ("classifier", "", {}),
        ("tinted", "tinted-", {}),
        ("detector", "", {"detector": detector, "split": {"test": 0.1, "val": 0.33}}),
    ):
        taxasieve.train(root / f"{start}labelled", root / kind, config=tiny | changes, threads=1)
        taxasieve.predict(root / kind, root / f"{start}new", root / f"{kind}-out", threads=1)
    taxasieve.explore(root / "new", root / "explored", groups=4, threads=1)
    for name in ("classifier-out", "tinted-out", "explored"):
        review(root / name, truth)
        taxasieve.export(root / name, root / "expected" / f"{name}-table.csv")
    for kind in ("classifier", "detector"):
        taxasieve.count(root / f"{kind}-out", root / "expected" / f"{kind}-counts.csv")
    taxasieve.export(root / "classifier-out", root / "expected" / "audits.csv", format="audits")
    pl.DataFrame(list(truth.items()), ["id", "label"], orient="row").write_csv(root / "truth.csv")
    for number, needles in enumerate((0, 1, 20)):
        write_bin(root / "bins", number, {"detritus": 8, "needle": needles})
    (root / "taxa.csv").write_text("label,alert_per_l\nneedle,2000\n")
    tables = {"counts": root / "station-counts.csv", "taxa": root / "taxa.csv", "settle": 0}
    print(
        taxasieve.watch(root / "classifier", root / "bins", root / "station", once=True, **tables)
    )
    for bulky in (*root.glob("*/cache"), *root.glob("*/plots")):
        shutil.rmtree(bulky)
    with tarfile.open(Path(__file__).with_name("version-3.tar.xz"), "x:xz", preset=9) as file:
        for path in sorted(root.rglob("*")):
            if path.is_file() and path.suffix != ".html":
                file.add(path, path.relative_to(root))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
