"""The taxonomic-resolution chart: how deep the labels go, and how much of the data each holds."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from taxasieve.evaluation.figures import COLOURS, plot, short
from taxasieve.store.taxonomy import Taxonomy

_RADIUS_INCHES = 4.3
_HOLE = 0.12


@plot
def taxonomic_resolution(taxonomy: Taxonomy, sizes: Mapping[str, int]) -> Figure:
    """One ring a rank, from the root outwards. A slice's angle is its share of the data."""
    figure = Figure((2 * _RADIUS_INCHES, 2 * _RADIUS_INCHES + 0.4))
    axes = figure.add_axes((0, 0, 1, 0.955), xlim=(-1.01, 1.01), ylim=(-1.01, 1.01), aspect=1)
    axes.set_axis_off()
    leaves = sorted((taxonomy.lineages[name], size) for name, size in sizes.items() if size)
    roots = sorted({lineage[0] for lineage, _ in leaves if lineage})
    depths = max(len(lineage) for lineage, _ in leaves)
    ring, total = (1 - _HOLE) / depths, sum(size for _, size in leaves)
    wedges = []
    for depth in range(depths):
        start = 90.0
        cut = [(lineage[: depth + 1], size) for lineage, size in leaves]
        for path, members in groupby(cut, lambda leaf: leaf[0]):
            angle = 360 * sum(size for _, size in members) / total
            if len(path) > depth:
                colour = COLOURS[roots.index(path[0]) % 6], 0.55 - 0.35 * depth / depths
                outer = _HOLE + ring * (depth + 1)
                wedge = Wedge(
                    (0, 0), outer, start - angle, start, width=ring, fc=colour, ec="white"
                )
                wedges.append(wedge)
                _name_slice(axes, path[depth], start - angle / 2, angle, outer - ring / 2, ring)
            start -= angle
    axes.add_collection(PatchCollection(wedges, match_original=True))
    figure.suptitle("From the centre: " + ", ".join(map(short, taxonomy.ranks[:depths])), size=9)
    return figure


def _name_slice(
    axes: Axes, name: str, middle: float, angle: float, radius: float, ring: float
) -> None:
    """Write the name along the radius, if the slice has room for a line of text."""
    room = np.radians(angle) * radius * _RADIUS_INCHES
    if room < 0.1:
        return
    words = name.split(" ", 1) if room > 0.2 else [name]
    letters = max(4, int(ring * _RADIUS_INCHES / 0.052))
    x, y = radius * np.cos(np.radians(middle)), radius * np.sin(np.radians(middle))
    text = "\n".join(short(word, letters) for word in words)
    axes.text(x, y, text, size=6.5, ha="center", va="center", rotation=middle + 180 * (x < 0))
