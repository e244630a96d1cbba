"""Carbon from biovolume, by Menden-Deuer and Lessard (2000). It is found for each individual."""

from collections.abc import Sequence

import numpy as np

# log10(pg C) = a + b log10(cubic micrometres).
_NON_DIATOM, _DIATOM, _LARGE_DIATOM = (-0.665, 0.939), (-0.541, 0.811), (-0.933, 0.881)
_EQUATIONS = {"non-diatom": _NON_DIATOM, "diatom": _DIATOM, "large-diatom": _LARGE_DIATOM}


def picograms(volumes: np.ndarray, equations: Sequence[str | None]) -> np.ndarray:
    """(individuals, equations). NaN for an equation that is None or `none`."""
    own = {name: 10**a * volumes**b for name, (a, b) in _EQUATIONS.items() if name in equations}
    unknown = np.full(len(volumes), np.nan)
    return np.column_stack([own.get(name or "", unknown) for name in equations])
