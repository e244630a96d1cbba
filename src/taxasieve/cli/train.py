"""`taxasieve train`"""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import (
    Fold,
    Nested,
    Output,
    Overwrite,
    Sample,
    Seed,
    Specimen,
    TaxonomyFile,
    Threads,
    Time,
    Unvalidated,
)

Data = Annotated[
    Path | None,
    Argument(help="A folder per taxon, a table, annotated IFCB bins or an EcoTaxa archive."),
]
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="quick (the default), fast, accurate, inception-reference or background-resampling.",
    ),
]
Detector = Annotated[
    str | None,
    Option(metavar="NAME", help="background-taxa, background-class or outlier-exposure."),
]
Sampling = Annotated[
    str | None, Option(metavar="NAME", help="all, random, balanced, hard or mixed.")
]


def command(
    output: Output,
    data: Data = None,
    recipe: Recipe = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
    taxonomy: TaxonomyFile = None,
    importance: Annotated[
        Path | None, Option(help="A table with the columns label and importance.")
    ] = None,
    specimen: Specimen = None,
    sample: Sample = None,
    time: Time = None,
    fold: Fold = None,
    unvalidated: Unvalidated = False,
    nested: Nested = False,
    seed: Seed = None,
    precision: Annotated[
        float | None, Option(help="How often unmarked answers must be right. Default: 0.9.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="How long --recipe accurate may take. Default: 55.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="sievenet-1 (the default), or a timm model such as resnet18.a1_in1k.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, Option(help="The backbone's weights. Without --backbone, those of ResNet-18.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Train a detector of this taxon. Repeatable."),
    ] = None,
    background: Annotated[
        Path | None, Option(help="Unlabelled images or bins of what is not a target.")
    ] = None,
    recall: Annotated[
        float | None, Option(help="The share of targets to find. Default: 0.95.")
    ] = None,
    detector: Detector = None,
    background_sampling: Sampling = None,
    reviews: Annotated[
        list[Path] | None, Option(metavar="OUT", help="Learn from its reviews too. Repeatable.")
    ] = None,
    previous: Annotated[
        Path | None, Option(metavar="RUN", help="Reuse this run's settings, test set and cache.")
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="TABLE", help="Merge, rename or drop: label,new_label.")
    ] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier or a detector, and report which taxa it can be trusted on."""
    metrics = taxasieve.train(
        data,
        output,
        recipe=recipe,
        config=config,
        taxonomy=taxonomy,
        importance=importance,
        specimen=specimen,
        sample=sample,
        time=time,
        fold=fold,
        unvalidated=unvalidated,
        nested=nested,
        seed=seed,
        precision=precision,
        minutes=minutes,
        backbone=backbone,
        weights=weights,
        targets=target or (),
        background=background,
        recall=recall,
        detector=detector,
        background_sampling=background_sampling,
        reviews=reviews or (),
        previous=previous,
        classes=classes,
        threads=threads,
        overwrite=overwrite,
    )
    show(metrics, output)


def show(metrics: Mapping[str, Any], output: Path) -> None:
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
    verdicts = Counter(row["verdict"] for row in metrics["per_class"].values())
    tally = (f"{verdicts[name]} {name}" for name in ("trust", "check", "not enough data"))
    out.print(f"Taxa: {', '.join(tally)}")
    out.print(f"Report: {output / 'report.html'}")
