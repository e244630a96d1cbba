"""Parts animals that touch, at the necks between their bodies."""

from collections.abc import Iterator

import cv2
import numpy as np

from taxasieve.imaging.extracting.backgrounds import Box
from taxasieve.imaging.extracting.kinds import Kind

# A body is what has this share of the optical density of the darkest parts.
_BODY = 0.4
# A body is at least this many pixels from its middle to its side, and this share of the thickest.
_THINNEST, _THINNER = 1.6, 0.3
# A loose piece is an organism of its own with so many times the smallest area, this share of the
# greatest contrast, this share of the largest one's area, and so many pixels from middle to side.
_AREA, _STRONG, _LARGE, _THICK = 3, 0.7, 0.03, 2.5
# So many such pieces are a colony.
_COLONY = 6
_BAND = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_LEVELS = np.linspace(0.03, 0.75, 10)
# So many bodies that are alike are a chain or a colony.
_CHAIN, _ALIKE = 3, 1.5


def part(
    mask: np.ndarray, contrast: np.ndarray, kind: Kind, min_area: float
) -> Iterator[tuple[np.ndarray, bool]]:
    """The mask of each animal in a patch, and whether it may still be several."""
    for own in _at_gaps(mask, contrast, min_area):
        masks, clump = _at_necks(own, contrast, kind, min_area)
        yield from ((each, clump) for each in masks)


def _at_gaps(mask: np.ndarray, contrast: np.ndarray, min_area: float) -> list[np.ndarray]:
    """Parts bodies that lie close, but have nothing at all between them."""
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = np.array([cv2.contourArea(each) for each in outlines])
    if len(large := np.flatnonzero(areas > max(_AREA * min_area, _LARGE * areas.max()))) < 2:
        return [mask]
    seeds, hulls, widths = np.zeros(mask.shape, np.int32), list[np.ndarray](), []
    strong = _STRONG * cv2.minMaxLoc(contrast, mask)[1]
    for outline in (outlines[each] for each in large[np.argsort(-areas[large])]):
        box = Box(*cv2.boundingRect(outline)).grown(1, mask.shape)
        solid = cv2.fillPoly(np.zeros_like(mask[box.window]), [outline - box[:2]], 1)
        width, middle = cv2.distanceTransform(solid, cv2.DIST_L2, 3).max(), outline.mean((0, 1))
        within = any(cv2.pointPolygonTest(hull, middle.tolist(), False) > 0 for hull in hulls)
        stands_out = width > _THICK and cv2.minMaxLoc(contrast[box.window], solid)[1] > strong
        if not hulls or (stands_out and not within):
            hulls.append(cv2.convexHull(outline))
            widths.append(width)
            seeds[box.window][solid > 0] = len(hulls)
    if not 1 < len(hulls) < _COLONY or _is_chain(np.array(widths)):
        return [mask]
    owners = nearest_labels(seeds)
    return [mask * (owners == number + 1) for number in range(len(hulls))]


def _at_necks(
    mask: np.ndarray, contrast: np.ndarray, kind: Kind, min_area: float
) -> tuple[list[np.ndarray], bool]:
    if np.count_nonzero(mask) < 1.5 * min_area:
        return [mask], False
    # A pale band across a larva is no neck.
    closed = cv2.morphologyEx(contrast, cv2.MORPH_CLOSE, _BAND)
    body = (closed > body_level(contrast[mask > 0])) & (mask > 0)
    outlines = cv2.findContours(body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    solid = cv2.drawContours(np.zeros_like(mask), outlines, -1, 1, cv2.FILLED)
    thickness = cv2.GaussianBlur(cv2.distanceTransform(solid, cv2.DIST_L2, 5), (0, 0), 1)
    thinnest = max(_THINNEST, _THINNER * thickness.max())
    seeds, sure, most = mask, np.ones(1), 1
    for level in _LEVELS[kind.doubtful_neck > _LEVELS] * thickness.max():
        count, labels = cv2.connectedComponents((thickness > level).view(np.uint8))
        if count < 3:
            continue
        peaks = np.zeros(count, np.float32)
        np.maximum.at(peaks, labels.ravel(), thickness.ravel())
        large = (peaks > thinnest) & (np.bincount(labels.ravel()) > min_area / 5)
        if _is_chain(peaks[large & (peaks > level)]) and kind.name != "tray":
            return [mask], False
        most = max(most, int((large & (peaks * kind.doubtful_neck > level)).sum()))
        if np.count_nonzero(own := large & (peaks * kind.neck > level)) > len(sure):
            seeds, sure = (np.cumsum(own) * own)[labels], peaks[own]
    if len(sure) == 1:
        return [mask], most > 1
    owners = nearest_labels(seeds)
    return [mask * (owners == number + 1) for number in range(len(sure))], most > len(sure)


def body_level(contrasts: np.ndarray) -> float:
    """The contrast that tells an animal's body from its legs and its shadow."""
    darkest = np.partition(contrasts, place := len(contrasts) * 9 // 10)[place] / 256
    return float(256 * (1 - (1 - darkest) ** _BODY))


def _is_chain(peaks: np.ndarray) -> bool:
    return len(peaks) >= _CHAIN and peaks.max() < _ALIKE * np.median(peaks)


def nearest_labels(labels: np.ndarray) -> np.ndarray:
    """Gives each pixel the nearest label that is not 0."""
    nearest = cv2.distanceTransformWithLabels(
        (labels == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    return np.asarray(labels[labels > 0][nearest - 1])
