"""The background of a sequence: what nearly all of its frames show."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from taxasieve.imaging.extracting.backgrounds import (
    Background,
    Box,
    is_dark_field,
    level_of,
    own_background,
    reduced,
    reducible,
    sampled,
    strongest,
)
from taxasieve.imaging.extracting.kinds import Search
from taxasieve.store.images import Pixels

# Between the frames of a sequence, the light may change by cells of this many to a side, and in
# one by this share more than in most.
_CELLS, _PROBES, _UNEVEN = 6, 12, 0.06
# A frame is no guide to the scene if its light is this share, and so many grey levels, off.
_ODD_SHARE, _ODD_LEVELS = 0.25, 8
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class SceneBackground(Background):
    """Its `light` is the change from the `scene`, plus 128."""

    scene: "Scene"

    def behind(self, box: Box, factor: int = 1) -> np.ndarray:
        scene = self.scene.small if factor > 1 else self.scene.pixels
        return cv2.addWeighted(scene[box.window], 1, super().behind(box, factor), 1, -128)

    def compared(self, small: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
        behind, contrast = super().compared(small, factor)
        return behind, cv2.subtract(contrast, self.scene.tolerance)


@dataclass(frozen=True)
class Scene:
    """The light, the cell's walls, and dirt. It is searched at 1 / `factor` of its size."""

    pixels: np.ndarray
    factor: int
    dark_field: bool
    # In a dark field: the contrast of a usual frame's brightest particle, which shows the exposure.
    brightest: int

    @classmethod
    def of(cls, frames: Sequence[np.ndarray], factor: int) -> "Scene":
        """Each pixel is the second emptiest of its values.

        A median would take in an animal that is slow, and the emptiest alone would take in a halo.
        """
        levels = np.array([max(level_of(each)) for each in frames])
        usual = np.quantile(levels, 0.5, method="higher")
        plain = np.abs(levels - usual) <= _ODD_SHARE * usual + _ODD_LEVELS
        frames = list(compress(frames, plain))
        dark_field = is_dark_field(float(np.median(levels[plain])), *frames)
        emptier, fuller = (cv2.min, cv2.max) if dark_field else (cv2.max, cv2.min)
        best, second = frames[0], np.full_like(frames[0], 255 * dark_field)
        for pixels in frames[1:]:
            best, second = emptier(best, pixels), emptier(second, fuller(best, pixels))
        pixels, brightest = second if len(frames) > 3 else best, 0
        if dark_field:
            peaks = [reduced(cv2.subtract(each, pixels), factor).max() for each in frames]
            brightest = int(np.median(peaks))
        return cls(pixels, factor, dark_field, brightest)

    @cached_property
    def small(self) -> np.ndarray:
        return reduced(self.pixels, self.factor)

    @cached_property
    def level(self) -> tuple[float, ...]:
        return level_of(self.pixels)

    @cached_property
    def tolerance(self) -> np.ndarray:
        """Where the scene has edges, a slight shake or flicker leaves this much contrast."""
        edges = cv2.morphologyEx(self.small, cv2.MORPH_GRADIENT, _SQUARE)
        scale = 0.5 if self.dark_field else 0.5 * 255 / max(*self.level, 1)
        edges = cv2.convertScaleAbs(strongest(edges), alpha=scale)
        return cv2.addWeighted(edges, 1, edges, 0, -2 * level_of(edges)[0])

    def background(self, small: np.ndarray) -> SceneBackground:
        """Of one of the frames, from its reduced pixels."""
        side = _CELLS * _PROBES
        change = sampled(small, side, side).astype(np.int16) - sampled(self.small, side, side)
        cells = change.reshape(_CELLS, _PROBES, _CELLS, _PROBES, -1).swapaxes(1, 2)
        medians = np.median(cells.reshape(_CELLS, _CELLS, _PROBES**2, -1), axis=2)
        # A greater change in some cells only is a large organism.
        usual, most = np.median(medians, axis=(0, 1)), _UNEVEN * max(self.level) + _ODD_LEVELS
        medians = medians.clip(usual - most, usual + most)
        light = cv2.medianBlur((medians + 128.5).clip(0, 255).astype(np.uint8), 3)
        return SceneBackground(self.pixels.shape, self.dark_field, light, self.level, self)

    def without_slow_animals(self, frames: Sequence[Pixels], search: Search) -> "Scene":
        """What an animal never leaves is in the scene, like dirt. But something stirs beside it."""
        floor, clear = own_background(self.small, self.pixels.shape), 255 * search.kind.clear
        blobs = floor.compared(self.small, self.factor)[1] > clear / 2
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(_grown(blobs))
        stirs = np.zeros(len(boxes))
        for small in (reduced(each, self.factor) for each in frames):
            moved = self.background(small).compared(small, self.factor)[1] > clear
            stirs += np.bincount(labels[moved], minlength=len(boxes)) > 2
        # The walls, and the rest of the frame, are too large to be animals.
        slow = (stirs > len(frames) / 2) & (boxes[:, 2:4].max(1) < max(blobs.shape) / 2)
        return self.cleared(slow[labels], floor)

    def cleared(self, marked: np.ndarray, background: Background) -> "Scene":
        """With another background at and around the `marked` pixels of the reduced frame."""
        if not marked.any():
            return self
        pixels, whole = self.pixels.copy(), reducible(self.pixels.shape, self.factor)
        where = sampled(_grown(marked), whole.height, whole.width)
        pixels[whole.window] = cv2.copyTo(
            background.behind(whole), where, pixels[whole.window].copy()
        )
        return Scene(pixels, self.factor, self.dark_field, self.brightest)


def _grown(marked: np.ndarray) -> np.ndarray:
    return cv2.dilate(marked.view(np.uint8), _SQUARE, iterations=2)
