"""`taxasieve watch`"""

import gc
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import taxasieve
from taxasieve.cli.options import Output, Sample, SampleTable, Threads, Time


def command(
    model: Annotated[Path, Argument(help="A training run, or its model folder.")],
    inputs: Annotated[list[Path], Argument(help="The folders in which files arrive.")],
    output: Output,
    counts: Annotated[Path | None, Option(help="The CSV file to keep up to date.")] = None,
    taxa: Annotated[Path | None, Option(help="A table with alert levels, as for `count`.")] = None,
    samples: SampleTable = None,
    method: Annotated[str | None, Option(metavar="NAME", help="As for `count`.")] = None,
    notify: Annotated[
        list[str] | None,
        Option(
            metavar="ADDRESS", envvar="TAXASIEVE_NOTIFY", help="An Apprise address. Repeatable."
        ),
    ] = None,
    command: Annotated[
        str | None, Option(help="A program that gets each alert as JSON on its input.")
    ] = None,
    alert_when: Annotated[
        Literal["possible", "likely", "certain"],
        Option(help="When the upper limit, the estimate or the lower limit is above the level."),
    ] = "likely",
    silence: Annotated[
        float | None,
        Option(metavar="HOURS", help="Alert if nothing arrives. Default: six usual gaps."),
    ] = None,
    link: Annotated[
        str, Option(metavar="ADDRESS", help="Where the alerts' readers find the review page.")
    ] = "http://127.0.0.1:8765/",
    once: Annotated[bool, Option("--once", help="Do what is there and stop, for cron.")] = False,
    every: Annotated[float, Option(metavar="SECONDS", help="The pause between looks.")] = 60,
    settle: Annotated[
        float, Option(metavar="SECONDS", help="How long files must stay unchanged.")
    ] = 10,
    after: Annotated[
        Path | None, Option(metavar="OUT", help="Continue the series of this earlier model.")
    ] = None,
    sample: Sample = None,
    time: Time = None,
    measure: Annotated[bool, Option("--measure", help="As for `predict`.")] = False,
    pixel_size: Annotated[float | None, Option(help="A pixel's side in micrometres.")] = None,
    threads: Threads = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a --counts file that is there already.")
    ] = False,
) -> None:
    """Classify and count what arrives, and send alerts."""
    # Each look lists every bin. Collecting after every 700 objects would be a fifth of that time.
    gc.set_threshold(100_000)
    taxasieve.watch(
        model,
        inputs,
        output,
        counts=counts,
        taxa=taxa,
        samples=samples,
        method=method,
        notify=notify or (),
        command=command,
        alert_when=alert_when,
        silence=silence,
        link=link,
        once=once,
        every=every,
        settle=settle,
        after=after,
        sample=sample,
        time=time,
        measure=measure,
        pixel_size=pixel_size,
        threads=threads,
        overwrite=overwrite,
    )
