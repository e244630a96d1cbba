"""The IFCB v4 method written straight from its formulas, with NumPy and SciPy in double precision.

The tests check the fast code against it, and benchmarks/prediction/measuring.py times both.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

EIGHT, FOUR = np.ones((3, 3), bool), ndimage.generate_binary_structure(2, 1)


def edge_strength(image):
    v, u = np.meshgrid(*(np.fft.fftfreq(n) * n / (n - n % 2) for n in image.shape), indexing="ij")
    radius, theta = np.hypot(u, v), np.arctan2(-v, u)
    radius[0, 0] = 1
    radial = [
        np.exp(-(np.log(2 * 2.5**s * radius) ** 2) / (2 * np.log(0.55) ** 2))
        / (1 + (radius / 0.45) ** 30)
        for s in range(4)
    ]
    spectrum, strength = np.fft.fft2(image.astype(float)), np.zeros(image.shape)
    spectrum[0, 0] = 0
    for direction in np.arange(6) * np.pi / 6:
        distance = np.abs(np.arctan2(np.sin(theta - direction), np.cos(theta - direction)))
        wedge = (1 + np.cos(np.minimum(3 * distance, np.pi))) / 2
        z = np.array([np.fft.ifft2(spectrum * each * wedge) for each in radial])
        amplitudes, summed = np.abs(z), z.sum(0)
        q = z * np.conj(summed) / (np.abs(summed) + 1e-4)
        energy = (q.real - np.abs(q.imag)).sum(0)
        tau = 1.624 * np.median(amplitudes[0]) / np.sqrt(np.log(4))
        noise = max(1e-4, tau * (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)))
        width = (amplitudes.sum(0) / (amplitudes.max(0) + 1e-4) - 1) / 3
        weight = 1 / (1 + np.exp(5 * (0.3 - width)))
        strength += (weight * np.maximum(energy - noise, 0) / amplitudes.sum(0)) ** 2
    return strength / 3


def thin(mask):
    height, width = mask.shape
    steps = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    for side in (0, 4) * 3:
        padded = np.pad(mask, 1)
        x = [padded[1 + a : 1 + a + height, 1 + b : 1 + b + width] for a, b in steps] * 2
        crossings = sum(~x[i] & (x[i + 1] | x[i + 2]) for i in (0, 2, 4, 6))
        pairs = np.minimum(*(sum(x[i] | x[i + 1] for i in range(k, 8, 2)) for k in (0, 1)))
        held = (x[side + 1] | x[side + 2] | ~x[side + 7]) & x[side]
        mask = mask & ~((crossings == 1) & (pairs >= 2) & (pairs <= 3) & ~held)
    return mask


def dark(image):
    values = image.ravel().astype(float)
    bright = values > 127.5
    if bright.all() or not bright.any():
        far = np.abs(values - values.mean()).argmax()
        bright = (np.arange(len(values)) == far) == (values[far] > values.mean())
    for _ in range(100):
        nearer = np.abs(values - values[bright].mean()) < np.abs(values - values[~bright].mean())
        if (nearer == bright).all():
            break
        bright = nearer
    shades = image.astype(np.float32) / np.float32(255)
    return shades <= shades.ravel()[bright].min() * np.float32(0.75)


def large_blobs(mask):
    regions, _ = ndimage.label(mask, EIGHT)
    found = [regions[box] == n for n, box in enumerate(ndimage.find_objects(regions), 1)]
    return sorted((blob for blob in found if blob.sum() > 40), key=lambda blob: -blob.sum())


def find_blobs(image):
    strength = edge_strength(image)
    edges = ndimage.binary_propagation(strength > 0.3, EIGHT, strength > 0.09)
    for view in (edges.T, edges):
        view[0] &= view[1]
        view[-1] &= view[-2]
    closed = ndimage.binary_closing(np.pad(edges, 2), ndimage.iterate_structure(FOUR, 2))
    mask = ndimage.binary_fill_holes(thin(closed[2:-2, 2:-2]) | dark(image))
    return large_blobs(ndimage.binary_erosion(mask, FOUR, border_value=1)) or large_blobs(mask)


def volume(blob):
    (y, x), boundary = np.nonzero(blob), blob & ~ndimage.binary_erosion(blob, FOUR)
    covariance, area = np.cov(x, y), len(x)
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(0))
    try:
        hull = ConvexHull(np.argwhere(boundary))
        convex = hull.volume + hull.area / 2
    except QhullError:
        convex = area
    round_enough = 1 - (minor / major) ** 2 < 0.64 and np.sqrt(4 * area / np.pi) / major > 0.8
    if not (convex / area < 1.2 or round_enough):
        heights = 1 + ndimage.distance_transform_edt(~boundary)[blob]
        width = 4 * heights.mean() - 2
        return np.pi * heights.sum() * width**2 / (width**2 + 2 * width + 0.5)
    reach = max(y.mean(), blob.shape[0] - y.mean(), x.mean(), blob.shape[1] - x.mean())
    square = np.zeros((int(np.ceil(2 * reach - 1e-9)),) * 2)
    square[y + int(reach - y.mean() + 1e-9), x + int(reach - x.mean() + 1e-9)] = 1
    angle = np.degrees(np.arctan2(2 * covariance[0, 1], covariance[0, 0] - covariance[1, 1])) / 2
    counts = ndimage.rotate(square, angle, reshape=False, order=0, mode="grid-constant").sum(0)
    r = counts[counts > 0] / 2
    thickness = np.ones(len(r) - 1)
    thickness[0] += 0.5
    thickness[-1] += 0.5
    return (np.pi * thickness / 3 * (r[:-1] ** 2 + r[:-1] * r[1:] + r[1:] ** 2)).sum()
