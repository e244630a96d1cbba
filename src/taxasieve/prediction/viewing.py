"""The views of a batch of particles that networks get. Work that views share is done once."""

from collections.abc import Sequence

import numpy as np

from taxasieve.data.images import Pixels
from taxasieve.prediction.framing import FLIPS, STRETCH, Figure, frame, lift
from taxasieve.prediction.model_folder import Framing
from taxasieve.prediction.preprocessing import SYMMETRIES, Particle, reorient, squares

# The symmetry of each view. An aligned organism is never transposed: there, that bit stands for a
# second frame, in which it is widened less.
VIEWS: dict[Framing, tuple[int, ...]] = {
    "square": SYMMETRIES,
    "aligned": (*FLIPS, *(4 + flip for flip in FLIPS)),
}
_SECOND_STRETCH = 0.35


class Viewer:
    def __init__(self, particles: Sequence[Particle]) -> None:
        self.particles = particles
        self._figures: dict[int, Figure] = {}
        self._frames: dict[tuple[int, float], dict[int, Pixels]] = {}

    def figure(self, row: int) -> Figure:
        if row not in self._figures:
            self._figures[row] = lift(self.particles[row])
        return self._figures[row]

    def view(self, rows: np.ndarray, framing: Framing, size: int, symmetry: int = 0) -> Pixels:
        """(rows, size, size, channels)."""
        chosen = rows.tolist()
        if framing == "square":
            return reorient(squares([self.particles[row] for row in chosen], size), symmetry)
        stretch = _SECOND_STRETCH if symmetry & 4 else STRETCH
        frames = self._frames.setdefault((size, stretch), {})
        for row in chosen:
            if row not in frames:
                frames[row] = frame(self.figure(row), size, stretch=stretch)
        batch = np.array([frames[row] for row in chosen]).reshape(len(chosen), size, size, -1)
        return reorient(batch, symmetry & 3)
