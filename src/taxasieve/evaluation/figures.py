"""The look that every plot shares, and its export as SVG and PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from taxasieve.core.files import write_bytes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN = "#0072b2", "#e69f00", "#009e73"
RED, SKY, PINK = "#d55e00", "#56b4e9", "#cc79a7"
INK, GREY, PALE = "#1c2733", "#8a949e", "#e3e8ec"
COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, PINK, INK)
MARKERS = "osD^vP*"
SCORE_RANGE = (-0.03, 1.03)
PLOTS = "plots"
# Beyond this many, names would not fit on any page.
MAX_NAMES = 250

_NAME_POINTS = 7.5
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "taxasieve",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler('color', {list(COLOURS)})",
    "grid.color": PALE,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}
Arguments = ParamSpec("Arguments")
# Matplotlib's settings are global, and the review server answers in several threads.
_DRAWING = threading.RLock()


@dataclass(frozen=True)
class Plot:
    svg: bytes
    png: bytes
    inches_wide: float


@contextmanager
def shared_style() -> Iterator[None]:
    """Draw and export a figure within this."""
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The SVG holds such names as text, for the viewer's own fonts to draw.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def svg_of(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def plot(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Plot]:
    """Turn a function that draws a `Figure` into one that gives its files, in the shared style."""

    @wraps(draw)
    def export(*arguments: Arguments.args, **options: Arguments.kwargs) -> Plot:
        with shared_style():
            figure = draw(*arguments, **options)
            svg, png = svg_of(figure), io.BytesIO()
            figure.set_layout_engine(None)  # The first export has laid it out.
            width, height = figure.get_size_inches()
            dpi = min(300, max(130, 2000 / max(width, height)))
            figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
        return Plot(svg, png.getvalue(), float(width))

    return export


def save_plots(folder: Path, plots: Mapping[str, Plot]) -> None:
    """Write each plot to `plots/<name>.svg` and `.png`."""
    for name, each in plots.items():
        write_bytes(folder / PLOTS / f"{name}.svg", each.svg)
        write_bytes(folder / PLOTS / f"{name}.png", each.png)


def short(name: str, limit: int = 44) -> str:
    """A name on one line, with its middle left out if it is long."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= limit else f"{name[: limit // 2]}\u2026{name[1 - limit // 2 :]}"


def plain_axes(width: float = 5.6, height: float = 4.2) -> tuple[Figure, Axes]:
    """One gridded axes, in inches. Put its legend on the figure, `loc="outside upper center"`."""
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.grid()
    return figure, axes


def named_axes(
    rows: Sequence[str] = (), columns: Sequence[str] = (), right: float = 0.45
) -> tuple[Figure, Axes]:
    """Axes with a name beside each of y = 0, 1... (from the top), below each x, or both.

    The figure grows with the names. They are plain text in margins worked out here, since
    hundreds of ticks under a layout engine take seconds to draw.
    """
    left, bottom, top = _margin(rows), _margin(columns), 0.7 if rows and not columns else 0.4
    width = _extent(columns, 4.2) if columns else max(3.0, 5.6 - left - right)
    height = _extent(rows, 4.2 if columns else 1.2) if rows else 2.8
    total_width, total_height = left + width + right, bottom + height + top
    figure = Figure((total_width, total_height))
    axes = figure.add_axes(
        (left / total_width, bottom / total_height, width / total_width, height / total_height)
    )
    style: dict[str, Any] = {"size": _NAME_POINTS, "ha": "right", "va": "center"}
    if rows:
        axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
        for y, name in enumerate(rows if len(rows) <= MAX_NAMES else ()):
            axes.text(-0.05 / width, y, short(name), transform=axes.get_yaxis_transform(), **style)
    if columns:
        axes.set(xlim=(-0.5, len(columns) - 0.5), xticks=[])
        style.update(rotation=90, rotation_mode="anchor", transform=axes.get_xaxis_transform())
        for x, name in enumerate(columns if len(columns) <= MAX_NAMES else ()):
            axes.text(x, -0.05 / height, short(name), **style)
    if not (rows and columns):
        axes.grid(axis="x" if rows else "y")
    if rows and not columns:
        axes.tick_params(labeltop=len(rows) > 30)
    return figure, axes


def legend_above(figure: Figure, axes: Axes) -> None:
    """The legend of `named_axes`, in one line along the top."""
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="upper right",
        ncols=4,
        handletextpad=0.4,
        columnspacing=1.2,
    )


def _extent(names: Sequence[str], least: float) -> float:
    if len(names) > MAX_NAMES:
        return 9.0
    return max(least, 0.125 * len(names), min(0.24 * len(names), 5.0))


def _margin(names: Sequence[str]) -> float:
    """Inches for the names and an axis label."""
    if not 0 < len(names) <= MAX_NAMES:
        return 0.65
    renderer, font = RendererAgg(1, 1, 144), FontProperties(size=_NAME_POINTS)
    longest = sorted(map(short, names), key=len)[-8:]
    pixels = max(renderer.get_text_width_height_descent(name, font, False)[0] for name in longest)
    return 0.45 + pixels / 144
