"""Edge strength by Kovesi's phase congruency, which does not depend on an edge's contrast."""

import math
from functools import reduce

import cv2
import numpy as np

from taxasieve.imaging.measuring.filter_banks import responses
from taxasieve.store.images import Pixels

_EPSILON = 1e-4
# From the finest scale's median amplitude to the energy of noise, plus two standard deviations.
_NOISE = 1.624 / math.sqrt(math.log(4)) * (math.sqrt(math.pi / 2) + 2 * math.sqrt(2 - math.pi / 2))
_GAIN, _NARROW = 5.0, 0.3


def edge_strength(image: Pixels) -> np.ndarray:
    """For each pixel of a grey image, a third of the six orientations' squared congruencies."""
    plain, transposed = (
        reduce(np.add, map(_squared_congruency, responses(image, way))) for way in (False, True)
    )
    return (plain.reshape(image.shape) + transposed.reshape(image.shape[::-1]).T) / 3


def _squared_congruency(found: np.ndarray) -> np.ndarray:
    """Summed over the orientations of one array of `responses`, which is used up.

    With Z the sum over scales of the responses z, the energy is |Z| less the parts of the z that
    lie across Z. What exceeds the noise is divided by the summed amplitudes, and weighted down
    where only a narrow band of scales responds.
    """
    amplitudes = np.abs(found)
    total, largest = amplitudes.sum(0), amplitudes.max(0)
    noise = np.maximum(_NOISE * _medians(amplitudes[0]), _EPSILON)
    summed = found.sum(0)
    length = np.abs(summed)
    found *= summed.conj()
    energy = length * length
    energy -= np.abs(found.imag, out=amplitudes).sum(0)
    length += _EPSILON
    energy /= length
    energy -= noise
    # W = 1 / (1 + exp(gain (narrow - width))), where width = (total / largest - 1) / 3.
    largest += _EPSILON
    divisor = np.divide(total, largest, out=largest)
    divisor = cv2.exp(cv2.addWeighted(divisor, -_GAIN / 3, divisor, 0, _GAIN * (_NARROW + 1 / 3)))
    divisor += 1
    divisor *= total
    divisor += 1e-20
    congruency = cv2.threshold(energy, 0, 0, cv2.THRESH_TOZERO)[1]
    congruency /= divisor
    congruency *= congruency
    return congruency.sum(0)


def _medians(rows: np.ndarray) -> np.ndarray:
    """Each row's median, as a column. It reorders the rows, and so beats `np.median`."""
    middle = rows.shape[1] // 2
    rows.partition(middle)
    upper = rows[:, middle, None]
    return upper if rows.shape[1] % 2 else (upper + rows[:, :middle].max(1, keepdims=True)) / 2
