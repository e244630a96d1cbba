"""Patterns for --specimen that a set of file names suggests.

Each spells out the shape of the whole name, so that it fits no file that is named in another way.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

FOLDER = r"((?:[^/]+/)?[^/]+)/[^/]+$"
_START, _END = "(?:^|/)", r"\.\w+$"
# What lies between the fields of a name, each with the ending that a first view may go without:
# a separator, or the start of an ending such as `a`, `frame3` or `(2)`.
_CUTS = (
    (re.compile(r"([-_. ])"), r"[-_. ][^/]+"),
    (re.compile(r"()(?<=\d)(?=[A-Za-z]+\d*$|\(\d+\)$)"), r"(?<=\d)(?:[A-Za-z]+\d*|\(\d+\))"),
)
_MOST_FIELDS, _MOST_NAMES = 12, 2000
# This share of the names may be of another shape.
_ODD_SHARE = 0.1


def patterns_for(ids: Sequence[str]) -> list[str]:
    """Regexes that capture some fields of a name, or all of it but an optional ending."""
    # Drawn at random, since every second file may be the same view.
    some = np.random.default_rng(0).permutation(len(ids))[:_MOST_NAMES]
    stems = [ids[each].rpartition("/")[2].rpartition(".")[0] for each in some]
    found: list[str] = []
    for cut, ending in _CUTS:
        names = [cut.split(stem) for stem in stems]
        count = int(np.quantile([len(name) for name in names], _ODD_SHARE, method="lower"))
        count = min(count, 2 * _MOST_FIELDS - 1)
        names = [name for name in names if len(name) >= count]
        if count > 1 or not found:
            found += _choices([_shortened(name, count) for name in names])
        if any(len(name) > count for name in names):
            own = "".join(_parts([name[:count] for name in names])).replace("]+", "]+?")
            found.append(f"({own})(?:{ending})?")
    # The view may lead without a separator, as in A12 and B12.
    if len({lead[0] for stem in stems if (lead := re.match(r"[A-Za-z]+(?=\d+$)", stem))}) > 1:
        found.append(r"[A-Za-z]+(\d+)")
    return [f"{_START}{each}{_END}" for each in dict.fromkeys(found)]


def with_folder(pattern: str, skipped: int = 0) -> str:
    """For names that start anew in each folder, which lies `skipped` folders further up."""
    return f"{_START}(?:([^/]+)/{'[^/]+/' * skipped})?{pattern.removeprefix(_START)}"


def _shortened(name: list[str], count: int) -> list[str]:
    """The first field takes in any extra ones."""
    first = len(name) - count + 1
    return ["".join(name[:first]), *name[first:]]


def _choices(names: list[list[str]]) -> Iterator[str]:
    """Takes the first fields, one field, the last fields, the inner ones, and all but one."""
    parts = _parts(names)
    fields = list(range(0, len(parts), 2))
    ends = range(1, len(fields))
    choices = [
        *(fields[:-end] for end in ends),
        *([one] for one in fields[1:]),
        *(fields[start:] for start in range(len(fields))),
        *(fields[1:-end] for end in ends),
        *(fields[:end] + fields[end + 1 :] for end in ends),
    ]
    varying = {field for field in fields if len({name[field] for name in names}) > 1}
    # A field that never changes makes no difference to the groups.
    tried: set[frozenset[int]] = {frozenset()}
    for taken in choices:
        if (telling := frozenset(varying.intersection(taken))) not in tried:
            tried.add(telling)
            yield "".join(
                "(" * (place in taken and place - 2 not in taken)
                + part
                + ")" * (place in taken and place + 2 not in taken)
                for place, part in enumerate(parts)
            )


def _parts(rows: list[list[str]]) -> list[str]:
    """Regexes for the fields and separators in turn."""
    columns = enumerate(map(set, zip(*rows, strict=True)))
    return [_separator(texts) if place % 2 else _field(texts) for place, texts in columns]


def _separator(texts: set[str]) -> str:
    return next(iter(texts)).replace(".", r"\.") if len(texts) == 1 else "[-_. ]"


def _field(texts: set[str]) -> str:
    if len(shapes := {re.sub(r"\d+", "0", text) for text in texts}) == 1 and (
        numbered := re.fullmatch(r"([A-Za-z]*)0", shapes.pop())
    ):
        return rf"{numbered[1]}\d+"
    for shape in ("[A-Za-z]", "[A-Za-z]+", r"[^\W_]+"):
        if all(re.fullmatch(shape, text) for text in texts):
            return shape
    return "[^/]+"
