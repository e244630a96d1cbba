"""The whole job, on made-up images."""

from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.api.predict import predict
from taxasieve.api.train import train
from taxasieve.data import files, synthetic
from taxasieve.data.errors import TaxasieveError, log, require_extra
from taxasieve.data.files import StrPath

_LABELLED = dict(zip(synthetic.TAXA, (600, 320, 200, 160, 110, 50, 25, 10, 2), strict=True))
_NOTE = "SYNTHETIC.txt"
_SYNTHETIC = (
    "The demo's images are synthetic: code draws them, and no real organism is shown. "
    "Its scores say nothing about real data."
)


def demo(
    output: StrPath = "taxasieve-demo",
    *,
    weights: StrPath | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Draw a long-tailed set, train on it, and classify three new samples.

    The result has `train` and `predict`, with what those functions return.
    """
    require_extra("train", "The demo", "torch", "timm")
    folder = Path(output)
    begun = (folder / _NOTE).exists()
    if not begun and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise TaxasieveError(f"{folder} holds something other than a demo. Choose a new folder.")
    if (folder / "out" / "predictions.csv").exists():
        files.refuse_existing(folder, overwrite)
    log.info(_SYNTHETIC)
    files.write_text(folder / _NOTE, _SYNTHETIC + "\n")
    synthetic.write_classes(folder / "labelled", _LABELLED, seed=0)
    for day, bloom in enumerate((2, 25, 90), 1):
        sizes = {taxon: size // 10 for taxon, size in _LABELLED.items()} | {"spiny chain": bloom}
        synthetic.write_sample(folder / "new" / f"day-{day}", sizes, seed=day)
    lineages = [(taxon, group, taxon) for taxon, (_, group) in synthetic.TAXA.items()]
    taxonomy = folder / "taxonomy.csv"
    files.write_csv(taxonomy, pl.DataFrame(lineages, ["label", "group", "kind"], orient="row"))
    run, out = folder / "run", folder / "out"
    metrics = train(
        folder / "labelled",
        run,
        taxonomy=taxonomy,
        weights=weights,
        threads=threads,
        overwrite=True,
    )
    summary = predict(run, folder / "new", out, threads=threads, overwrite=True)
    return {"train": metrics, "predict": summary}
