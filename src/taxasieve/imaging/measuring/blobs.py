"""The size of one blob, and its volume by the method of Moberg and Sosik (2012). All in pixels."""

import math
from functools import cached_property

import cv2
import numpy as np

from taxasieve.imaging.measuring.segmentation import CROSS


class Blob:
    """The shape of one connected region without holes, from its cropped mask of 0 and 1."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        moments = cv2.moments(mask)
        self.area, *self._sums = (round(moments[name]) for name in ("m00", "m10", "m01"))
        # In whole numbers, so that a symmetrical blob has no slant from rounding.
        (x, y), pairs = self._sums, max(self.area * (self.area - 1), 1)
        xx, yy, xy = (
            (self.area * round(moments[name]) - product) / pairs
            for name, product in (("m20", x * x), ("m02", y * y), ("m11", x * y))
        )
        mean, difference = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        # The axes of the ellipse with the same second moments, and its slant in degrees.
        self.major = 4 * math.sqrt(mean + difference)
        self.minor = 4 * math.sqrt(max(mean - difference, 0))
        slant = -math.degrees(math.atan2(2 * xy, xx - yy)) / 2
        self.orientation = slant + 180 if slant <= -90 else slant
        self.eccentricity = math.sqrt(1 - (self.minor / self.major) ** 2) if self.major else 0.0
        self.diameter = math.sqrt(4 * self.area / math.pi)

    @cached_property
    def inside(self) -> np.ndarray:
        """The mask without its boundary."""
        return cv2.erode(self.mask, CROSS, borderValue=(0,))

    @cached_property
    def hull(self) -> np.ndarray:
        """(corners, 1, 2): the convex hull of the pixels' centres."""
        outlines = cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.convexHull(outlines[0])

    @cached_property
    def convex_area(self) -> float:
        """The area of the hull, with half a pixel added all round."""
        area = cv2.contourArea(self.hull)
        return area + cv2.arcLength(self.hull, True) / 2 if area else self.area

    @cached_property
    def revolves(self) -> bool:
        """Whether it is simple enough to be taken for a solid of revolution."""
        return self.convex_area / self.area < 1.2 or (
            self.eccentricity < 0.8 and self.diameter > 0.8 * self.major
        )

    @cached_property
    def upright(self) -> np.ndarray:
        """The blob in a square around its centroid, turned until its major axis is level."""
        (height, width), count, (x, y) = self.mask.shape, self.area, self._sums
        reach = max(y, height * count - y, x, width * count - x)
        side, top, left = -(-2 * reach // count), (reach - y) // count, (reach - x) // count
        angle, middle = math.radians(self.orientation), (side - 1) / 2
        cos, sin, steps = math.cos(angle), math.sin(angle), np.arange(side) - middle
        # OpenCV's own rotation rounds its coordinates coarsely, and would pick other pixels.
        source = np.empty((side, side, 2), np.int16)
        margin = side + 0.5 - 1e-9
        source[..., 0] = steps * cos + (middle - left + margin) + (steps * sin)[:, None]
        source[..., 1] = (middle - top + margin) - steps * sin + (steps * cos)[:, None]
        source -= side
        return cv2.remap(self.mask, source, None, cv2.INTER_NEAREST)

    @cached_property
    def radii(self) -> np.ndarray:
        """Half the thickness of each slice across the major axis."""
        counts = self.upright.sum(0, np.int32)
        return counts[counts > 0] / 2

    @cached_property
    def heights(self) -> np.ndarray:
        """The distance map: 1 on the boundary, rising inwards, and 0 outside."""
        return cv2.distanceTransform(self.inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) + self.mask

    @cached_property
    def width(self) -> float:
        """The mean thickness: of the slices, or else by the distance map."""
        if self.revolves:
            return 2 * float(self.radii.sum()) / max(len(self.radii), 1)
        return 4 * cv2.sumElems(self.heights)[0] / self.area - 2

    @cached_property
    def volume(self) -> float:
        if not self.revolves:
            width = self.width
            total = (width + 2) * self.area / 4
            return math.pi * total * width**2 / (width**2 + 2 * width + 0.5)
        if len(radii := self.radii) < 2:
            return math.pi * float(radii @ radii)
        cones = radii[:-1] * (radii[:-1] + radii[1:]) + radii[1:] ** 2
        # The first and the last slice reach half a pixel further.
        return math.pi / 3 * float(cones.sum() + (cones[0] + cones[-1]) / 2)
