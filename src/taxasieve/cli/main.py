"""The `taxasieve` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

import taxasieve
from taxasieve.cli import console
from taxasieve.cli.assessing import ask, assess, contrast
from taxasieve.cli.counting import audit, count
from taxasieve.cli.evaluating import compare, evaluate
from taxasieve.cli.extracting import extract
from taxasieve.cli.help import DocumentedCommand
from taxasieve.cli.inspecting import inspect
from taxasieve.cli.predicting import predict, watch
from taxasieve.cli.publishing import names, publish
from taxasieve.cli.reviewing import explore, export, review, similar
from taxasieve.cli.studies import study_detection, study_imbalance
from taxasieve.cli.training import demo, train, update
from taxasieve.core.errors import TaxasieveError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
study = typer.Typer(no_args_is_help=True, help="Compare methods on your own data.")
app.add_typer(study, name="study")

_FIRST = demo, extract, inspect, train, predict, count, assess, contrast, review, ask, audit, update
for _command in (*_FIRST, watch, explore, similar, export, evaluate, compare, names, publish):
    app.command(cls=DocumentedCommand)(_command)
study.command("imbalance", cls=DocumentedCommand)(study_imbalance)
study.command("detection", cls=DocumentedCommand)(study_detection)


def _show_version(wanted: bool) -> None:
    if wanted:
        console.out.print(f"taxasieve {taxasieve.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Identify and count aquatic organisms in images, and know which answers to trust."""
    console.attach()


def main() -> None:
    """Run the command line. A user's mistake ends in one message, not in a traceback."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Python's usual search for garbage, after every 700 objects and again on leaving, would be a
    # fifth of a short command's time, and of each look that `watch` takes.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="taxasieve")
    except (TaxasieveError, OSError) as error:
        console.err.print(f"Error: {error}", style="red")
        sys.exit(1)
