"""How far the model's mistakes are the same on two sides, judged by how alike their images look."""

import numpy as np

from taxasieve.counting.pieces import Piece
from taxasieve.prediction.open_world import normal_scores
from taxasieve.store.record import SKETCH_WIDTH, sketches_of

# The correlation of the errors where the images are alike. It falls to a third where their squared
# difference, in variances, is the second number. Chosen with `benchmarks.assessment.contrasts
# --dev`.
_MOST_SHARED, _DIFFERENT = 0.9, 0.15
_LOOKS, _FEWEST = 4, 5


class Likeness:
    """Adds up the looks of the individuals that the model put in each of a count's rows."""

    def __init__(self, members: np.ndarray) -> None:
        """`members` is (labels, rows)."""
        self._members = members
        # For each side and row: the number, the sums and the sums of squares.
        self._sums = np.zeros((3, 2, members.shape[1], _LOOKS + SKETCH_WIDTH))

    def add(self, side: int, piece: Piece) -> None:
        looks = np.c_[normal_scores(piece.looks[:, 0]), piece.looks[:, 1:], sketches_of(piece.rows)]
        rows = self._members[piece.predicted].T
        self._sums[:, side] += [rows @ np.nan_to_num(looks) ** power for power in range(3)]

    def shared(self) -> tuple[np.ndarray, float]:
        """The correlation for each row, and for the community as a whole."""
        counts, sums, squares = self._sums
        usable, counts = (counts[..., 0] >= _FEWEST).all(0), counts.clip(1)
        means, chance = sums / counts, (1 / counts[..., 0]).sum(0)
        within = (squares - sums * means).sum(0) / (counts.sum(0) - 2).clip(1)
        # A sketch's many numbers count as one look.
        apart, within = (
            np.add.reduceat(x, np.arange(_LOOKS + 1), axis=1)
            for x in ((means[1] - means[0]) ** 2, within)
        )
        own = (apart / (within + 1e-4)).mean(1) - chance
        if not usable.any():
            return np.zeros(len(own)), 0.0
        whole = max(float(np.average(own[usable], weights=1 / chance[usable])), 0)
        rows = usable * _MOST_SHARED * np.exp(-np.maximum(own + chance, whole) / _DIFFERENT)
        return rows, float(_MOST_SHARED * np.exp(-whole / _DIFFERENT))
