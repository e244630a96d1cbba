"""Fills the templates of the reports. Every value is escaped unless it is `Markup`."""

import base64
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup


def percent(share: float | None, digits: int = 0) -> str:
    """A share as a percentage that is 100% only if it is 1, and 0% only if it is 0."""
    if share is None:
        return "\u2013"
    step = 10.0**-digits
    value = min(max(100 * share, step), 100 - step) if 0 < share < 1 else 100 * share
    return f"{value:.{digits}f}%"


def plural(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def data_uri(data: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@cache
def environment() -> Environment:
    shared = Environment(
        loader=FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates"))),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared.filters.update(
        percent=percent,
        plural=plural,
        data_uri=data_uri,
        thousands="{:,}".format,
        score=lambda value: "\u2013" if value is None else f"{value:.3f}",
        signed=lambda value: f"{value:+.3f}".replace("-", "\u2212"),
    )
    return shared


def render(template: str, **values: object) -> Markup:
    """A page that extends base.html, or a section to put into one."""
    return Markup(environment().get_template(template).render(values))
