"""The views of a batch of particles that networks get. Work that views share is done once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from taxasieve.imaging.framing import BACKGROUND, FLIPS, Foreground, extract_foreground, frame
from taxasieve.imaging.preprocessing import SYMMETRIES, Particle, measure, reorient, squares
from taxasieve.store.images import Pixels

# How an image becomes a square: padded as it lies, or as framing.py does it.
Framing = Literal["square", "aligned"]
# Models record these. Whatever changes a frame's pixels must raise its framing's version, and the
# model folder's format version too, since older releases do not read this one.
FRAMING_VERSIONS: dict[Framing, int] = {"square": 1, "aligned": 1}
# The symmetry of each view. An aligned organism is never transposed. Those views show its whole
# foreground as it lies, on which the network makes other mistakes.
VIEWS: dict[Framing, tuple[int, ...]] = {
    "square": SYMMETRIES,
    "aligned": (*FLIPS, *(4 + flip for flip in FLIPS)),
}


class Viewer:
    def __init__(self, particles: Sequence[Particle]) -> None:
        self.particles = particles
        self._foregrounds: dict[int, Foreground] = {}
        self._frames: dict[tuple[int, bool], dict[int, Pixels]] = {}

    @cached_property
    def measures(self) -> np.ndarray:
        return measure(self.particles)

    def foreground(self, row: int) -> Foreground:
        if row not in self._foregrounds:
            self._foregrounds[row] = extract_foreground(self.particles[row])
        return self._foregrounds[row]

    def view(self, rows: np.ndarray, framing: Framing, size: int, symmetry: int = 0) -> Pixels:
        """(rows, size, size, channels)."""
        chosen = rows.tolist()
        if framing == "square":
            return reorient(squares([self.particles[row] for row in chosen], size), symmetry)
        whole = symmetry not in FLIPS
        frames = self._frames.setdefault((size, whole), {})
        for row in chosen:
            if row not in frames:
                frames[row] = (_whole if whole else frame)(self.foreground(row), size)
        batch = np.array([frames[row] for row in chosen]).reshape(len(chosen), size, size, -1)
        return reorient(batch, symmetry)


def _whole(foreground: Foreground, size: int) -> Pixels:
    fill = BACKGROUND if foreground.pixels.ndim == 3 else BACKGROUND[:1]
    return squares([Particle(foreground.pixels, fill, 0, 0)], size)[0]
