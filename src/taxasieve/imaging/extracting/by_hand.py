"""The outlines that a person makes: around a missed animal, or by splitting and joining."""

from collections.abc import Sequence

import cv2
import numpy as np

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.extracting.backgrounds import Box, own_background, reduced
from taxasieve.imaging.extracting.patches import Patch, filled, patch_in
from taxasieve.imaging.extracting.segmentation import Cutout, edges_of
from taxasieve.store.images import Pixels
from taxasieve.store.particles.folder import margin_of

_SMALLEST = 3
# In a drawn box, the animal is what has this share of the greatest contrast, and at least so much.
_SHARE, _FAINTEST = 0.25, 6
# If less than this share of that is free, the box is around an animal that has been found.
_LEFT = 0.05


class Canvas:
    """A frame that is being corrected, and the part of it that was `searched`."""

    def __init__(self, pixels: Pixels, searched: Box) -> None:
        self.pixels, self._searched = pixels, searched
        small = reduced(pixels, max(min(pixels.shape[:2]) // 500, 1))
        self._background = own_background(small, pixels.shape)

    def in_box(self, box: Box, others: Sequence[Patch]) -> Patch:
        """What stands out in the box and is none of the `others`, or else all of the box."""
        if min((box := box.inside(self._searched))[2:]) < _SMALLEST:
            raise TaxasieveError(
                "That box is too small, or lies outside the part of the frame that is counted. "
                "Drag it around the whole animal."
            )
        contrast = self._background.contrast(self.pixels[box.window], self._background.behind(box))
        contrast, free = cv2.GaussianBlur(contrast, (3, 3), 0), 1 - _covered(others, box)
        standing = contrast > max(_SHARE * np.quantile(contrast, 0.99), _FAINTEST)
        if np.count_nonzero(standing & free) < _LEFT * np.count_nonzero(standing):
            raise TaxasieveError("That animal is outlined already. If it is two, split it.")
        mask = standing & free
        enough = np.count_nonzero(mask) >= _SMALLEST**2
        return patch_in(box, filled(mask) if enough else np.ones_like(mask), contrast)

    def cut_out(self, patch: Patch, others: Sequence[Patch]) -> Cutout:
        """The `others` are painted out of its image."""
        window = patch.box.grown(margin_of(*patch.box[2:]), self.pixels.shape)
        hidden = _covered(others, window) & ~patch.within(window)
        behind = self._background.behind(window)
        image = self._background.evened(self.pixels[window.window], behind, hidden)
        return Cutout(patch.box, patch.mask, image, False, edges_of(patch.box, self._searched))


def _covered(patches: Sequence[Patch], box: Box) -> np.ndarray:
    marked = np.zeros(box[:1:-1], np.uint8)
    for each in patches:
        marked |= each.within(box)
    return cv2.dilate(marked, np.ones((5, 5), np.uint8))


def split(patch: Patch, start: tuple[float, float], end: tuple[float, float]) -> list[Patch]:
    """Its parts on either side of the line through two points."""
    rows, columns = np.ogrid[patch.box.window]
    across = (end[0] - start[0]) * (rows - start[1]) > (end[1] - start[1]) * (columns - start[0])
    masks = [patch.mask & side for side in (across, ~across)]
    if min(map(np.count_nonzero, masks)) < _SMALLEST**2:
        raise TaxasieveError("That line does not cross the particle. Draw it between the animals.")
    return [patch_in(patch.box, mask, mask) for mask in masks]
