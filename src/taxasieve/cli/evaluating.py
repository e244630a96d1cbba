"""`taxasieve evaluate` and `compare`"""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import ColumnName, Output, Overwrite, Seed, given


def evaluate(
    table: Path,
    output: Output,
    model: Annotated[Path | None, Option(metavar="RUN")] = None,
    truth: ColumnName = None,
    predicted: ColumnName = None,
    specimen: ColumnName = None,
    fold: ColumnName = None,
    scores: Annotated[str | None, Option(metavar="PREFIX")] = None,
    taxonomy: Path | None = None,
    importance: Path | None = None,
    trust_level: float = 0.8,
    beta: float = 1.0,
    pooling: Annotated[str | None, Option(metavar="majority|mean")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Score any tool's predictions, or a model on new labels, and say which taxa to trust."""
    metrics = taxasieve.evaluate(**given(locals()))
    for unit, found in (("image", metrics), ("specimen", metrics.get("vote"))):
        if found:
            out.print(
                f"Per {unit} ({found['items']:,}): accuracy {found['accuracy']:.4f}, "
                f"macro F1 {found['macro_f1']:.4f}"
            )
    show_verdicts(metrics, output)


def show_verdicts(metrics: Mapping[str, Any], output: Path) -> None:
    verdicts = Counter(row["verdict"] for row in metrics["per_class"].values())
    tally = (f"{verdicts[name]} {name}" for name in ("trust", "check", "not enough data"))
    out.print(f"Taxa: {', '.join(tally)}")
    out.print(f"Report: {written(output, 'report.html')}")


def compare(
    runs: list[Path],
    output: Output,
    truth: ColumnName = None,
    predicted: ColumnName = None,
    specimen: ColumnName = None,
    fold: ColumnName = None,
    scores: Annotated[str | None, Option(metavar="PREFIX")] = None,
    taxonomy: Path | None = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Tell whether classifiers differ by more than noise on the same test images."""
    result = taxasieve.compare(**given(locals()))
    for sentence in (*result["sentences"].values(), result["caveat"]):
        out.print(sentence)
    out.print(f"Report: {written(output, 'report.html')}")
