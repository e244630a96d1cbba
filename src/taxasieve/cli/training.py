"""`taxasieve train`, `update` and `demo`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.evaluating import show_verdicts
from taxasieve.cli.options import (
    ColumnOrRegex,
    Name,
    Nested,
    Output,
    Overwrite,
    ResultsPath,
    Seed,
    Threads,
    Unvalidated,
    given,
)
from taxasieve.cli.predicting import show_summary
from taxasieve.core.errors import listing


def train(
    output: Output,
    data: Annotated[Path | None, Argument()] = None,
    recipe: Name = None,
    config: Path | None = None,
    taxonomy: Path | None = None,
    importance: Path | None = None,
    specimen: ColumnOrRegex = None,
    sample: ColumnOrRegex = None,
    time: ColumnOrRegex = None,
    fold: Annotated[int | None, Option(min=1)] = None,
    unvalidated: Unvalidated = False,
    nested: Nested = False,
    seed: Seed = None,
    precision: float | None = None,
    minutes: float | None = None,
    backbone: Name = None,
    weights: Path | None = None,
    targets: Annotated[list[str] | None, Option("--target", metavar="LABEL")] = None,
    background: Path | None = None,
    recall: float | None = None,
    detector: Name = None,
    background_sampling: Name = None,
    reviews: Annotated[list[Path] | None, Option(metavar="OUT")] = None,
    previous: Annotated[Path | None, Option(metavar="RUN")] = None,
    classes: Annotated[Path | None, Option(metavar="TABLE")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier or a detector, and report which taxa it can be trusted on."""
    metrics = taxasieve.train(data, **given(locals(), but="data"))
    _show_metrics(metrics, output)


def update(
    results: ResultsPath,
    output: Output,
    run: Annotated[Path | None, Option(metavar="RUN")] = None,
    samples: Path | None = None,
    taxa: Path | None = None,
    by: Literal["sample", "day", "week", "month"] = "sample",
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn what you reviewed or audited, and count the same images again."""
    done = taxasieve.update(**given(locals()))
    if new := done["new_classes"]:
        out.print(f"The model now also knows {listing(new, 20)}.")
    out.print(f"Its report: {output / 'run' / 'report.html'}")
    show_summary(done["predict"], output / "out")
    out.print(f"Counts: {output / 'counts.csv'} and counts.html")
    out.print(f"Your review has been copied. From now on, use `taxasieve review {output / 'out'}`.")


def demo(
    output: Output = Path("taxasieve-demo"),
    season: Annotated[bool, Option("--season")] = False,
    trays: Annotated[bool, Option("--trays")] = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train, report and predict on synthetic images, in under a minute."""
    done = taxasieve.demo(**given(locals()))
    if season or trays:
        what, page = ("trays", "tutorial-trays") if trays else ("a season", "tutorial")
        out.print(f"Drew {what} in {output}. Go on with docs/{page}.md.")
        return
    _show_metrics(done["train"], output / "run")
    show_summary(done["predict"], output / "out")
    out.print(f"Next, try `taxasieve review` or `taxasieve count` on {output / 'out'}")


def _show_metrics(metrics: Mapping[str, Any], output: Path) -> None:
    if backtest := metrics.get("backtest"):
        low, high = backtest["accuracy_range"]
        out.print(
            f"On held-out {backtest['held_out']}: accuracy {backtest['accuracy']:.3f}, and "
            f"{low:.2f} to {high:.2f} to expect on new ones"
        )
    for unit, found in (("images", metrics), ("specimens", metrics.get("vote"))):
        if found:
            out.print(
                f"On {found['items']:,} {metrics['scored_on']} {unit}: "
                f"accuracy {found['accuracy']:.3f}, macro F1 {found['macro_f1']:.3f}"
            )
    for name, among, words in (
        ("recall", 100, "Targets found, in 100"),
        ("false_alarms", 1000, "False alarms, in 1,000 other images"),
    ):
        if (found := metrics.get("detection", {}).get(name)) and found["of"]:
            share, low, high = (among * each for each in (found["share"], *found["interval"]))
            out.print(f"{words}: {share:.1f}, likely {low:.1f} to {high:.1f}")
    show_verdicts(metrics, output)
