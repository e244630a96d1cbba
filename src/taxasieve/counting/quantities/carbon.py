"""Carbon from biovolume, by Menden-Deuer and Lessard (2000). The equations are for one cell."""

from collections.abc import Sequence

import numpy as np

# log10(pg C) = a + b log10(cubic micrometres).
_NON_DIATOM, _DIATOM, _LARGE_DIATOM = (-0.665, 0.939), (-0.541, 0.811), (-0.933, 0.881)
_EQUATIONS = {"non-diatom": _NON_DIATOM, "diatom": _DIATOM, "large-diatom": _LARGE_DIATOM}


def picograms(
    volumes: np.ndarray, equations: Sequence[str | None], cells: np.ndarray | float = 1.0
) -> np.ndarray:
    """(individuals, equations). NaN for an equation that is None or `none`.

    `cells` goes with the equations. A chain of n equal cells has n times the carbon of V / n,
    which is n^(1 - b) times that of one cell of the whole volume V.
    """
    own = {name: 10**a * volumes**b for name, (a, b) in _EQUATIONS.items() if name in equations}
    unknown = np.full(len(volumes), np.nan)
    slopes = np.array([_EQUATIONS.get(name or "", (0, 1))[1] for name in equations])
    whole = np.column_stack([own.get(name or "", unknown) for name in equations])
    return whole * np.power(cells, 1 - slopes)
