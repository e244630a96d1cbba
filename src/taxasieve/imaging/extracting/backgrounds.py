"""What a frame would show without its organisms: from the frame itself, or from its neighbours."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

# A still frame's light is followed on a grid with this many rows. The first median spans nearly
# half of them, to pass over the largest animals. The second follows rims, shadows and glare.
_ROWS, _WIDE, _NARROW = 140, 61, 15
_FOREGROUND = 0.18
# Between the frames of a sequence, the light may change by cells of this many to a side.
_CELLS, _PROBES = 6, 12
_DARK_FIELD = 70


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.y : self.y + self.height, self.x : self.x + self.width]

    def grown(self, margin: int, shape: tuple[int, ...]) -> "Box":
        """With a margin on every side, as far as an image of this shape goes."""
        left, top = max(self.x - margin, 0), max(self.y - margin, 0)
        right = min(self.x + self.width + margin, shape[1])
        bottom = min(self.y + self.height + margin, shape[0])
        return Box(left, top, right - left, bottom - top)


def reduced(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The means of squares of `factor` pixels. A remainder at the right and bottom is left off."""
    rows, columns = (side // factor for side in pixels.shape[:2])
    whole = pixels[: rows * factor, : columns * factor]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA) if factor > 1 else whole


def sampled(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)


def is_dark_field(pixels: np.ndarray) -> bool:
    """Whether organisms are brighter than the background, going by the middle of the frame."""
    middle = sampled(pixels, 64, 64)[12:-12, 12:-12]
    return bool(np.median(strongest(middle)) < _DARK_FIELD)


def strongest(channels: np.ndarray) -> np.ndarray:
    """The largest of an image's channels, pixel by pixel."""
    return channels if channels.ndim == 2 else reduce(cv2.max, cv2.split(channels))


@dataclass(frozen=True)
class Background:
    """A smooth `light`, on a coarse grid over a frame of `shape`.

    In a sequence, that is the change from a `scene`, plus 128, and the scene has all that stays in
    its place.
    """

    shape: tuple[int, ...]
    dark_field: bool
    light: np.ndarray
    # The usual level of each channel.
    level: tuple[float, ...]
    scene: "Scene | None" = None

    def behind(self, box: Box, factor: int = 1) -> np.ndarray:
        """Its pixels in a box of the frame, or of the reduced frame with that `factor`."""
        across, down = (factor * self.light.shape[n] / self.shape[n] for n in (1, 0))
        source = [[across, 0, (box.x + 0.5) * across - 0.5], [0, down, (box.y + 0.5) * down - 0.5]]
        light = cv2.warpAffine(
            self.light,
            np.array(source),
            box[2:],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        if self.scene is None:
            return light
        scene = self.scene.small if factor > 1 else self.scene.pixels
        return cv2.addWeighted(scene[box.window], 1, light, 1, -128)

    def contrast(self, pixels: np.ndarray, behind: np.ndarray) -> np.ndarray:
        """From 0 to 255. Only what is darker counts, or in a dark field what is brighter.

        The opposite is glare, or the place that a stuck particle has left.
        """
        apart = cv2.subtract(*((pixels, behind) if self.dark_field else (behind, pixels)))
        if self.dark_field:
            return strongest(apart)
        # A dark corner has as much noise as the rest, which must not pass for contrast.
        light = np.maximum(behind, np.uint8(0.5 * max(self.level)))
        return strongest(cv2.divide(apart, light, scale=255))

    def noise(self, pixels: np.ndarray, behind: np.ndarray) -> float:
        """The standard deviation of the contrast, from a median that organisms do not reach."""
        apart = np.abs(sampled(pixels, 48, 48).astype(np.int16) - sampled(behind, 48, 48))
        spread = 1.48 * float(np.median(apart))
        return spread if self.dark_field else spread * 255 / max(*self.level, 1)

    def evened(self, pixels: np.ndarray, behind: np.ndarray) -> np.ndarray:
        """The pixels without the dirt behind them: on the usual level, or a dark field on black."""
        if self.dark_field:
            return cv2.subtract(pixels, behind)
        level = np.array(self.level, np.float32)
        gain = level / np.maximum(behind, level / 2 + 1)
        even = level + (pixels - behind.astype(np.float32)) * gain
        return np.asarray((even + 0.5).clip(0, 255), np.uint8)


def own_background(small: np.ndarray, shape: tuple[int, ...]) -> Background:
    """Of a still frame of this `shape`, from the medians of its reduced pixels."""
    step = max(min(small.shape[:2]) / _ROWS, 1)
    grid = sampled(small, round(small.shape[0] / step), round(small.shape[1] / step))
    wide = cv2.medianBlur(grid, _WIDE)
    rough = Background(shape, is_dark_field(small), wide, _level_of(wide))
    covered = (rough.contrast(grid, wide) > 255 * _FOREGROUND).view(np.uint8)
    cleared = cv2.copyTo(wide, cv2.dilate(covered, np.ones((5, 5), np.uint8)), grid.copy())
    return Background(shape, rough.dark_field, cv2.medianBlur(cleared, _NARROW), rough.level)


def _level_of(pixels: np.ndarray) -> tuple[float, ...]:
    return tuple(np.median(sampled(pixels, 24, 24).reshape(24 * 24, -1), axis=0).tolist())


class Scene:
    """What nearly all of some frames show: the light, the cell's walls, and dirt.

    Each pixel is the second emptiest of its values. A median would take in an animal that is slow,
    and the emptiest alone would take in a flash or a halo.
    """

    def __init__(self, frames: Iterable[np.ndarray], factor: int) -> None:
        frames = iter(frames)
        first = next(frames)
        self.dark_field = is_dark_field(first)
        emptier, fuller = (cv2.min, cv2.max) if self.dark_field else (cv2.max, cv2.min)
        best, second, count = first, np.full_like(first, 255 * self.dark_field), 1
        fullest = first
        for pixels in frames:
            second = emptier(second, fuller(best, pixels))
            fullest = cv2.max(fullest, pixels) if self.dark_field else fullest
            best, count = emptier(best, pixels), count + 1
        self.pixels = second if count > 3 else best
        self.small, self.level = reduced(self.pixels, factor), _level_of(self.pixels)
        # In a dark field: the contrast of the brightest particle, which shows the exposure.
        self.brightest = 0
        if self.dark_field:
            self.brightest = int(cv2.subtract(reduced(fullest, factor), self.small).max())
        # Where the scene has edges, a slight shake or flicker leaves a difference.
        edges = cv2.morphologyEx(self.small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        scale = 0.5 if self.dark_field else 0.5 * 255 / max(*self.level, 1)
        edges = cv2.convertScaleAbs(strongest(edges), alpha=scale)
        self.tolerance = cv2.addWeighted(edges, 1, edges, 0, -2 * _level_of(edges)[0])

    def background(self, small: np.ndarray) -> Background:
        """Of one of the frames, from its reduced pixels."""
        side = _CELLS * _PROBES
        change = sampled(small, side, side).astype(np.int16) - sampled(self.small, side, side)
        cells = change.reshape(_CELLS, _PROBES, _CELLS, _PROBES, -1).swapaxes(1, 2)
        medians = np.median(cells.reshape(_CELLS, _CELLS, _PROBES**2, -1), axis=2)
        light = cv2.medianBlur((medians + 128.5).clip(0, 255).astype(np.uint8), 3)
        return Background(self.pixels.shape, self.dark_field, light, self.level, self)
