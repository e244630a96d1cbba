"""Each command is its public function: the same arguments, defaults and explanations."""

import inspect
from datetime import date
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import taxasieve
from taxasieve.cli import console
from taxasieve.cli.main import app

_TOP = typer.main.get_command(app).commands
COMMANDS = {name: each for name, each in _TOP.items() if name != "study"}
COMMANDS |= {f"study {name}": each for name, each in _TOP["study"].commands.items()}
ONLY_OF_A_COMMAND = {"as_json", "fail_on_alert"}


class CalledError(Exception):
    pass


@pytest.fixture
def arguments_of(monkeypatch):
    """Run a command line as far as its function, and give all that the function gets."""
    monkeypatch.setattr(console, "attach", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("os.environ", {})

    def run(name, words):
        function = COMMANDS[name].callback.__name__
        signature = inspect.signature(getattr(taxasieve, function))

        def stop(*values, **named):
            raise CalledError(signature.bind(*values, **named))

        monkeypatch.setattr(taxasieve, function, stop)
        error = CliRunner().invoke(app, [*name.split(), *words]).exception
        assert isinstance(error, CalledError), error
        error.args[0].apply_defaults()
        return signature.parameters, error.args[0].arguments

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_the_arguments_and_defaults_of_its_function(name, arguments_of):
    own = COMMANDS[name].params
    required = [each for each in own if each.required]
    words = [w for e in required for w in ([e.opts[0], "x"] if e.opts[0][0] == "-" else ["x"])]
    parameters, passed = arguments_of(name, words)
    assert {each.name for each in own} - ONLY_OF_A_COMMAND == set(parameters)
    for each in parameters.values():
        if each.default is not each.empty and each.name not in [r.name for r in required]:
            value = passed[each.name]
            assert (str(value) if isinstance(value, Path) else value) == each.default, each.name


def test_options_arrive_under_the_functions_names_and_types(arguments_of):
    words = "-o run --target a --target b --seed 0 --reviews out --nested"
    _, passed = arguments_of("train", words.split())
    expected = {"data": None, "targets": ["a", "b"], "seed": 0, "reviews": [Path("out")]}
    assert passed.items() >= (expected | {"nested": True}).items()
    _, passed = arguments_of("audit", ["out", "--from", "2024-05-01"])
    assert (passed["first"], passed["last"]) == (date(2024, 5, 1), None)
    _, passed = arguments_of("review", ["out", "--no-browser", "--port", "0"])
    assert (passed["browser"], passed["port"]) == (False, 0)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option(name):
    command = COMMANDS[name]
    command.get_help(typer.Context(command))
    assert [each.name for each in command.params if not each.help] == []


def test_help_speaks_of_options_and_not_of_python():
    command = COMMANDS["train"]
    command.get_help(typer.Context(command))
    helps = {each.name: each.help for each in command.params}
    assert "that --backbone names" in helps["weights"]
    assert helps["targets"].endswith(" Repeatable.")
    assert "mapping" in taxasieve.train.__doc__ and "mapping" not in helps["config"]
