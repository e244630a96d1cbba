"""taxasieve count"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import Overwrite, SampleTable, TaxonomyFile
from taxasieve.core.errors import TaxasieveError, listing


def command(
    results: Annotated[
        list[Path],
        Argument(metavar="OUT...", help="The folder that `predict` wrote, or each shard's."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    samples: SampleTable = None,
    taxa: Annotated[
        Path | None,
        Option(
            help="A table with label, and any of cells_per_image, carbon_equation, carbon_pg, "
            "living, alert_cells_per_l, alert_per_ml, alert_per_l, alert_per_m3, alert_per_m2, "
            "scientific_name, scientific_name_id, kingdom, taxon_rank and life_stage."
        ),
    ] = None,
    by: Annotated[
        Literal["sample", "day", "week", "month"],
        Option(help="Count each sample, or each UTC day, week or month."),
    ] = "sample",
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="raw, summed, sharpened, cautious, blend or corrected. Default: the best for this "
            "model, or else what an audit shows.",
        ),
    ] = None,
    rank: Annotated[str | None, Option(help="Sum the taxa to this rank, such as family.")] = None,
    taxonomy: TaxonomyFile = None,
    pool: Annotated[
        bool, Option("--pool", help="Add up a period's different places, depths and instruments.")
    ] = False,
    sizes: Annotated[
        bool, Option("--sizes", help="Also write size classes and the size spectrum.")
    ] = False,
    size_classes: Annotated[
        str | None,
        Option(metavar="EDGES", help="Their diameters in micrometres. Default: 2,20,200,20000."),
    ] = None,
    wide: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Also write a sample-by-taxon table of a column, such as per_ml."
        ),
    ] = None,
    page: Annotated[bool, Option("--page", help="Also draw time series in an HTML page.")] = False,
    darwin_core: Annotated[
        bool, Option("--darwin-core", help="Also write a Darwin Core archive.")
    ] = False,
    identified_by: Annotated[
        str | None,
        Option(metavar="NAME", help="Whom it credits for labels saved under a login name."),
    ] = None,
    models: Annotated[
        Literal["all", "last"] | None,
        Option(help="Each folder is from another model. Keep all for a sample, or the last named."),
    ] = None,
    fail_on_alert: Annotated[
        bool,
        Option("--fail-on-alert", help="Exit with 3 unless each taxon is below its level."),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn predictions into corrected counts and concentrations, with 95% intervals."""
    # These load Polars.
    from taxasieve.core.outputs import written_as
    from taxasieve.counting.quantities.levels import BELOW, STATES

    if fail_on_alert and taxa is None:
        raise TaxasieveError("--fail-on-alert needs alert levels. Give them in a --taxa table.")
    table = taxasieve.count(
        results,
        output,
        samples=samples,
        taxa=taxa,
        by=by,
        method=method,
        rank=rank,
        taxonomy=taxonomy,
        pool=pool,
        sizes=sizes,
        size_classes=size_classes,
        wide=wide,
        page=page,
        darwin_core=darwin_core,
        identified_by=identified_by,
        models=models,
        overwrite=overwrite,
    )
    extent = f"{by}s: {table['sample'].n_unique():,}, taxa: {table['label'].n_unique():,}"
    out.print(f"Wrote {written_as(output)} ({extent})")
    if "alert" in table.columns:
        for state in STATES[: STATES.index(BELOW)]:
            marked = table.filter(alert=state).group_by("label", maintain_order=True)
            for (label,), own in sorted(marked, key=lambda group: -group[1].height):
                names = listing(own["sample"].reverse(), 3)
                out.print(f"Alert: {label} is {state} in {own.height:,} of the {by}s: {names}")
        if rank and table["note"].str.contains("alert for ").any():
            out.print("Where an alert is for a class within the taxon, the column 'note' names it.")
        if fail_on_alert and (table["alert"] != BELOW).any():
            raise Exit(3)
