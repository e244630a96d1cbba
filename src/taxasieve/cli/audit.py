"""`taxasieve audit`"""

from datetime import datetime
from pathlib import Path
from subprocess import list2cmdline
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from rich.text import Text
from typer import Argument, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Reviewer, SampleTable

if TYPE_CHECKING:
    import polars as pl


def command(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder that `predict` wrote.")],
    draw: Annotated[int | None, Option(metavar="N", help="Draw this many images to check.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The CSV file for them.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Makes the draw repeatable.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="SAMPLE", help="Draw from this sample. Repeatable.")
    ] = None,
    site: Annotated[str | None, Option(help="Draw from this site.")] = None,
    first: Annotated[
        datetime | None, Option("--from", formats=["%Y-%m-%d"], help="Draw from this day on.")
    ] = None,
    last: Annotated[
        datetime | None, Option("--to", formats=["%Y-%m-%d"], help="Draw up to this day.")
    ] = None,
    samples: SampleTable = None,
    answers: Annotated[Path | None, Option(help="The table of checks, with its labels.")] = None,
    abandon: Annotated[str | None, Option(metavar="NAME", help="Stop using this audit.")] = None,
    within: Annotated[
        float, Option(help="Say how many more checks give each count within this share.")
    ] = 0.25,
    reviewer: Reviewer = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an unfilled table, or labels given before.")
    ] = False,
) -> None:
    """Check a random sample, which corrects the counts of its whole period."""
    table = taxasieve.audit(
        results,
        output,
        draw=draw,
        seed=seed,
        only=only or (),
        site=site,
        first=first.date() if first else None,
        last=last.date() if last else None,
        samples=samples,
        answers=answers,
        abandon=abandon,
        within=within,
        reviewer=reviewer,
        overwrite=overwrite,
    )
    if draw and output:
        from taxasieve.core.outputs import written_as

        sheet = written_as(output)
        out.print(f"Fill in the column 'label' of {sheet}, following the column 'order'. Then run:")
        # Double quotes keep a path with spaces whole in every shell.
        out.print(list2cmdline(["taxasieve", "audit", results, "--answers", sheet]))
    elif table.is_empty():
        out.print(
            f"No audit is in use. Start one: taxasieve audit {results} --draw 300 -o checks.csv"
        )
    else:
        for pool in table.partition_by("audit"):
            _show(pool, within)


def _show(pool: "pl.DataFrame", within: float) -> None:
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
