"""Masks that have a place in a frame, and the joining of an organism's pieces."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from taxasieve.imaging.extracting.backgrounds import Box

# A piece belongs to a body that encloses it. With less than this share of the body's ink, it need
# only be within its hull or, if it is fainter too, within this share of its length.
_LESSER, _FAINTER, _NEAR = 0.25, 0.8, 0.25
# A piece could be an organism by itself with this contrast, and so many times the smallest one's
# square. It must then lie within so many smallest diameters of the body, or a fibre would own the
# animals in its bend.
_SOLID, _AN_ORGANISM, _BESIDE = 0.25, 2, 2


@dataclass(frozen=True)
class Patch:
    """An organism's box, and its mask in that. `ink` is its summed contrast, up to 1 a pixel."""

    box: Box
    mask: np.ndarray
    ink: float = 0.0
    clump: bool = False

    def within(self, box: Box) -> np.ndarray:
        """Its mask in another box."""
        shift = np.array([[1, 0, self.box.x - box.x], [0, 1, self.box.y - box.y]], float)
        return cv2.warpAffine(self.mask, shift, box[2:], flags=cv2.INTER_NEAREST)


def patch_in(box: Box, mask: np.ndarray, contrast: np.ndarray, clump: bool = False) -> Patch:
    """From a mask and the contrast in a box that may be larger than it."""
    own = Box(*cv2.boundingRect(mask))
    ink = float(contrast[mask > 0].sum()) / 255
    return Patch(own._replace(x=box.x + own.x, y=box.y + own.y), mask[own.window], ink, clump)


def area_of(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def filled(mask: np.ndarray) -> np.ndarray:
    """A transparent body is all that its outline encloses."""
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(mask.copy(), outlines, -1, 1, cv2.FILLED)


def with_their_pieces(groups: list[Patch], smallest: float) -> list[Patch]:
    """Give each organism its loose pieces: a gut in a bell, or the tip of an antenna.

    `smallest` is the diameter of the smallest organism.
    """
    groups = sorted(groups, key=lambda each: -each.box.width * each.box.height)
    boxes = np.array([each.box for each in groups]).reshape(-1, 4)
    middles = boxes[:, :2] + boxes[:, 2:] / 2
    free, found = np.ones(len(groups), bool), []
    by_row = np.argsort(middles[:, 1])
    rows = middles[by_row, 1]
    for number, host in enumerate(groups):
        if free[number]:
            (x, y), (across, down) = middles[number], boxes[number, 2:] / 2 + _reach(host)
            near = by_row[slice(*np.searchsorted(rows, (y - down, y + down)))]
            near = near[free[near] & (near > number) & (np.abs(middles[near, 0] - x) < across)]
            own = near[_belong(host, [groups[each] for each in near], middles[near], smallest)]
            free[own] = False
            found.append(reduce(joined, (groups[each] for each in own), host))
    return found


def _reach(host: Patch) -> float:
    return _NEAR * max(host.box[2:])


def _belong(host: Patch, others: list[Patch], middles: np.ndarray, smallest: float) -> np.ndarray:
    marks = np.zeros(len(others), bool)
    if others:
        hull = cv2.convexHull(cv2.findNonZero(host.mask))
        rims = cv2.findContours(host.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    for place, (other, point) in enumerate(
        zip(others, (middles - host.box[:2]).tolist(), strict=True)
    ):
        away = -max(cv2.pointPolygonTest(rim, point, True) for rim in rims)
        if away < 0 or other.ink >= _LESSER * host.ink:
            marks[place] = away < 0
            continue
        faint = _density(other) < _FAINTER * _density(host)
        alone = area_of(other.mask) > _AN_ORGANISM * smallest**2 and _density(other) > _SOLID
        alone = alone and away > _BESIDE * smallest + max(other.box[2:]) / 2
        marks[place] = not alone and cv2.pointPolygonTest(hull, point, True) > -_reach(host) * faint
    return marks


def _density(patch: Patch) -> float:
    return patch.ink / area_of(patch.mask)


def joined(first: Patch, second: Patch) -> Patch:
    boxes = np.array([first.box, second.box])
    corner, end = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
    box = Box(*corner.tolist(), *(end - corner).tolist())
    return Patch(box, first.within(box) | second.within(box), first.ink + second.ink)
