"""Turns images into short vectors that lie close together for look-alikes.

The network's features are standardised and partly whitened on a sample of the user's own images,
so that what varies on their instrument decides. The weights were chosen on pws-season, fishcam
and the validation images of the two pretraining sets.
benchmarks/reviewing/look_alikes.py reports on them.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.core.files import digest, write_bytes
from taxasieve.core.threads import threaded
from taxasieve.formats.pixels import load_images
from taxasieve.imaging.examining import Decoding, examine
from taxasieve.networks.features import untrained
from taxasieve.store.images import BLANK, has_colour

DIMENSIONS = 192
# A vector has length 1 and is stored as int8 in steps of one over this.
SCALE = 254
# The space is fitted on up to this many images.
SAMPLE = 3000
_VIEWS, _BATCH = 2, 128
# The width and weight of the measures' two blocks: size; and polarity, background and contrast.
_MEASURES = ((4, 1.0), (3, 0.4))
_WHITENING = 0.2


class Extracted(NamedTuple):
    """One error or None for each item. The other fields cover the readable ones."""

    errors: list[ImageError | None]
    identities: list[tuple[int, int, int]]
    features: np.ndarray


def _blocks(colour: bool) -> list[tuple[int, float]]:
    trunk, extractor = untrained(colour)
    return [*(trunk.blocks() or [(extractor.width, 1.0)]), *_MEASURES]


def extract(items: pl.DataFrame, decoding: Decoding) -> Extracted:
    (errors, identities, viewer), colour = examine(items, decoding), decoding.colour
    if not identities:
        return Extracted(errors, [], np.zeros((0, sum(n for n, _ in _blocks(colour))), np.float32))
    rows, (_, extractor) = np.arange(len(identities)), untrained(colour)
    views = [extractor.features(viewer, rows, view) for view in range(_VIEWS)]
    mean = np.mean(views, axis=0, dtype=np.float32)
    return Extracted(errors, identities, np.c_[np.sqrt(np.abs(mean)), viewer.measures])


def batches(items: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return items.iter_slices(_BATCH)


@dataclass(frozen=True)
class Space:
    decoding: Decoding
    centre: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, sample: pl.DataFrame, threads: int) -> "Space":
        """From items that are spread over the whole input."""
        glance = load_images(sample.gather_every(sample.height // 200 + 1))
        tinted = [has_colour(each) for each in glance if not isinstance(each, ImageError)]
        colour = sum(tinted) > 0.02 * len(tinted)
        decoding = Decoding(colour, sample.select(pl.max("white")).item())
        extracted = threaded(partial(extract, decoding=decoding), batches(sample), threads)
        features = np.concatenate([each.features for each in extracted], dtype=float)
        if not len(features):
            first = next(load_images(sample.head(1)))
            reason = first if isinstance(first, ImageError) else BLANK
            raise TaxasieveError(f"None of the images can be read. {sample['path'][0]}: {reason}.")
        centre, spread, factors = features.mean(0), features.std(0), []
        for width, weight in _blocks(colour):
            own, spread = spread[:width], spread[width:]
            # Features that hardly vary must not be blown up.
            factors.append(weight / np.sqrt(width) / (own + 0.05 * own.mean() + 1e-3))
        scaled = (features - centre) * (factor := np.concatenate(factors))
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        variances, axes = variances[: -DIMENSIONS - 1 : -1], axes[:, : -DIMENSIONS - 1 : -1]
        gains = (variances.clip(0) + 1e-4 * variances[0] + 1e-9) ** -_WHITENING
        return cls(decoding, centre.astype("f4"), (factor[:, None] * axes * gains).astype("f4"))

    @property
    def name(self) -> str:
        return digest(self.centre.tobytes())

    def vectors(self, extracted: Extracted) -> np.ndarray:
        """(items, `DIMENSIONS`) int8; zeros for an image that cannot be read."""
        found = np.zeros((len(extracted.errors), DIMENSIONS), np.int8)
        readable = np.array([error is None for error in extracted.errors], bool)
        found[readable] = stored((extracted.features - self.centre) @ self.projection)
        return found

    def save(self, path: Path) -> None:
        colour, white = self.decoding
        buffer, white = io.BytesIO(), white or 0
        np.savez(buffer, colour=colour, white=white, centre=self.centre, projection=self.projection)
        write_bytes(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Space":
        with np.load(path) as saved:
            if saved["colour"] and "white" not in saved:
                # Its vectors cannot be compared with those that are made now.
                raise ValueError("the space is from a release that measured colour differently")
            decoding = Decoding(bool(saved["colour"]), float(saved.get("white", 0)) or None)
            return cls(decoding, saved["centre"], saved["projection"])


def unit(vectors: np.ndarray) -> np.ndarray:
    """As float32 of length 1."""
    vectors = vectors.astype(np.float32)
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-9
    return vectors


def stored(vectors: np.ndarray) -> np.ndarray:
    return np.rint(unit(vectors) * SCALE).clip(-127, 127).astype(np.int8)


def in_chunks(
    vectors: np.ndarray, work: Callable[[np.ndarray], np.ndarray], rows: int = 4096
) -> np.ndarray:
    """Apply `work` to stored vectors as `unit` ones, a few at a time, and join what it returns."""
    starts = range(0, max(len(vectors), 1), rows)
    return np.concatenate([work(unit(vectors[start : start + rows])) for start in starts])
