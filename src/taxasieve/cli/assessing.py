"""`taxasieve assess`, `ask` and `contrast`"""

from pathlib import Path
from subprocess import list2cmdline
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out, written
from taxasieve.cli.options import (
    By,
    ColumnName,
    Name,
    Number,
    Output,
    Overwrite,
    Page,
    ResultsPath,
    given,
)
from taxasieve.core.errors import listing

_SHOWN = 15


def assess(
    source: Annotated[Path, Argument(metavar="OUT_OR_TABLE")],
    output: Output,
    taxonomy: Path | None = None,
    samples: Path | None = None,
    taxa: Path | None = None,
    by: By = "sample",
    scores: Path | None = None,
    reference: Path | None = None,
    limits: Path | None = None,
    rarefy: Number = None,
    overwrite: Overwrite = False,
) -> None:
    """Give each sample's taxon list, indices and status, with 95% intervals."""
    table = taxasieve.assess(**given(locals()))
    extent = f"{by}: {table['sample'].n_unique():,}, indices: {table['index'].n_unique()}"
    out.print(f"Wrote {written(output)} ({extent})")


def ask(
    results: ResultsPath,
    output: Output,
    about: Annotated[str, Option(metavar="QUESTION")] = "taxa",
    within: float = 0.05,
    limit: Annotated[int, Option(metavar="N")] = 10,
    page: Page = False,
    taxonomy: Path | None = None,
    samples: Path | None = None,
    taxa: Path | None = None,
    by: By = "sample",
    scores: Path | None = None,
    reference: Path | None = None,
    limits: Path | None = None,
    rarefy: Number = None,
    overwrite: Overwrite = False,
) -> None:
    """List the few specimens that an expert must check to settle a taxon list or an index."""
    if (table := taxasieve.ask(**given(locals()))).is_empty():
        out.print("There is nothing left to ask. You can stop.")
        return
    sheet = written(output)
    out.print(f"Name these {table.height:,} in the column 'label' of {sheet}, and run:")
    out.print(list2cmdline(["taxasieve", "audit", results, "--answers", sheet]))
    out.print('Or label the queue "Asked for" in `taxasieve review`. Then ask again.')


def contrast(
    results: ResultsPath,
    output: Output,
    samples: Annotated[Path, Option()],
    by: Annotated[str, Option(metavar="COLUMN")],
    first: Name = None,
    second: Name = None,
    taxonomy: Path | None = None,
    taxa: Path | None = None,
    rank: str | None = None,
    group: ColumnName = None,
    scores: Path | None = None,
    reference: Path | None = None,
    rarefy: Number = None,
    overwrite: Overwrite = False,
) -> None:
    """Say which taxa and indices differ between two periods, sites or treatments."""
    table = taxasieve.contrast(**given(locals()))
    out.print(f"Wrote {written(output)}")
    for (verdict,), own in table.group_by("verdict", maintain_order=True):
        out.print(f"{str(verdict).capitalize()}: {listing(own['label'], _SHOWN)}")
    for label, checks in (
        table.drop_nulls("checks").sort("checks")["label", "checks"].head(5).rows()
    ):
        out.print(f"About {checks:,} more random checks would decide '{label}'.")
