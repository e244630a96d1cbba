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
    places = np.argwhere(coarse)
    numbers = np.full(coarse.shape, -1)
    numbers[coarse > 0] = np.arange(len(places))
    neighbours = numbers[tuple((places[:, None] + _STEPS).transpose(2, 0, 1))]
    start, step = np.nonzero(neighbours >= 0)
    end, lengths, deep = neighbours[start, step], np.hypot(*_STEPS.T)[step], coarse[coarse > 0]
    tips = numbers[tuple(np.concatenate(outlines)[:, 0, ::-1].T // cell + 1)]
    shortest = csr_array((lengths, (start, end)))
    if np.isinf(reached := dijkstra(shortest, indices=tips[0])[tips]).any():
        # A body in pieces has no midline.
        return math.inf
    head = tips[reached.argmax()]
    path = [tips[dijkstra(shortest, indices=head)[tips].argmax()]]
    deepest = csr_array((lengths / (deep[start] * deep[end]), (start, end)))
    before = dijkstra(deepest, indices=head, return_predecessors=True)[1]
    while path[-1] != head:
        path.append(before[path[-1]])
    line = cv2.approxPolyDP(places[path].astype(np.int32), 1, False)
    return float(cell * cv2.arcLength(line, False))
