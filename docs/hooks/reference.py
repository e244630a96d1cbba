"""A MkDocs hook that writes the reference from the code.

It fills in each `<!-- generated: NAME -->`, and takes out the note before it, which is for those
who read the page in the repository.
"""

import ast
import json
import logging
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import taxasieve
from taxasieve.cli.main import app
from taxasieve.training.config import Config
from taxasieve.training.recipes import RECIPES, resolve

log = logging.getLogger("mkdocs.hooks.reference")
PACKAGE = Path(taxasieve.__file__).parent
_MARKER = re.compile(r"^The built manual lists[^<]*<!-- generated: (\w+) -->$", re.MULTILINE)
_SECTION = re.compile(r"^(\w+):\n((?:    .*\n|\n(?=    ))+)", re.MULTILINE)
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def on_page_markdown(markdown: str, **_: object) -> str:
    writers = {"commands": commands, "python": python_names, "settings": settings}
    return _MARKER.sub(lambda marker: "\n\n".join(writers[marker[1]]()), markdown)


def _prose(text: str) -> str:
    """Keeps text such as score_<label> from being taken for HTML, except in code."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def commands(group: Any = None, path: str = "") -> Iterator[str]:
    """Each command's usage, arguments and options, as --help gives them."""
    if group is None:
        group = typer.main.get_command(app)
        yield "`taxasieve COMMAND --help` prints the same, and `taxasieve --version` the version."
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path}{name} ")
            continue
        context = typer.Context(command)
        command.get_help(context)  # This fills in the options' help.
        if unexplained := [each.name for each in command.params if not each.help]:
            log.warning(f"`taxasieve {path}{name}` has no help for {', '.join(unexplained)}.")
        usage = " ".join(command.collect_usage_pieces(context))
        yield f"## {path}{name}"
        yield _prose(command.help)
        yield f"```text\ntaxasieve {path}{name} {usage}\n```"
        records = filter(None, (each.get_help_record(context) for each in command.params))
        yield "\n".join(f"- `{option}` {_prose(meaning)}" for option, meaning in records)


def python_names() -> Iterator[str]:
    """Each public name. The source is read rather than imported, since the losses need PyTorch."""
    yield "Start with [Use Python](../python.md). `help()` on any name prints the same as this."
    modules = [name for name in taxasieve.__all__ if (PACKAGE / f"{name}.py").exists()]
    for name in taxasieve.__all__:
        if name not in modules:
            yield from _described(_definition(PACKAGE / "__init__.pyi", name), "taxasieve.", "##")
    for name in modules:
        tree = _parsed(file := PACKAGE / f"{name}.py")
        yield f"## taxasieve.{name}"
        yield _docstring(tree)
        listed = next(node for node in tree.body if ast.unparse(node).startswith("__all__"))
        for member in ast.literal_eval(listed.value):
            yield from _described(_definition(file, member), f"{name}.", "###")


def _parsed(file: Path) -> ast.Module:
    return ast.parse(file.read_text("utf-8"))


def _definition(file: Path, name: str) -> ast.FunctionDef | ast.ClassDef:
    """The function or class that `name` means in a file, which may import it."""
    for node in _parsed(file).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and name in (each.name for each in node.names):
            module = node.module.removeprefix("taxasieve.").replace(".", "/")
            return _definition(PACKAGE / f"{module}.py", name)
    raise LookupError(f"{file} neither defines nor imports {name}.")


def _described(node: ast.FunctionDef | ast.ClassDef, owner: str, level: str) -> Iterator[str]:
    yield f"{level} {owner}{node.name}"
    if isinstance(node, ast.FunctionDef):
        yield f"```python\n{_signature(node)}\n```"
    yield _docstring(node)
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                yield from _described(member, f"{node.name}.", f"{level}#")


def _signature(function: ast.FunctionDef) -> str:
    """With defaults, but without the arguments' types, whose aliases mean nothing to a reader."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args))
    is_property = any("property" in ast.unparse(each) for each in function.decorator_list)
    call = function.name if is_property else f"{function.name}({arguments})"
    returned = ast.unparse(function.returns)
    return textwrap.fill(f"{call} -> {returned}", 90, subsequent_indent="    ")


def _docstring(node: ast.Module | ast.FunctionDef | ast.ClassDef) -> str:
    """A Google-style docstring as Markdown."""
    text = _SECTION.sub(_section, (ast.get_docstring(node) or "") + "\n")
    return "\n\n".join(
        f"```pycon\n{part.strip()}\n```" if part.startswith(">>>") else _prose(part)
        for part in re.split(r"\n{2,}", text)
    )


def _section(found: re.Match[str]) -> str:
    title, body = found[1], textwrap.dedent(found[2])
    if title in ("Args", "Raises", "Attributes"):
        body = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"**{'Arguments' if title == 'Args' else title}**\n\n{body}"


def settings() -> Iterator[str]:
    """Each setting's allowed values and default, and what each recipe changes."""
    schema = Config.model_json_schema()
    values = {name: _flat(resolve(None, {"recipe": name}).model_dump()) for name in RECIPES}
    quick = values.pop("quick")
    yield "These are the defaults of `quick`. Some differ with a timm network."
    rows = [
        (f"`{name}`", allowed, _shown(quick.get(name, default)))
        for name, allowed, default in _fields(schema, schema["$defs"])
    ]
    yield _table(("Setting", "Allowed", "Default"), rows)
    for recipe, own in values.items():
        yield f"### What `{recipe}` changes"
        changed = {name: value for name, value in own.items() if value != quick.get(name)}
        del changed["recipe"]
        if companions := changed.pop("companions", ()):
            changed["companions.backbone"] = [each["backbone"] for each in companions]
        yield _table(("Setting", "Value"), ((f"`{k}`", _shown(v)) for k, v in changed.items()))


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in values.items():
        is_table = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{name}.") if is_table else {prefix + name: value}
    return flat


def _fields(model: dict, models: dict, prefix: str = "") -> Iterator[tuple[str, str, Any]]:
    """The dotted name, allowed values and default of each field in a JSON schema."""
    for name, field in model["properties"].items():
        if "$ref" in field:
            inner = models[field["$ref"].rpartition("/")[2]]
            yield from _fields(inner, models, f"{prefix}{name}.")
        else:
            yield prefix + name, _allowed(field), field.get("default")


def _allowed(field: dict) -> str:
    if "anyOf" in field:
        return _allowed(field["anyOf"][0])
    if "items" in field:
        return f"a list, each {_allowed(field['items'])}"
    if "enum" in field:
        return " or ".join(f"`{each}`" for each in field["enum"])
    kinds = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
    kind = "a table" if "$ref" in field else kinds.get(field["type"], "text")
    bounds = [f"{sign} {field[key]:,}" for key, sign in _BOUNDS.items() if key in field]
    return f"{kind} {' and '.join(bounds)}"


def _shown(value: Any) -> str:
    return "" if value is None else f"`{json.dumps(value)}`"
