"""The whole job, on made-up images."""

from pathlib import Path
from typing import Any

from taxasieve.api.predict import predict
from taxasieve.api.train import train
from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import StrPath
from taxasieve.core.outputs import Output
from taxasieve.imaging.synthetic import write_demo, write_season
from taxasieve.imaging.synthetic_trays import write_trays
from taxasieve.training.config import SIEVENET

_NOTE = "SYNTHETIC.txt"
_SYNTHETIC = (
    "The demo's images are synthetic: code draws them, and no real organism is shown. "
    "Its scores say nothing about real data."
)


def demo(
    output: StrPath = "taxasieve-demo",
    *,
    season: bool = False,
    trays: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Draw a long-tailed set of synthetic images, train on it, and classify three new samples.

    Args:
        output: The folder to write.
        season: Only draw the dated images of the tutorial.
        trays: Only draw the photographs of the tutorial on trays.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace earlier results in the output.

    Returns:
        What `train` and `predict` return, under those names. With `season` or `trays`, an empty
        dictionary.
    """
    if season and trays:
        raise TaxasieveError("Give --season or --trays, not both.")
    folder = Path(output)
    used = folder.is_file() or any(folder.glob("[!.]*"))
    if used and not (folder / _NOTE).exists():
        raise TaxasieveError(f"{folder} holds something other than a demo. Choose a new folder.")
    unfinished = not (folder / "out" / "predictions.csv").exists()
    with Output(folder).replacing(overwrite or unfinished) as staging:
        log.info(_SYNTHETIC)
        files.write_text(staging / _NOTE, _SYNTHETIC + "\n")
        (write_trays if trays else write_season if season else write_demo)(staging)
    if season or trays:
        return {}
    taxonomy = folder / "taxonomy.csv"
    run, out = folder / "run", folder / "out"
    metrics = train(
        folder / "labelled",
        run,
        taxonomy=taxonomy,
        backbone=SIEVENET,
        threads=threads,
        overwrite=True,
    )
    summary = predict(run, folder / "new", out, threads=threads, overwrite=True)
    return {"train": metrics, "predict": summary}
