"""Labels as class numbers."""

from collections.abc import Sequence

import numpy as np
import polars as pl


def class_codes(labels: pl.Series, classes: Sequence[str], otherwise: int = -1) -> np.ndarray:
    """Each label's position among the classes; `otherwise` for any other label, and for none."""
    known = labels.cast(pl.String).cast(pl.Enum(classes), strict=False)
    return known.to_physical().cast(pl.Int64).fill_null(otherwise).to_numpy(writable=True)


def numbered(values: pl.Series) -> np.ndarray:
    """Number the distinct values from 0, in sorted order; null is -1."""
    return values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
