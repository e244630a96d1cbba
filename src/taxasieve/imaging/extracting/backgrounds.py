"""What a frame would show without its organisms."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

# A still frame's light is followed on a grid with this many rows. The first median spans nearly
# half of them, to pass over the largest animals. The second follows rims, shadows and glare.
_ROWS, _WIDE, _NARROW = 140, 61, 15
_FOREGROUND = 0.18
# A background below the first level is a dark field. Within the two others, what stands out from it
# decides instead, if that is so many times as much on one side.
_DARK_FIELD, _DOUBTFUL, _ONE_SIDED = 70, (30, 100), 8
# So many grey levels are taken off an image's contrast. Noise and a video's blocks would otherwise
# pass for parts of the organism, when a model frames it.
_GRAIN = 3


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Box":
        return cls(0, 0, *pixels.shape[1::-1])

    @property
    def window(self) -> tuple[slice, slice]:
        x, y, width, height = self
        return slice(y, y + height), slice(x, x + width)

    def inside(self, other: "Box") -> "Box":
        """Its part in another box. Where there is none, a side is not positive."""
        left, top = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(left, top, right - left, bottom - top)

    def grown(self, margin: int, shape: tuple[int, ...]) -> "Box":
        """With a margin on every side, as far as an image of this shape goes."""
        x, y, width, height = self
        left, top = max(x - margin, 0), max(y - margin, 0)
        right, bottom = min(x + width + margin, shape[1]), min(y + height + margin, shape[0])
        return Box(left, top, right - left, bottom - top)


def reduced(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The means of squares of `factor` pixels, in their `reducible` part."""
    whole = pixels[(part := reducible(pixels.shape, factor)).window]
    size = part.width // factor, part.height // factor
    return cv2.resize(whole, size, interpolation=cv2.INTER_AREA) if factor > 1 else whole


def reducible(shape: tuple[int, ...], factor: int) -> Box:
    """All of a frame but a remainder of less than `factor`, at the right and the bottom."""
    return Box(0, 0, *(side - side % factor for side in shape[1::-1]))


def sampled(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)


def middle_of(pixels: np.ndarray) -> np.ndarray:
    """What lies outside of this may be the table."""
    down, across = (side * 3 // 16 for side in pixels.shape[:2])
    return pixels[down : pixels.shape[0] - down, across : pixels.shape[1] - across]


def level_of(pixels: np.ndarray) -> tuple[float, ...]:
    """The usual level of each channel."""
    probes = sampled(middle_of(pixels), 24, 24).reshape(24 * 24, -1)
    return tuple(np.median(probes, axis=0).tolist())


def is_dark_field(level: float, *frames: np.ndarray) -> bool:
    """Whether organisms are brighter than the background, whose brightest channel has `level`."""
    if _DOUBTFUL[0] < level < _DOUBTFUL[1]:
        darker, brighter = np.sum([_standing_out(middle_of(each)) for each in frames], axis=0)
        if max(darker, brighter) > _ONE_SIDED * (min(darker, brighter) + 1):
            return bool(brighter > darker)
    return bool(level < _DARK_FIELD)


def _standing_out(pixels: np.ndarray) -> tuple[int, int]:
    """How many pixels are clearly darker than their surroundings, and how many brighter."""
    grey = strongest(reduced(pixels, max(min(pixels.shape[:2]) // 200, 2)))
    around = cv2.medianBlur(grey, 41).astype(np.float32)
    return int((grey < 0.7 * around - 5).sum()), int((grey > 1.3 * around + 5).sum())


def strongest(channels: np.ndarray) -> np.ndarray:
    """The largest of an image's channels, pixel by pixel."""
    return channels if channels.ndim == 2 else reduce(cv2.max, cv2.split(channels))


@dataclass(frozen=True)
class Background:
    """A smooth `light`, on a coarse grid over a frame of `shape`."""

    shape: tuple[int, ...]
    dark_field: bool
    light: np.ndarray
    # The usual level of each channel.
    level: tuple[float, ...]

    def behind(self, box: Box, factor: int = 1) -> np.ndarray:
        """Its pixels in a box of the frame, or of the reduced frame with that `factor`."""
        across, down = (factor * self.light.shape[n] / self.shape[n] for n in (1, 0))
        source = [[across, 0, (box.x + 0.5) * across - 0.5], [0, down, (box.y + 0.5) * down - 0.5]]
        return cv2.warpAffine(
            self.light,
            np.array(source),
            box[2:],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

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

    def compared(self, small: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
        """What is behind a reduced frame, and that frame's contrast."""
        behind = self.behind(Box.of(small), factor)
        return behind, self.contrast(small, behind)

    def noise(self, pixels: np.ndarray, behind: np.ndarray) -> float:
        """The standard deviation of the contrast in the noisiest channel, organisms apart."""
        apart = cv2.absdiff(*(sampled(each, 48, 48) for each in (pixels, behind)))
        # The median of whole numbers is too coarse, and only says what to leave out of the mean.
        apart = apart.reshape(48 * 48, -1)
        plain = apart <= 4 * np.median(apart, axis=0) + 2
        spreads = 1.25 * (apart * plain).sum(0) / plain.sum(0)
        if not self.dark_field:
            spreads *= 255 / np.maximum(self.level, max(*self.level, 2) / 2)
        return float(spreads.max())

    def evened(
        self, pixels: np.ndarray, behind: np.ndarray, hidden: np.ndarray | None
    ) -> np.ndarray:
        """The pixels without the dirt behind them: on the usual level, or a dark field on black.

        What `hidden` marks is painted over.
        """
        if hidden is not None:
            pixels = cv2.copyTo(behind, hidden, pixels.copy())
        if self.dark_field:
            return cv2.addWeighted(pixels, 1, behind, -1, -_GRAIN)
        level = np.array(self.level, np.float32)
        apart = (pixels - behind.astype(np.float32)) * (level / np.maximum(behind, level / 2 + 1))
        apart -= apart.clip(-_GRAIN, _GRAIN)
        return np.asarray((apart + (level + 0.5)).clip(0, 255), np.uint8)


def own_background(small: np.ndarray, shape: tuple[int, ...]) -> Background:
    """Of a still frame of this `shape`, from the medians of its reduced pixels."""
    step = max(min(small.shape[:2]) / _ROWS, 1)
    grid = sampled(small, round(small.shape[0] / step), round(small.shape[1] / step))
    wide = cv2.medianBlur(grid, _WIDE)
    rough = Background(shape, is_dark_field(max(level_of(small)), small), wide, level_of(wide))
    covered = (rough.contrast(grid, wide) > 255 * _FOREGROUND).view(np.uint8)
    cleared = cv2.copyTo(wide, cv2.dilate(covered, np.ones((5, 5), np.uint8)), grid.copy())
    return Background(shape, rough.dark_field, cv2.medianBlur(cleared, _NARROW), rough.level)
