"""`taxasieve demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import taxasieve
from taxasieve.cli import predict, train
from taxasieve.cli.console import out
from taxasieve.cli.options import Output, Overwrite, Threads


def command(
    output: Output = Path("taxasieve-demo"),
    season: Annotated[
        bool, Option("--season", help="Only draw the dated images of the tutorial.")
    ] = False,
    weights: Annotated[
        Path | None, Option(help="Use ResNet-18, with the weights in this file.")
    ] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train, report and predict on synthetic images, in under a minute."""
    done = taxasieve.demo(
        output, season=season, weights=weights, threads=threads, overwrite=overwrite
    )
    if season:
        out.print(f"Drew a season in {output}. Go on with docs/tutorial.md.")
        return
    train.show(done["train"], output / "run")
    predict.show(done["predict"], output / "out")
    out.print(f"Next, try `taxasieve review` or `taxasieve count` on {output / 'out'}")
