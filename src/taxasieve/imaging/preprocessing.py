"""Prepares decoded images: their channels, their background, their measures and squares."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from taxasieve.store.images import Pixels

# What `measure` returns. The head gets the first four, which squaring an image throws away.
MEASURES = ("long_side", "short_side", "area", "ink", "polarity", "background", "contrast")
SIZE_FEATURES = 4
# The eight symmetries of a square, as bits: 1 mirrors, 2 turns upside down, 4 transposes.
# The first four are the quarter turns.
SYMMETRIES = (0, 3, 5, 6, 1, 2, 4, 7)
# A pixel further than this from the background level belongs to the organism.
INK_LEVEL = 10
_LONGEST_KEPT = 1024
_LEVELS = np.arange(256, dtype=np.float32)


class Particle(NamedTuple):
    """An image of at most 1,024 px a side, its background colour, and its original size."""

    pixels: Pixels
    fill: tuple[int, ...]
    width: int
    height: int


def prepare(pixels: Pixels, colour: bool) -> Particle:
    """Bring decoded pixels to the model's channels, and find their background."""
    height, width = pixels.shape[:2]
    if max(height, width) > _LONGEST_KEPT:
        pixels = _resize(pixels, _LONGEST_KEPT)
    if colour != (pixels.ndim == 3):
        conversion = cv2.COLOR_GRAY2RGB if colour else cv2.COLOR_RGB2GRAY
        pixels = np.asarray(cv2.cvtColor(pixels, conversion))
    planes = [pixels[..., channel] for channel in range(3)] if colour else [pixels]
    return Particle(pixels, tuple(map(_background, planes)), width, height)


def _background(plane: np.ndarray) -> int:
    """The median of the corners, counted twice, and the middles of the edges."""
    bottom, right = plane.shape[0] - 1, plane.shape[1] - 1
    at = plane.item
    levels = [at(0, 0), at(0, right), at(bottom, 0), at(bottom, right)] * 2
    levels += [
        at(0, right // 2),
        at(bottom, right // 2),
        at(bottom // 2, 0),
        at(bottom // 2, right),
    ]
    return int(sorted(levels)[6])


def _resize(pixels: Pixels, longest: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = longest / max(height, width)
    shape = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, shape, interpolation=method))


def squares(particles: Sequence[Particle], size: int) -> Pixels:
    """Scale each particle to fit and pad it with its background: (n, size, size, channels)."""
    channels = len(particles[0].fill)
    batch = np.empty((len(particles), size, size, channels), np.uint8)
    batch[:] = np.array([particle.fill for particle in particles], np.uint8)[:, None, None]
    for canvas, particle in zip(batch, particles, strict=True):
        patch = _resize(particle.pixels, size)
        height, width = patch.shape[:2]
        top, left = (size - height) // 2, (size - width) // 2
        canvas[top : top + height, left : left + width] = patch.reshape(height, width, channels)
    return batch


def reorient(batch: Pixels, symmetry: int) -> Pixels:
    """Apply one of `SYMMETRIES` to a batch of squares."""
    if symmetry & 1:
        batch = batch[:, :, ::-1]
    if symmetry & 2:
        batch = batch[:, ::-1]
    if symmetry & 4:
        batch = batch.transpose(0, 2, 1, 3)
    return np.ascontiguousarray(batch)


def measure(particles: Sequence[Particle]) -> np.ndarray:
    """The `MEASURES` of each particle: (n, 7) float32.

    The sides and the area are logs of original pixels. Ink is the log of the summed distance from
    the background level, in units of 255. Polarity runs from -1 (dark on light) to 1. Background
    and contrast (brightest minus darkest) are grey levels. A colour image is measured in grey.
    """
    histograms, levels = zip(*map(_grey_levels, particles), strict=True)
    counts, background = np.stack(histograms), np.array(levels, np.float32)
    sides = np.array([(particle.width, particle.height) for particle in particles], np.float32)
    counts *= (sides.prod(1) / counts.sum(1))[:, None]
    offset = _LEVELS - background[:, None]
    organism = counts * (np.abs(offset) > INK_LEVEL)
    ink = (organism * np.abs(offset)).sum(1)
    used = counts > 0
    columns = (
        np.log(sides.max(1)),
        np.log(sides.min(1)),
        np.log1p(organism.sum(1)),
        np.log1p(ink / 255),
        (organism * offset).sum(1) / np.maximum(ink, 1),
        background,
        255 - used[:, ::-1].argmax(1) - used.argmax(1),
    )
    return np.stack(columns, axis=1, dtype=np.float32)


def _grey_levels(particle: Particle) -> tuple[np.ndarray, int]:
    """The histogram of a particle in grey, and the level of its background there."""
    grey, background = particle.pixels, particle.fill[0]
    if grey.ndim == 3:
        grey = np.asarray(cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY))
        background = _background(grey)
    return cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel(), background
