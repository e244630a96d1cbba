"""`taxasieve study detection`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Output, Overwrite, Ray, Sample, Seed, Specimen, Threads


def command(
    data: Annotated[Path, Argument(help="Labelled images, as for train.")],
    output: Output,
    target: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="A target of the first set. Repeat it for more."),
    ] = None,
    sets: Annotated[int, Option(help="How many sets of targets to try.")] = 5,
    seeds: Annotated[int, Option(help="How often to train on each set.")] = 2,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="default, background-class, or Outlier Exposure's all, random, balanced, hard or "
            "mixed. Repeat it for more. Without it: default, random, balanced and hard.",
        ),
    ] = None,
    recall: Annotated[float | None, Option(help="The recall to ask for. Default: 0.95.")] = None,
    recipe: Annotated[str | None, Option(help="The recipe to start from. Default: quick.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings to start from.")] = None,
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
    """Test detectors on unseen taxa and a shifting background. Rerun it to resume."""
    study = taxasieve.study_detection(
        data,
        output,
        targets=target or (),
        sets=sets,
        seeds=seeds,
        methods=method or (),
        recall=recall,
        recipe=recipe,
        config=config,
        specimen=specimen,
        sample=sample,
        seed=seed,
        cache=cache,
        ray=ray,
        threads=threads,
        overwrite=overwrite,
    )
    for name, tests in study["methods"].items():
        novel, known = (tests[t]["false_alarms_per_1000"]["mean"] for t in ("1:1", "shift"))
        out.print(
            f"{name}: recall {tests['1:1']['recall']['mean']:.3f}; false alarms per 1,000: "
            f"{novel:.0f} on novel taxa, {known:.0f} on known background"
        )
    out.print(f"Report: {output / 'report.html'}")
