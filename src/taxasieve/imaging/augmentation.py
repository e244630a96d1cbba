"""Random changes to an image that leave its taxon the same."""

from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from taxasieve.imaging.distortion import posed
from taxasieve.imaging.framing import FLIPS
from taxasieve.imaging.preprocessing import INK_LEVEL, SYMMETRIES, Particle, reorient, squares
from taxasieve.imaging.viewing import VIEWS, Framing, Viewer
from taxasieve.store.images import Pixels

_CONTINUOUS = ("rotation", "brightness", "saturation")
_BRIGHTNESS = 32
_SATURATION = (0.5, 1.5)


class View(NamedTuple):
    """One repeatable look at an image: a symmetry, and a numbered draw of the other changes."""

    symmetry: int = 0
    changes: tuple[str, ...] = ()
    draw: int = 0

    @property
    def name(self) -> str:
        return "-".join(map(str, (self.symmetry, *self.changes, self.draw)))


def _symmetries(augment: Collection[str], framing: Framing = "square") -> tuple[int, ...]:
    if "turns" in augment:
        return VIEWS[framing] if "flips" in augment else SYMMETRIES[:4]
    return FLIPS if "flips" in augment else (0,)


def _changes(augment: Collection[str]) -> tuple[str, ...]:
    return tuple(change for change in _CONTINUOUS if change in augment)


def plan_views(augment: Collection[str], count: int, framing: Framing = "square") -> list[View]:
    """Up to `count` different views. The first is the image as it is."""
    symmetries, changes = _symmetries(augment, framing), _changes(augment)
    if not changes:
        return [View(symmetry) for symmetry in symmetries[:count]]
    return [View()] + [View(symmetries[k % len(symmetries)], changes, k) for k in range(1, count)]


def render(
    viewer: Viewer, rows: np.ndarray, keys: np.ndarray, view: View, size: int, framing: Framing
) -> Pixels:
    """One view of some particles. A particle's key seeds the draw, so it is always the same."""
    if not view.changes:
        return viewer.view(rows, framing, size, view.symmetry)
    rngs = [np.random.default_rng([int(key), view.draw]) for key in keys]
    # Aligning would undo a rotation, so the pose is changed afterwards.
    posing = framing == "aligned" and view.symmetry in FLIPS and "rotation" in view.changes
    changes = [each for each in view.changes if not (posing and each == "rotation")]
    altered = Viewer(
        [alter(viewer.particles[row], changes, rng) for row, rng in zip(rows, rngs, strict=True)]
    )
    if not posing:
        return altered.view(np.arange(len(rows)), framing, size, view.symmetry)
    frames = [posed(altered.figure(row), size, rng) for row, rng in enumerate(rngs)]
    return reorient(np.array(frames).reshape(len(rows), size, size, -1), view.symmetry)


def render_at_random(
    particle: Particle, augment: Collection[str], size: int, rng: np.random.Generator
) -> Pixels:
    """A fresh view: (1, size, size, channels)."""
    symmetries = _symmetries(augment)
    square = squares([alter(particle, _changes(augment), rng)], size)
    return reorient(square, symmetries[rng.integers(len(symmetries))])


def alter(particle: Particle, changes: Collection[str], rng: np.random.Generator) -> Particle:
    """Rotate by any angle, add up to ±32 of 255 levels, scale saturation by 0.5 to 1.5."""
    if "rotation" in changes:
        particle = rotate(particle, rng.uniform(0, 2 * np.pi))
    if "brightness" in changes:
        table = np.clip(np.arange(256) + rng.integers(-_BRIGHTNESS, _BRIGHTNESS + 1), 0, 255)
        particle = particle._replace(
            pixels=np.asarray(cv2.LUT(particle.pixels, table.astype(np.uint8))),
            fill=tuple(table[list(particle.fill)].tolist()),
        )
    if "saturation" in changes and particle.pixels.ndim == 3:
        factor = rng.uniform(*_SATURATION)
        fill = _saturate(np.array([[particle.fill]], np.uint8), factor)
        particle = particle._replace(
            pixels=_saturate(particle.pixels, factor), fill=tuple(fill.ravel().tolist())
        )
    return particle


def _saturate(pixels: Pixels, factor: float) -> Pixels:
    hsv = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 1] = np.minimum(hsv[..., 1] * factor, 1)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) + 0.5, np.uint8)


def rotate(particle: Particle, angle: float) -> Particle:
    """Turn the organism and crop around it with the margin it had, as the instrument would."""
    pixels = particle.pixels
    height, width = pixels.shape[:2]
    distance = np.abs(pixels.reshape(height, width, -1) - np.array(particle.fill, np.int16))
    points = cv2.findNonZero((distance.max(2) > INK_LEVEL).view(np.uint8))
    if points is None:
        return particle
    outline = cv2.convexHull(points).reshape(-1, 2)
    margin = (width + height - 2 - np.ptp(outline, axis=0).sum()) / 4
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turned = outline @ turn.T
    low, high = turned.min(0) - margin, turned.max(0) + margin
    shape = np.round(high - low + 1).astype(int).tolist()
    rotated = cv2.warpAffine(
        pixels, np.c_[turn, -low], shape, flags=cv2.INTER_CUBIC, borderValue=particle.fill
    )
    return particle._replace(pixels=np.asarray(rotated))
