"""An animal's length along its body, however that is bent, without its legs and antennae."""

import math

import cv2
import numpy as np

# A limb is thinner than this share of the body where that is thickest.
_LIMB = 0.3
# What is left of a thick limb has less than this share of the largest part's area.
_SCRAP = 0.1


def body_length(mask: np.ndarray) -> float:
    """In pixels, from a mask of 0 and 1 without holes.

    A band of width w with round ends has the perimeter P = 2 (L - w) + pi w and the area
    A = (L - w) w + pi w^2 / 4. Bending changes neither, so they give L. That is a little short for
    a straight body that tapers, whose length is the greatest distance between two of its points.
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
    return max(along, float(np.abs(hull - hull[:, None]).max())) + 1
