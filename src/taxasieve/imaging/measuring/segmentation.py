"""Which pixels are the organism, by version 4 of the IFCB features (Sosik and Olson 2007)."""

from itertools import product

import cv2
import numpy as np

from taxasieve.imaging.measuring.congruency import edge_strength
from taxasieve.store.images import Pixels

_WEAK_EDGE, _STRONG_EDGE = 0.09, 0.3
_DARK = np.float32(0.75)
# A blob must have more pixels than this.
_SPECK = 40
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_LEVELS = np.arange(256)
_SHADES = _LEVELS.astype(np.float32) / np.float32(255)
# A bit for each neighbour, anticlockwise from the right.
_NEIGHBOURS = np.array([[8, 4, 2], [16, 0, 1], [32, 64, 128]], np.float32)


def _spared(first_pass: bool) -> np.ndarray:
    """For each set of neighbours, 0 if Guo and Hall's thinning removes the pixel between them."""
    table = np.ones(256, np.uint8)
    for bits in product((0, 1), repeat=8):
        at = (*bits, *bits)
        crossings = sum(not at[i] and (at[i + 1] or at[i + 2]) for i in (0, 2, 4, 6))
        pairs = min(sum(at[i] or at[i + 1] for i in range(start, 8, 2)) for start in (0, 1))
        side = 0 if first_pass else 4
        held = at[side] and (at[side + 1] or at[side + 2] or not at[side + 7])
        if crossings == 1 and pairs in (2, 3) and not held:
            table[sum(bit << place for place, bit in enumerate(bits))] = 0
    return table


_THINNING = (_spared(True), _spared(False)) * 3


def find_blobs(image: Pixels) -> list[np.ndarray]:
    """The blobs of a dark organism in a grey image, as cropped masks of 0 and 1, largest first."""
    if min(image.shape) < 2:
        return []
    mask = filled(_outlines(edge_strength(image)) | (image < _dark_limit(image)))
    return blobs_of(cv2.erode(mask, CROSS), _SPECK) or blobs_of(mask, _SPECK)


def _outlines(strength: np.ndarray) -> np.ndarray:
    count, numbers = cv2.connectedComponents((strength > _WEAK_EDGE).view(np.uint8))
    regions = np.asarray(numbers, np.int32)
    strong = np.zeros(count, np.uint8)
    strong[regions[strength > _STRONG_EDGE]] = 1
    padded = np.zeros((len(regions) + 4, regions.shape[1] + 4), np.uint8)
    edges = padded[2:-2, 2:-2]
    edges[:] = strong.take(regions)
    edges[:, 0] &= edges[:, 1]
    edges[:, -1] &= edges[:, -2]
    edges[0] &= edges[1]
    edges[-1] &= edges[-2]
    # Twice a cross is a diamond of radius 2.
    closed: np.ndarray = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, CROSS, iterations=2)[
        2:-2, 2:-2
    ].copy()
    for spared in _THINNING:
        around = cv2.filter2D(closed, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
        closed &= cv2.LUT(around, spared)
    return closed


def _dark_limit(image: Pixels) -> int:
    """The lowest grey level that is not dark, from two-cluster k-means on the histogram."""
    counts = np.bincount(image.ravel(), minlength=256)
    used = counts.nonzero()[0]
    darkest, brightest = int(used[0]), int(used[-1])
    if darkest == brightest:
        return 0
    below, sums = counts.cumsum().tolist(), (counts * _LEVELS).cumsum().tolist()
    if darkest <= 127 < brightest:
        centres = sums[127] / below[127], (sums[-1] - sums[127]) / (below[-1] - below[127])
    else:
        # One cluster is empty, and takes the pixel that is farthest from the mean.
        mean = sums[-1] / below[-1]
        far = darkest if mean - darkest >= brightest - mean else brightest
        centres = far, (sums[-1] - far) / (below[-1] - 1)
    cut = -1
    for _ in range(100):
        if cut == (cut := int(sum(centres) / 2)):
            break
        centres = sums[cut] / below[cut], (sums[-1] - sums[cut]) / (below[-1] - below[cut])
    # In single precision, as the method's published program has it: that settles exact ties.
    background = _SHADES[used[used.searchsorted(cut, "right")]]
    return int(_SHADES.searchsorted(background * _DARK, "right"))


def filled(mask: np.ndarray) -> np.ndarray:
    """A mask with its holes filled: all that the outside does not reach in straight steps."""
    padded = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    cv2.floodFill(padded, None, (0, 0), (2,))
    return (padded[1:-1, 1:-1] != 2).view(np.uint8)


def blobs_of(mask: np.ndarray, speck: int) -> list[np.ndarray]:
    """The 8-connected parts of more than `speck` pixels, cropped, and the largest first."""
    _, regions, boxes, _ = cv2.connectedComponentsWithStats(mask)
    found = sorted(
        (-area, left, top, width, height, number)
        for number, (left, top, width, height, area) in enumerate(boxes.tolist())
        if number and area > speck
    )
    return [
        (regions[top : top + height, left : left + width] == number).view(np.uint8)
        for _, left, top, width, height, number in found
    ]
