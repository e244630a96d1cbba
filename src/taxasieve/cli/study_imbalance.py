"""`taxasieve study imbalance`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.evaluate import Importance
from taxasieve.cli.options import (
    Output,
    Overwrite,
    Ray,
    Sample,
    Seed,
    Specimen,
    TaxonomyFile,
    Threads,
)


def command(
    data: Annotated[Path, Argument(help="Labelled images, as for train.")],
    output: Output,
    splits: Annotated[int, Option(help="How many splits or folds to train on.")] = 4,
    scheme: Annotated[
        str,
        Option(
            metavar="repeated|folds|given",
            help="Independent splits, grouped k-fold, or the columns split1, split2...",
        ),
    ] = "repeated",
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Try only this method. Repeat it for more.")
    ] = None,
    recipe: Annotated[str | None, Option(help="The recipe to start from. Default: quick.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings to start from.")] = None,
    taxonomy: TaxonomyFile = None,
    importance: Importance = None,
    specimen: Specimen = None,
    sample: Sample = None,
    seed: Seed = None,
    cache: Annotated[
        Path | None, Option(help="A folder of features to share, such as RUN/cache.")
    ] = None,
    ray: Ray = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find which method against class imbalance helps your rare taxa. Rerun it to resume."""
    result = taxasieve.study_imbalance(
        data,
        output,
        splits=splits,
        scheme=scheme,  # type: ignore[arg-type]
        methods=method or (),
        recipe=recipe,
        config=config,
        taxonomy=taxonomy,
        importance=importance,
        specimen=specimen,
        sample=sample,
        seed=seed,
        cache=cache,
        ray=ray,
        threads=threads,
        overwrite=overwrite,
    )
    out.print(result["sentence"])
    out.print(f"To use it, train with --config {output / 'recommended.toml'}")
    out.print(f"Report: {output / 'report.html'}")
