"""The log-Gabor filters of the IFCB v4 method, and an image's responses to them.

Each of the six orientations lies within one half of the frequency plane, so only half of a
spectrum is ever filtered. Three lie along the rows' half, and the other three are found in the
transposed image. Where the half is the negative one, its mirror image is used: that conjugates
the response, which changes nothing that is taken from it.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import fft

from taxasieve.store.images import Pixels

_WAVELENGTHS = (2 * 2.5 ** np.arange(4)).astype(np.float32)
_BANDWIDTH, _CUT_OFF = 0.55, 0.45
# For the image and for its transpose: directions in degrees, and -1 where the half is mirrored.
_ORIENTATIONS = {False: ((0, 1), (30, 1), (150, -1)), True: ((60, -1), (90, -1), (120, -1))}
# Beyond this many pixels, only one orientation at a time stays in a core's cache.
_AT_ONCE = 16_000
# Banks are kept for this many sizes of up to this many pixels: at most 100 MB.
_KEPT_SIZES, _KEPT_PIXELS = 256, 16_000


def responses(image: Pixels, transposed: bool) -> Iterator[np.ndarray]:
    """Complex64 arrays of (scale, orientation, pixel), which together hold three orientations."""
    grey = (image.T if transposed else image).astype(np.float32)
    # The mean is filtered out anyway, and would cost precision.
    grey -= grey.mean()
    bank = _kept_bank if grey.size <= _KEPT_PIXELS else _bank
    radial, angular = bank(len(grey), grey.shape[1], transposed)
    spectrum = fft.rfft2(grey)
    for wedges in (angular,) if grey.size <= _AT_ONCE else angular[:, None]:
        found = np.zeros((len(radial), len(wedges), *grey.shape), np.complex64)
        half = found[..., : spectrum.shape[1]]
        np.multiply(spectrum * wedges, radial[:, None], out=half)
        half[:] = fft.ifft(half, axis=2, overwrite_x=True)
        yield fft.ifft(found, axis=3, overwrite_x=True).reshape(len(radial), len(wedges), -1)


def _frequencies(length: int) -> np.ndarray:
    return (fft.fftfreq(length) * length / max(length - length % 2, 1)).astype(np.float32)


def _bank(rows: int, columns: int, transposed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The (scale, ...) and (orientation, ...) factors of the filters, on half of the spectrum."""
    down, across, half = _frequencies(rows), _frequencies(columns), np.arange(columns // 2 + 1)
    radius = np.sqrt(down[:, None] ** 2 + across[half] ** 2)
    radius[0, 0] = 1
    logs = np.log(radius) + np.log(_WAVELENGTHS)[:, None, None]
    radial = np.exp(logs**2 * np.float32(-0.5 / np.log(_BANDWIDTH) ** 2))
    radial /= 1 + np.exp(30 * np.log(radius / _CUT_OFF))
    radial[:, 0, 0] = 0
    angles = {}
    for side in {side for _, side in _ORIENTATIONS[transposed]}:
        first, second = down[side * np.arange(rows), None], across[side * half]
        angles[side] = np.arctan2(-second, first) if transposed else np.arctan2(-first, second)
    turns = np.abs([angles[side] - float(np.radians(to)) for to, side in _ORIENTATIONS[transposed]])
    distances = np.minimum(turns, 2 * np.pi - turns)
    angular = (1 + np.cos(np.minimum(3 * distances, np.pi))) / 2
    # Weights too small to matter would end as denormal numbers, which are very slow.
    radial[radial < 1e-12] = 0
    return radial, angular


_kept_bank = lru_cache(_KEPT_SIZES)(_bank)
