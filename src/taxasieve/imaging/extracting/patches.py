"""Masks that have a place in a frame, and the joining of an organism's pieces."""

from dataclasses import dataclass

import cv2
import numpy as np

from taxasieve.imaging.extracting.backgrounds import Box

# A piece with less than this share of another's ink belongs to that one, if it is within its hull
# or, being faint too, within this share of its length.
_LESSER, _NEAR = 0.25, 0.25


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


def with_their_pieces(groups: list[Patch]) -> list[Patch]:
    """Give each organism its loose pieces: a gut in a bell, or the tip of an antenna."""
    groups = sorted(groups, key=lambda each: -each.ink)
    boxes = np.array([each.box for each in groups]).reshape(-1, 4)
    middles, inks = boxes[:, :2] + boxes[:, 2:] / 2, np.array([each.ink for each in groups])
    free, found = np.ones(len(groups), bool), []
    by_row = np.argsort(middles[:, 1])
    rows = middles[by_row, 1]
    for number, host in enumerate(groups):
        if not free[number]:
            continue
        reach = _NEAR * max(host.box[2:])
        span = boxes[number, 2:] / 2 + reach
        near = by_row[
            slice(*np.searchsorted(rows, middles[number, 1] + span[1] * np.array([-1, 1])))
        ]
        near = near[free[near] & (inks[near] < _LESSER * host.ink)]
        near = near[np.abs(middles[near, 0] - middles[number, 0]) < span[0]]
        if len(near):
            hull = cv2.convexHull(cv2.findNonZero(host.mask)) + np.array(host.box[:2], np.int32)
            for other in near:
                faint = _density(groups[other]) < 0.8 * _density(groups[number])
                if cv2.pointPolygonTest(hull, middles[other].tolist(), True) > -reach * faint:
                    free[other], host = False, joined(host, groups[other])
        found.append(host)
    return sorted(found, key=lambda each: each.box[1::-1])


def _density(patch: Patch) -> float:
    return patch.ink / area_of(patch.mask)


def joined(first: Patch, second: Patch) -> Patch:
    boxes = np.array([first.box, second.box])
    corner, end = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
    box = Box(*corner.tolist(), *(end - corner).tolist())
    return Patch(box, first.within(box) | second.within(box), first.ink + second.ink)
