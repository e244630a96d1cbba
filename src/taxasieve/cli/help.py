"""Takes the help of a command's options from the docstring of its public function."""

import ast
import re
from pathlib import Path
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

_PACKAGE = Path(__file__).parents[1]


def explanations(docstring: str) -> dict[str, str]:
    """The text of each argument in the `Args:` section of a dedented, Google-style docstring."""
    section = docstring.partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.+(?:\n        .+)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _docstring_of(function: str) -> str:
    """It is read from the source, since importing the function would take a second."""
    for line in ast.parse((_PACKAGE / "__init__.pyi").read_bytes()).body:
        if isinstance(line, ast.ImportFrom) and line.module and line.names[0].name == function:
            source = _PACKAGE.joinpath(*line.module.split(".")).with_suffix(".py")
            for node in ast.parse(source.read_bytes()).body:
                if isinstance(node, ast.FunctionDef) and node.name == function:
                    return ast.get_docstring(node) or ""
    raise LookupError(f"taxasieve has no public function {function}.")


class DocumentedCommand(TyperCommand):
    """Fills in its options' help only when that is shown, so running it parses no source."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        assert self.callback
        explained = explanations(_docstring_of(self.callback.__name__))
        options = [each for each in self.params if isinstance(each, TyperOption)]
        flags = {f"`{each.name}`": each.opts[0] for each in options}
        for each in self.params:
            if isinstance(each, TyperOption | TyperArgument) and each.name in explained:
                text = explained[each.name].partition(" In Python, ")[0]
                each.help = re.sub(r"`\w+`", lambda name: flags.get(name[0], name[0]), text)
                if each.multiple:
                    each.help += " Repeatable."
        super().format_help(ctx, formatter)
