"""Finds the organism in the images of instruments other than the IFCB."""

import numpy as np

from taxasieve.data.images import Pixels
from taxasieve.measuring.segmentation import find_blobs


def organism_of(grey: Pixels) -> tuple[list[np.ndarray], float]:
    return find_blobs(grey), 1.0
