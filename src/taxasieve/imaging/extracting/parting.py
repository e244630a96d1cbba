"""Parts animals that touch, at the necks between their bodies."""

import cv2
import numpy as np

from taxasieve.imaging.extracting.kinds import Kind

# A body is what has this share of the optical density of the darkest parts.
_BODY = 0.4
# A body is at least this many pixels from its middle to its side, and this share of the thickest.
_THINNEST, _THINNER = 1.6, 0.3
# With less than this share of the ink, a loose piece is no body.
_A_BODY = 0.2
_LEVELS = np.linspace(0.03, 0.75, 10)
# So many bodies that are alike are a chain or a colony.
_CHAIN, _ALIKE = 3, 1.5


def part(
    mask: np.ndarray, contrast: np.ndarray, kind: Kind, min_area: float
) -> tuple[list[np.ndarray], bool]:
    """The masks of the animals in a patch, and whether one of them may still be several."""
    if np.count_nonzero(mask) < 1.5 * min_area:
        return [mask], False
    body = (contrast > body_level(contrast[mask > 0])) & (mask > 0)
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
    if len(sure) == 1 and most == 2 and (apart := _two_apart(mask, contrast)) is not None:
        seeds, sure = apart, np.ones(2)
    if len(sure) == 1:
        return [mask], most > 1
    owners = nearest_labels(seeds)
    return [mask * (owners == number + 1) for number in range(len(sure))], most > len(sure)


def _two_apart(mask: np.ndarray, contrast: np.ndarray) -> np.ndarray | None:
    """Labels two bodies that lie close, but have nothing at all between them."""
    labels = cv2.connectedComponents(mask)[1]
    inks = np.bincount(labels.ravel(), (contrast * mask).ravel())
    large = inks > _A_BODY * inks.sum()
    return (np.cumsum(large) * large)[labels] if large.sum() == 2 else None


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
