"""What a still frame shows besides the sample: the table, the rim, shadows, rulers and labels."""

import cv2
import numpy as np

from taxasieve.imaging.extracting.backgrounds import Background, Box, middle_of, sampled

# The table is this far from the usual level, along at least this share of the frame's edge.
_TABLE, _ALONG = 0.45, 0.03
# A ruler or a label differs by this many grey levels, covers this share of the frame, fills this
# much of a rectangle, and bears so many marks.
_CARD_LEVELS, _CARD_SHARE, _RECTANGULAR, _MARKS = 14, 0.004, 0.92, 8
_CARD_ROWS = 600
# A rim spans this share of the frame's short side, and fills less than this share of its hull.
_RIM_SPAN, _RIM_FILL = 0.5, 0.08
_SQUARE = np.ones((3, 3), np.uint8)


def outside_of(small: np.ndarray, background: Background) -> np.ndarray:
    """Marks the pixels of a reduced frame that lie beyond the tray, or on a ruler or a label."""
    grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    marked = cv2.dilate(_table(sampled(grey, *background.light.shape[:2]), background), _SQUARE)
    marked = sampled(marked, *grey.shape)
    step = max(min(grey.shape) / _CARD_ROWS, 1)
    for corners in _cards(sampled(grey, *(round(side / step) for side in grey.shape))):
        cv2.fillConvexPoly(marked, (corners * step).round().astype(np.int32), 1)
    return marked


def _table(grey: np.ndarray, background: Background) -> np.ndarray:
    level = float(np.median(middle_of(grey)))
    far = grey > level + 255 * _TABLE / 2 if background.dark_field else grey < level * (1 - _TABLE)
    count, labels = cv2.connectedComponents(far.view(np.uint8))
    edge = np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]
    long = np.bincount(edge, minlength=count) > _ALONG * len(edge)
    long[0] = False
    return long.view(np.uint8).take(np.asarray(labels, np.int32))


def _cards(grey: np.ndarray) -> list[np.ndarray]:
    """The corners of the rectangles with sharp sides that bear marks."""
    steep = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _SQUARE) > _CARD_LEVELS
    outlines = cv2.findContours(steep.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    found = []
    for outline in outlines:
        if not _CARD_SHARE < (area := cv2.contourArea(outline)) / grey.size < 0.25:
            continue
        centre, (length, width), angle = cv2.minAreaRect(outline)
        if area > _RECTANGULAR * length * width and _marks_on(grey, outline) >= _MARKS:
            found.append(cv2.boxPoints((centre, (length + 4, width + 4), angle)))
    return found


def _marks_on(grey: np.ndarray, outline: np.ndarray) -> int:
    box = Box(*cv2.boundingRect(outline))
    pixels = grey[box.window]
    card = cv2.fillPoly(np.zeros_like(pixels), [outline - box[:2]], 1)
    inside = cv2.erode(card, _SQUARE, iterations=3, borderValue=(0,)) > 0
    if not inside.any():
        return 0
    paper = float(np.median(pixels[inside]))
    ink = inside & (np.abs(pixels - paper) > 0.3 * max(paper, 255 - paper))
    return cv2.connectedComponents(ink.view(np.uint8))[0] - 1


def bodies_on_rim(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Marks what lies against a dish's rim and is far thicker. None if the patch is no rim."""
    if max(mask.shape) < _RIM_SPAN * min(shape[:2]):
        return None
    if cv2.countNonZero(mask) > _RIM_FILL * cv2.contourArea(cv2.convexHull(cv2.findNonZero(mask))):
        return None
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    ridge = depth[(depth >= cv2.dilate(depth, _SQUARE)) & (mask > 0)]
    side = 2 * round(2 * float(np.median(ridge))) + 1
    return cv2.morphologyEx(
        mask, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    )


def is_scenery(mask: np.ndarray, contrast: np.ndarray, grey: np.ndarray, edge: int) -> bool:
    """Whether a patch is a shadow or a bit of the rim. All three arrays have a margin around it.

    An organism has a sharp outline, and the floor shows all round it. `edge` is how many of its
    pixels lie on the frame's edge. In `grey`, organisms are dark.
    """
    inside = mask > 0
    peak = float(np.quantile(contrast[inside], 0.9))
    if cv2.morphologyEx(contrast, cv2.MORPH_GRADIENT, _SQUARE)[inside].max() < 0.25 * peak:
        return True
    outline = np.count_nonzero(mask > cv2.erode(mask, _SQUARE, borderValue=(0,)))
    if edge and (peak < 0.42 * 255 or edge > 0.42 * outline):
        return True
    around = grey[(cv2.dilate(mask, _SQUARE, iterations=4) > 0) & (contrast < peak / 2) & ~inside]
    if not len(around):
        return True
    darkest, (dim, usual) = np.quantile(grey[inside], 0.1), np.quantile(around, [0.1, 0.5])
    return bool(dim - darkest < 0.35 * (usual - darkest))
