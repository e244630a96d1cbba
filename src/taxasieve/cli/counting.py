"""`taxasieve count` and `audit`"""

from datetime import datetime
from pathlib import Path
from subprocess import list2cmdline
from typing import TYPE_CHECKING, Annotated, Literal

from rich.table import Table
from rich.text import Text
from typer import Argument, Exit, Option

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
    Seed,
    given,
)
from taxasieve.core.errors import TaxasieveError, listing

if TYPE_CHECKING:
    import polars as pl


def count(
    results: Annotated[list[Path], Argument(metavar="OUT...")],
    output: Output,
    samples: Path | None = None,
    taxa: Path | None = None,
    by: By = "sample",
    method: Name = None,
    rank: str | None = None,
    group: ColumnName = None,
    taxonomy: Path | None = None,
    pool: Annotated[bool, Option("--pool")] = False,
    sizes: Annotated[bool, Option("--sizes")] = False,
    size_classes: Annotated[str | None, Option(metavar="EDGES")] = None,
    wide: ColumnName = None,
    draws: Number = None,
    page: Page = False,
    darwin_core: Annotated[bool, Option("--darwin-core")] = False,
    identified_by: Name = None,
    models: Literal["all", "last"] | None = None,
    fail_on_alert: Annotated[
        bool,
        Option("--fail-on-alert", help="Exit with 3 unless each taxon is below its level."),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn predictions into corrected counts and concentrations, with 95% intervals."""
    if fail_on_alert and taxa is None:
        raise TaxasieveError("--fail-on-alert needs alert levels. Give them in a --taxa table.")
    table = taxasieve.count(**given(locals(), but="fail_on_alert"))

    from taxasieve.counting.quantities.levels import BELOW, STATES  # This loads Polars.
    from taxasieve.store.items import UNFAMILIAR

    labels = {*table["label"]} - {UNFAMILIAR}
    units = f"{by}s" if by in ("sample", "site", "day", "week", "month") else f"values of {by}"
    extent = f"{units}: {table['sample'].n_unique():,}, taxa: {len(labels):,}"
    out.print(f"Wrote {written(output)} ({extent})")
    if "alert" in table.columns:
        for state in STATES[: STATES.index(BELOW)]:
            marked = table.filter(alert=state).group_by("label", maintain_order=True)
            for (label,), own in sorted(marked, key=lambda group: -group[1].height):
                names = listing(own["sample"].reverse(), 3)
                out.print(f"Alert: {label} is {state} in {own.height:,} of the {units}: {names}")
        if rank and table["note"].str.contains("alert for ").any():
            out.print("Where an alert is for a class within the taxon, the column 'note' names it.")
        if fail_on_alert and (table["alert"] != BELOW).any():
            raise Exit(3)


def audit(
    results: ResultsPath,
    draw: Number = None,
    output: Annotated[Path | None, Option("--output", "-o")] = None,
    aim: Annotated[list[str] | None, Option(metavar="TAXON")] = None,
    taxonomy: Path | None = None,
    page: Page = False,
    seed: Seed = None,
    only: Annotated[list[str] | None, Option(metavar="SAMPLE")] = None,
    site: str | None = None,
    first: Annotated[datetime | None, Option("--from", formats=["%Y-%m-%d"])] = None,
    last: Annotated[datetime | None, Option("--to", formats=["%Y-%m-%d"])] = None,
    samples: Path | None = None,
    answers: Path | None = None,
    abandon: Name = None,
    within: float = 0.25,
    reviewer: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Check a random sample, which corrects the counts of its whole period."""
    arguments = given(locals())
    arguments.update(first=first and first.date(), last=last and last.date())
    table = taxasieve.audit(**arguments)
    if draw and output:
        sheet = written(output)
        out.print(f"Fill in the column 'label' of {sheet}, following the column 'order'. Then run:")
        # Double quotes keep a path with spaces whole in every shell.
        out.print(list2cmdline(["taxasieve", "audit", results, "--answers", sheet]))
    elif table.is_empty() and not answers:
        out.print(
            f"No audit is in use. Start one: taxasieve audit {results} --draw 300 -o checks.csv"
        )
    else:
        for pool in table.partition_by("audit"):
            _show_pool(pool, within)


def _show_pool(pool: "pl.DataFrame", within: float) -> None:
    first = pool.row(0, named=True)
    out.print(f"{first['audit']}: {first['checks']:,} checks of {first['size']:,}")
    if first["next_id"]:
        out.print(f"Next in order: {first['next_order']:,}, {first['next_id']}")
    if first["label"] is None:
        out.print(f"Its counts appear after {first['more']:,} more.")
        return
    table = Table("Taxon", box=None)
    for title in ("Model", "Estimate", "95% interval", f"More checks for +-{within:.0%}"):
        table.add_column(title, justify="right")
    for row in pool.filter(pool["estimate"] >= 0.5).iter_rows(named=True):
        more = {None: "out of reach", 0: "reached"}.get(row["more"]) or f"{row['more']:,}"
        span = f"{row['low']:,.0f} to {row['high']:,.0f}"
        table.add_row(
            Text(row["label"]), f"{row['count']:,}", f"{row['estimate']:,.0f}", span, more
        )
    out.print(table)
