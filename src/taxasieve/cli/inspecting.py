"""`taxasieve inspect`"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from rich.table import Column, Table
from typer import Option

import taxasieve
from taxasieve.cli.console import out
from taxasieve.cli.options import ColumnOrRegex, Nested, Threads, Unvalidated, given
from taxasieve.core.errors import listing, log

_SHOWN = 20


def inspect(
    data: Path,
    specimen: ColumnOrRegex = None,
    sample: ColumnOrRegex = None,
    unvalidated: Unvalidated = False,
    nested: Nested = False,
    as_json: Annotated[bool, Option("--json", help="Print everything, as JSON.")] = False,
    threads: Threads = None,
) -> None:
    """Show class sizes, and find unreadable files, copies and doubtful labels."""
    found = taxasieve.inspect(**given(locals(), but="as_json"))
    if as_json:
        out.print(json.dumps(found, indent=1, ensure_ascii=out.encoding != "utf-8"))
        return
    if found["classes"]:
        out.print(_class_table(found))
    _overview(found)
    _some(
        "Analysed volumes",
        [
            f"{each['sample']}: {each['volume_ml']:.4g} mL ({each['volume_source']})"
            for each in found["samples"]
            if each["volume_ml"] is not None
        ],
    )
    _some("Unreadable images", [f"{each['id']}: {each['error']}" for each in found["unreadable"]])
    for title, conflict in (("under different labels", True), ("under one label or none", False)):
        sets = [each for each in found["identical"] if (len(each["labels"]) > 1) == conflict]
        _some(f"Sets of identical images {title}", [listing(each["ids"]) for each in sets])
    _some("Labels that differ only in case or spacing", list(map(listing, found["similar_labels"])))
    for warning in found["warnings"]:
        log.warning(warning)


def _class_table(found: Mapping[str, Any]) -> Table:
    notes = dict.fromkeys(found["small"], "may be too few to judge")
    notes |= dict.fromkeys(found["too_small"], "too few to judge")
    counted = ["images", "specimens"] if found["specimens"] else ["images"]
    numbers = (Column(name.title(), justify="right") for name in counted)
    table = Table(Column("Label", overflow="fold"), *numbers, "", box=None, pad_edge=False)
    for row in found["classes"]:
        table.add_row(row["label"], *(f"{row[n]:,}" for n in counted), notes.get(row["label"], ""))
    return table


def _overview(found: Mapping[str, Any]) -> None:
    counts = {
        "images": found["images"],
        "without a label": found["unlabelled"],
        "in colour": found["colour"],
        "classes": len(found["classes"]),
        "specimens": found["specimens"],
        "samples": len(found["samples"]),
    }
    shown = (f"{count:,} {name}" for name, count in counts.items() if count or name == "images")
    out.print(f"\n{', '.join(shown)}.")
    if found["imbalance"]:
        out.print(f"Imbalance, largest class to smallest: {found['imbalance']:,.0f}:1.")
    if found["median_side"]:
        out.print(f"The median image is {found['median_side']:.0f} px on its longer side.")


def _some(title: str, lines: Sequence[str]) -> None:
    if lines:
        out.print(f"\n{title}: {len(lines):,}")
        for line in lines[:_SHOWN]:
            out.print(f"  {line}")
        if len(lines) > _SHOWN:
            out.print(f"  and {len(lines) - _SHOWN:,} more, which --json lists")
