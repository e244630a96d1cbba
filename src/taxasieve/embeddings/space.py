"""Turns images into short vectors that lie close together for look-alikes.

SieveNet's features, and for large images DINOv2's too, are standardised and partly whitened on a
sample of the user's own images, so that what varies on their instrument decides. The weights were
chosen on pws-season, fishcam, zoolake, benthic's training images and the validation images of the
two pretraining sets. benchmarks/reviewing/look_alikes.py reports on them.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import eigh

from taxasieve.core.errors import ImageError, TaxasieveError, log
from taxasieve.core.files import digest, write_bytes
from taxasieve.core.threads import threaded
from taxasieve.formats.pixels import load_images
from taxasieve.imaging.examining import Decoding, examine
from taxasieve.networks.dinov2.trunk import DinoV2
from taxasieve.networks.engine import Extractor
from taxasieve.networks.features import untrained
from taxasieve.networks.trunk import TrunkSettings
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
# From this median side, images have detail that SieveNet's small frames lose.
_LARGE = 200
_FOR_DETAIL = TrunkSettings(backbone=DinoV2.name, size=112)


class Extracted(NamedTuple):
    """One error or None for each item. The other fields cover the readable ones."""

    errors: list[ImageError | None]
    identities: list[tuple[int, int, int]]
    features: np.ndarray


class Networks(NamedTuple):
    """What makes the features. `dinov2` is its graph, or empty where it is not used."""

    decoding: Decoding
    dinov2: bytes = b""

    @classmethod
    def suiting(cls, sample: pl.DataFrame) -> "Networks":
        glance = load_images(sample.gather_every(sample.height // 200 + 1))
        seen = [(has_colour(x), max(x.shape[:2])) for x in glance if not isinstance(x, ImageError)]
        colour = sum(tinted for tinted, _ in seen) > 0.02 * len(seen)
        decoding = Decoding(colour, sample.select(pl.max("white")).item())
        if sum(side >= _LARGE for _, side in seen) <= len(seen) / 2:
            return cls(decoding)
        try:
            return cls(decoding, DinoV2(_FOR_DETAIL, colour).int8_graph(None))
        except TaxasieveError:
            log.warning(
                f"{DinoV2.name} could not be downloaded. With it, groups and searches of such "
                "large images are better. Delete the folder `embeddings` in the results, and run "
                "this again once you are online."
            )
            return cls(decoding)

    def blocks(self) -> list[tuple[int, float]]:
        trunk, extractor = untrained(self.decoding.colour)
        detail = DinoV2(_FOR_DETAIL).blocks() if self.dinov2 else ()
        return [*(trunk.blocks() or [(extractor.width, 1.0)]), *_MEASURES, *detail]

    def extract(self, items: pl.DataFrame) -> Extracted:
        errors, identities, viewer = examine(items, self.decoding)
        if not identities:
            width = sum(width for width, _ in self.blocks())
            return Extracted(errors, [], np.zeros((0, width), np.float32))
        rows, (_, extractor) = np.arange(len(identities)), untrained(self.decoding.colour)
        views = [extractor.features(viewer, rows, view) for view in range(_VIEWS)]
        parts = [np.sqrt(np.abs(np.mean(views, axis=0, dtype=np.float32))), viewer.measures]
        if self.dinov2:
            parts.append(_running(self.dinov2).features(viewer, rows))
        return Extracted(errors, identities, np.hstack(parts))


@lru_cache(maxsize=1)
def _running(graph: bytes) -> Extractor:
    return Extractor(graph, DinoV2.framing, _FOR_DETAIL.size)


def batches(items: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return items.iter_slices(_BATCH)


@dataclass(frozen=True)
class Space:
    networks: Networks
    centre: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, sample: pl.DataFrame, threads: int) -> "Space":
        """From items that are spread over the whole input."""
        networks = Networks.suiting(sample)
        extracted = threaded(networks.extract, batches(sample), threads)
        features = np.concatenate([each.features for each in extracted], dtype=float)
        if not len(features):
            first = next(load_images(sample.head(1)))
            reason = first if isinstance(first, ImageError) else BLANK
            raise TaxasieveError(f"None of the images can be read. {sample['path'][0]}: {reason}.")
        centre, spread, factors = features.mean(0), features.std(0), []
        for width, weight in networks.blocks():
            own, spread = spread[:width], spread[width:]
            # Features that hardly vary must not be blown up.
            factors.append(weight / np.sqrt(width) / (own + 0.05 * own.mean() + 1e-3))
        scaled = (features - centre) * (factor := np.concatenate(factors))
        variances, axes = _main_axes(scaled)
        gains = (variances.clip(0) + 1e-4 * variances[0] + 1e-9) ** -_WHITENING
        return cls(networks, centre.astype("f4"), (factor[:, None] * axes * gains).astype("f4"))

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
        (colour, white), graph = self.networks
        np.savez(
            buffer := io.BytesIO(),
            colour=colour,
            white=white or 0,
            dinov2=np.frombuffer(graph, np.uint8),
            centre=self.centre,
            projection=self.projection,
        )
        write_bytes(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Space":
        with np.load(path) as saved:
            if saved["colour"] and "white" not in saved:
                # Its vectors cannot be compared with those that are made now.
                raise ValueError("the space is from a release that measured colour differently")
            decoding = Decoding(bool(saved["colour"]), float(saved.get("white", 0)) or None)
            networks = Networks(decoding, saved["dinov2"].tobytes() if "dinov2" in saved else b"")
            return cls(networks, saved["centre"], saved["projection"])


def _main_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest `DIMENSIONS` variances of centred points, in falling order, and their axes."""
    width = points.shape[1]
    covariance = (points.T @ points / len(points)).astype(np.float32)
    variances, axes = eigh(covariance, subset_by_index=(width - DIMENSIONS, width - 1))
    return variances[::-1], axes[:, ::-1]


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
