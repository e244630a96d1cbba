"""An animal's length along its body, however that is bent, without its legs and antennae."""

import math

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

# A limb is thinner than this share of the body where that is thickest.
_LIMB = 0.3
# What is left of a thick limb has less than this share of the largest part's area.
_SCRAP = 0.1
# A body that seems over this many times as long as its longest diameter has its midline traced.
# That is done on a copy in which it is at most the second number of pixels deep.
_BENT, _DEEP = 1.05, 8
_STEPS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])


def body_length(mask: np.ndarray) -> float:
    """In pixels, from a mask of 0 and 1 without holes.

    A band of width w with round ends has the perimeter P = 2 (L - w) + pi w and the area
    A = (L - w) w + pi w^2 / 4. Bending changes neither, so they give L. That is a little short for
    a straight body that tapers, whose length is the greatest distance between two of its points.
    It is far too long for a body with thick limbs or spines, so it must not exceed the midline.
    """
    mask = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    limb = _LIMB * float(depth.max())
    away = cv2.distanceTransform((depth <= limb).view(np.uint8), cv2.DIST_L2, 5)
    body = ((mask > 0) & (away <= limb + 0.5)).view(np.uint8)
    outlines = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(each) for each in outlines]
    parts = [
        (x, area) for x, area in zip(outlines, areas, strict=True) if area >= _SCRAP * max(areas)
    ]
    along = 0.0
    for outline, area in parts:
        # The steps of pixels and the stumps of limbs would lengthen the perimeter.
        perimeter = cv2.arcLength(cv2.approxPolyDP(outline, max(limb, 1), True), True)
        width = (perimeter - math.sqrt(max(perimeter**2 - 4 * math.pi * area, 0))) / math.pi
        along += perimeter / 2 - (math.pi / 2 - 1) * width
    hull = cv2.convexHull(np.concatenate([outline for outline, _ in parts]))[:, 0] @ [1, 1j]
    across = float(np.abs(hull - hull[:, None]).max())
    if along > _BENT * across:
        along = min(along, _midline(depth, [outline for outline, _ in parts]))
    return max(along, across) + 1


def _midline(depth: np.ndarray, outlines: list[np.ndarray]) -> float:
    """The length of the deepest path between the outlines' two farthest points."""
    cell = math.ceil(depth.max() / _DEEP)
    deepest_near = cv2.dilate(depth, np.ones((cell, cell), np.uint8), anchor=(0, 0))
    coarse = np.pad(deepest_near[::cell, ::cell], 1)
    places, width = np.flatnonzero(coarse), coarse.shape[1]
    numbers = np.full(coarse.size, -1, np.int32)
    numbers[places] = own = np.arange(len(places), dtype=np.int32)
    # A step that would leave the mask stays where it is.
    ends = numbers[places[:, None] + _STEPS @ [width, 1]]
    ends = np.where(ends < 0, own[:, None], ends)
    rows = np.arange(0, ends.size + 1, len(_STEPS), dtype=np.int32)
    steps = csr_array((np.tile(np.hypot(*_STEPS.T), len(own)), ends.ravel(), rows), (len(own),) * 2)
    tips = numbers[(np.concatenate(outlines)[:, 0] // cell + 1) @ [1, width]]
    if np.isinf(reached := dijkstra(steps, indices=tips[0])[tips]).any():
        # A body in pieces has no midline.
        return math.inf
    head = tips[reached.argmax()]
    path = [tips[dijkstra(steps, indices=head)[tips].argmax()]]
    deep = coarse.take(places)
    steps.data /= (deep[:, None] * deep[ends]).ravel()
    before = dijkstra(steps, indices=head, return_predecessors=True)[1]
    while path[-1] != head:
        path.append(before[path[-1]])
    line = np.c_[np.divmod(places[path], width)].astype(np.int32)
    return float(cell * cv2.arcLength(cv2.approxPolyDP(line, 1, False), False))
