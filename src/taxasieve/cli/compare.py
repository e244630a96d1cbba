"""`taxasieve compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.evaluate import FoldColumn, Predicted, Scores, SpecimenColumn, Truth
from taxasieve.cli.options import Output, Overwrite, Seed, TaxonomyFile


def command(
    runs: Annotated[
        list[Path], Argument(help="Run folders or prediction tables. The first is the reference.")
    ],
    output: Output,
    truth: Truth = None,
    predicted: Predicted = None,
    specimen: SpecimenColumn = None,
    fold: FoldColumn = None,
    scores: Scores = None,
    taxonomy: TaxonomyFile = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell whether classifiers differ by more than noise on the same test images."""
    result = taxasieve.compare(
        runs,
        output,
        truth=truth,
        predicted=predicted,
        specimen=specimen,
        fold=fold,
        scores=scores,
        taxonomy=taxonomy,
        seed=seed or 0,
        overwrite=overwrite,
    )
    for sentence in (*result["sentences"].values(), result["caveat"]):
        out.print(sentence)
    out.print(f"Report: {output / 'report.html'}")
