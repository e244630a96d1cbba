"""Lays groups out on a board, so that look-alikes are neighbours and none hides another."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from taxasieve.embeddings.space import unit

MOST_SHOWN = 200
_ROOM, _SHAPE = 1.3, 1.4


def board(centres: np.ndarray) -> np.ndarray:
    """A (column, row) for each centre, from t-SNE."""
    from sklearn.manifold import TSNE

    columns = int(np.ceil(np.sqrt(len(centres) * _ROOM * _SHAPE)))
    cells = np.argwhere(np.ones((columns, int(np.ceil(len(centres) * _ROOM / columns)))))
    if len(centres) < 5:
        return cells[: len(centres)]
    perplexity = min(15, (len(centres) - 1) / 3)
    places = TSNE(perplexity=perplexity, method="exact", random_state=0).fit_transform(
        unit(centres)
    )
    places = (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-9) * cells.max(0)
    return np.asarray(cells[linear_sum_assignment(cdist(places, cells, "sqeuclidean"))[1]])
