"""Random frames of an organism, as another pose or another instrument might have shown it."""

from functools import cache

import cv2
import numpy as np

from taxasieve.imaging.framing import STRETCH, ZERO, Foreground, frame
from taxasieve.store.images import Pixels

_LEVELS = (np.arange(256, dtype=np.float32) - ZERO) / (255 - ZERO)
_NOISE_SIDE = 1536


def posed(figure: Foreground, size: int, rng: np.random.Generator) -> Pixels:
    """A frame with its turn, zoom, stretch and place changed a little: (size, size).

    The rounder an organism is, the less its long axis can be relied on, and the more it is turned.
    """
    turn, zoom, stretch, x, y = rng.standard_normal(5).clip(-2, 2).tolist()
    turn *= 0.02 + 0.3 * (1 - figure.elongation) + 0.02 / (figure.elongation**2 + 0.01)
    return frame(figure, size, turn, 1.08**zoom, STRETCH + 0.1 * stretch, (0.025 * x, 0.025 * y))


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
