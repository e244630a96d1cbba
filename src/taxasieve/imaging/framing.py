"""The aligned framing: shows an organism so that instrument and pose matter little.

The background becomes one level, the organism is brighter than it at full contrast, and it lies
along the frame's width. A thin organism is widened, so that its detail is not lost.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from taxasieve.imaging.preprocessing import Particle
from taxasieve.store.images import Pixels

# The background's level in a frame. What lies below it is a halo.
ZERO = 64
# A colour frame has two more channels: red against blue, and green against both.
BACKGROUND = (ZERO, 128, 128)
_CHANNELS = np.array([[0.299, 0.587, 0.114], [0.7, 0, -0.7], [-0.6, 1.2, -0.6]])
# The organism's width is multiplied by (length / width) to this power, and by at most `_WIDEST`.
STRETCH, _WIDEST = 0.5, 4.0
# The symmetries that keep an organism along the frame.
FLIPS = (0, 3, 1, 2)
_MARGIN = 1.08
_LONGEST_KEPT, _LONGEST_POSED = 256, 96
# Grey levels: a pixel this far from the background belongs to the organism, and an image with
# less contrast than the second is not amplified to the full range.
_INK, _FAINTEST = 10, 32


class Foreground(NamedTuple):
    """An organism in the levels of a frame, still in its own pose."""

    pixels: Pixels
    # (n, 2) points of its edge, as x and y.
    outline: np.ndarray
    # The direction of its long axis in radians, and how clear that is, from 0 (round) to 1.
    angle: float
    elongation: float


def extract_foreground(particle: Particle) -> Foreground:
    """Take an organism off its background, and find its pose."""
    pixels = grey = _shrunk(particle.pixels, _LONGEST_KEPT)
    if pixels.shape[0] * pixels.shape[1] <= 4:  # OpenCV would take it for a colour.
        pixels = grey = pixels.repeat(3, 0).repeat(3, 1)
    background: float = particle.fill[0]
    if pixels.ndim == 3:
        grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
        background = round(_CHANNELS[0] @ particle.fill)
    small = _shrunk(grey, _LONGEST_POSED)
    smooth = cv2.blur(small, (3, 3))
    distance = cv2.absdiff(smooth, (background, 0, 0, 0))  # type: ignore[call-overload]
    peak = cv2.minMaxLoc(distance)[1]
    ink = cv2.threshold(distance, min(_INK, peak / 3), 0, cv2.THRESH_TOZERO)[1]
    edges = cv2.findContours(ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if edges:
        outline = (np.concatenate(edges) if len(edges) > 1 else edges[0])[:, 0].astype(np.float32)
    else:
        outline = np.array([[0, 0], [small.shape[1] - 1, small.shape[0] - 1]], np.float32)
    if small is not grey:
        factor = round(max(grey.shape) / max(small.shape))
        outline = outline * factor + (factor - 1) / 2
    moments = cv2.moments(ink)
    along, across = moments["mu20"] - moments["mu02"], 2 * moments["mu11"]
    light_on_dark = background < 128 and cv2.mean(small)[0] >= background
    gain = (255 - ZERO) / max(1.15 * peak, _FAINTEST) * (1 if light_on_dark else -1)
    if pixels.ndim == 3:
        mix = gain * _CHANNELS
        levelled = cv2.transform(pixels, np.c_[mix, BACKGROUND - mix @ particle.fill])
    else:
        levelled = cv2.addWeighted(grey, gain, grey, 0, ZERO - gain * background)
    return Foreground(
        np.asarray(levelled),
        outline,
        math.atan2(across, along) / 2,
        math.hypot(along, across) / (moments["mu20"] + moments["mu02"] + 1e-9),
    )


def _shrunk(pixels: Pixels, longest: int) -> Pixels:
    """By a whole factor, which is several times faster than by any other."""
    height, width = pixels.shape[:2]
    factor = -(-max(height, width) // longest)
    if factor == 1:
        return pixels
    rows, columns = max(1, height // factor), max(1, width // factor)
    whole = pixels[: rows * factor, : columns * factor]
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def frame(
    foreground: Foreground,
    size: int,
    turn: float = 0.0,
    zoom: float = 1.0,
    stretch: float = STRETCH,
    shift: tuple[float, float] = (0.0, 0.0),
) -> Pixels:
    """(size, size), with 3 channels in colour.

    `turn` is in radians from the long axis, and `shift` in frames.
    """
    cos, sin = math.cos(foreground.angle + turn), math.sin(foreground.angle + turn)
    turned = np.array([[cos, sin], [-sin, cos]], np.float32) @ foreground.outline.T
    (left, top), (right, bottom) = turned.min(1).tolist(), turned.max(1).tolist()
    length, width = right - left + 3, bottom - top + 3
    longest = max(length, width) * _MARGIN / zoom
    spans = longest, longest / min(max(length / width, 1) ** stretch, _WIDEST)
    # Sampled finely enough to miss no pixel, and then averaged down by a whole factor.
    columns, rows = (size * min(4, math.ceil(span / size / 1.3)) for span in spans)
    step_x, step_y = spans[0] / columns, spans[1] / rows
    x = (left + right) / 2 + shift[0] * spans[0] - step_x * (columns - 1) / 2
    y = (top + bottom) / 2 + shift[1] * spans[1] - step_y * (rows - 1) / 2
    source = [
        [cos * step_x, -sin * step_y, cos * x - sin * y],
        [sin * step_x, cos * step_y, sin * x + cos * y],
    ]
    pixels = cv2.warpAffine(
        foreground.pixels,
        np.array(source),
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=BACKGROUND,
    )
    if pixels.shape[:2] != (size, size):
        pixels = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(pixels)
