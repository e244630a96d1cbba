"""Random changes to an image that leave its taxon the same."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from taxasieve.imaging.framing import FLIPS, STRETCH, ZERO, Foreground, frame
from taxasieve.imaging.preprocessing import INK_LEVEL, SYMMETRIES, Particle, reorient, squares
from taxasieve.imaging.viewing import VIEWS, Framing, Viewer
from taxasieve.store.images import Pixels

_CONTINUOUS = ("rotation", "brightness", "saturation")
_BRIGHTNESS = 32
_SATURATION = (0.5, 1.5)
_LEVELS = (np.arange(256, dtype=np.float32) - ZERO) / (255 - ZERO)
_NOISE_SIDE = 1536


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


def changes_of(augment: Collection[str]) -> tuple[str, ...]:
    return tuple(change for change in _CONTINUOUS if change in augment)


def plan_views(augment: Collection[str], count: int, framing: Framing = "square") -> list[View]:
    """Up to `count` different views. The first is the image as it is."""
    symmetries, changes = _symmetries(augment, framing), changes_of(augment)
    if not changes:
        return [View(symmetry) for symmetry in symmetries[:count]]
    return [View()] + [View(symmetries[k % len(symmetries)], changes, k) for k in range(1, count)]


def usable_views(augment: Collection[str], learnt: int, framing: Framing) -> int:
    """How many views prediction may average, for a head that was fitted on `learnt` of them.

    The later aligned views show another kind of frame, which the head must have met.
    """
    only_flips = all(view.symmetry in FLIPS for view in plan_views(augment, learnt, framing))
    return len(FLIPS) if framing == "aligned" and only_flips else len(VIEWS[framing])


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
    frames = [posed(altered.foreground(row), size, rng) for row, rng in enumerate(rngs)]
    return reorient(np.array(frames).reshape(len(rows), size, size, -1), view.symmetry)


def render_at_random(
    particle: Particle, augment: Collection[str], size: int, rng: np.random.Generator
) -> Pixels:
    """A fresh view: (1, size, size, channels)."""
    symmetries = _symmetries(augment)
    square = squares([alter(particle, changes_of(augment), rng)], size)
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


def posed(foreground: Foreground, size: int, rng: np.random.Generator) -> Pixels:
    """A frame with its turn, zoom, stretch and place changed a little: (size, size).

    The rounder an organism is, the less its long axis can be relied on, and the more it is turned.
    """
    turn, zoom, stretch, x, y = rng.standard_normal(5).clip(-2, 2).tolist()
    turn *= 0.02 + 0.3 * (1 - foreground.elongation) + 0.02 / (foreground.elongation**2 + 0.01)
    shift = 0.025 * x, 0.025 * y
    return frame(foreground, size, turn, 1.08**zoom, STRETCH + 0.1 * stretch, shift)


def degraded(pixels: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    """Change a frame's contrast, and with the probability `strength` its focus and its noise."""
    gain, gamma, level = rng.standard_normal(3).clip(-2, 2).tolist()
    harsh, blur, noise, amount, spread = rng.random(5).tolist()
    reach = 1.0 if harsh < strength else 0.4
    curve = np.sign(_LEVELS) * np.abs(_LEVELS) ** (1.3 ** (reach * gamma))
    table = ZERO + (255 - ZERO) * 1.2 ** (reach * gain) * curve + 3 * reach * level + 0.5
    pixels = np.asarray(cv2.LUT(pixels, table.clip(0, 255).astype(np.uint8)))
    if blur < strength / 2:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (5, 5), (0.4 + amount) * len(pixels) / 64))
    elif blur > 1 - strength / 4:
        soft = cv2.GaussianBlur(pixels, (5, 5), 1)
        pixels = np.asarray(cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0))
    if noise < strength:
        top, left = rng.integers(_NOISE_SIDE - len(pixels), size=2).tolist()
        grain = _noise()[top : top + len(pixels), left : left + len(pixels)]
        weight = 0.02 + 0.25 * spread**2
        pixels = np.asarray(cv2.addWeighted(pixels, 1, grain, weight, -128 * weight))
    return pixels


@cache
def _noise() -> Pixels:
    """Around 128, with a standard deviation of 32: fine grain above, and coarse below."""
    fine = np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)
    coarse = cv2.GaussianBlur(fine[_NOISE_SIDE // 2 :], (0, 0), 1.0)
    fine[_NOISE_SIDE // 2 :] = coarse / coarse.std()
    return np.asarray((128 + 32 * fine).clip(0, 255), np.uint8)
