"""taxasieve review"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxasieve
from taxasieve.cli.options import Reviewer, SampleTable


def command(
    results: Annotated[
        Path,
        Argument(metavar="OUT", help="The results of `predict` or `explore`, or a training run."),
    ],
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Default: 8765, or any free port.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    reviewer: Reviewer = None,
    samples: SampleTable = None,
) -> None:
    """Check and correct predictions in a local page, and audit counts.

    The address that is printed holds the page's key. Whoever has it can change labels.
    """
    taxasieve.review(results, port=port, browser=browser, reviewer=reviewer, samples=samples)
