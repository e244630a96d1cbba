"""`taxasieve study imbalance` and `study detection`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import (
    Address,
    ColumnOrRegex,
    Name,
    Output,
    Overwrite,
    Seed,
    Threads,
    given,
)

Methods = Annotated[list[str] | None, Option("--method", metavar="NAME")]


def study_imbalance(
    data: Path,
    output: Output,
    splits: int = 4,
    scheme: Annotated[str, Option(metavar="repeated|folds|given")] = "repeated",
    methods: Methods = None,
    recipe: Name = None,
    config: Path | None = None,
    taxonomy: Path | None = None,
    importance: Path | None = None,
    specimen: ColumnOrRegex = None,
    sample: ColumnOrRegex = None,
    seed: Seed = None,
    cache: Path | None = None,
    ray: Address = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find which method against class imbalance helps your rare taxa. Rerun it to resume."""
    result = taxasieve.study_imbalance(**given(locals()))
    out.print(result["sentence"])
    out.print(f"To use it, train with --config {written(output, 'recommended.toml')}")
    out.print(f"Report: {written(output, 'report.html')}")


def study_detection(
    data: Path,
    output: Output,
    targets: Annotated[list[str] | None, Option("--target", metavar="LABEL")] = None,
    sets: int = 5,
    seeds: int = 2,
    methods: Methods = None,
    recall: float | None = None,
    recipe: Name = None,
    config: Path | None = None,
    specimen: ColumnOrRegex = None,
    sample: ColumnOrRegex = None,
    seed: Seed = None,
    cache: Path | None = None,
    ray: Address = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Test detectors on unseen taxa and a shifting background. Rerun it to resume."""
    study = taxasieve.study_detection(**given(locals()))
    for name, tests in study["methods"].items():
        novel, known = (tests[t]["false_alarms_per_1000"]["mean"] for t in ("1:1", "shift"))
        out.print(
            f"{name}: recall {tests['1:1']['recall']['mean']:.3f}; false alarms per 1,000: "
            f"{novel:.0f} on novel taxa, {known:.0f} on known background"
        )
    out.print(f"Report: {written(output, 'report.html')}")
