"""The `taxasieve` command."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

import taxasieve
from taxasieve.cli import console
from taxasieve.core.errors import TaxasieveError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
study = typer.Typer(no_args_is_help=True, help="Compare methods on your own data.")
app.add_typer(study, name="study")

for _name in ("demo", "inspect", "train", "predict", "count", "review", "export"):
    if find_spec(f"taxasieve.cli.{_name}"):
        app.command(_name)(import_module(f"taxasieve.cli.{_name}").command)
for _name in ("evaluate", "compare"):
    if find_spec(f"taxasieve.cli.{_name}"):
        app.command(_name)(import_module(f"taxasieve.cli.{_name}").command)
for _name in ("imbalance", "detection"):
    if find_spec(f"taxasieve.cli.study_{_name}"):
        study.command(_name)(import_module(f"taxasieve.cli.study_{_name}").command)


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
    try:
        app(prog_name="taxasieve")
    except (TaxasieveError, OSError) as error:
        console.err.print(f"Error: {error}", style="red")
        sys.exit(1)
