"""The feature cache: a trunk's features of each view of each image, computed once."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from taxasieve.core import progress
from taxasieve.core.files import atomic, digest
from taxasieve.core.threads import threaded
from taxasieve.imaging.augmentation import View, render
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.viewing import VIEWS, Viewer
from taxasieve.networks.engine import Extractor
from taxasieve.networks.registry import entry_of
from taxasieve.networks.trunk import Trunk, TrunkSettings

_BATCH = 64
_CHUNK_IMAGES = 1024
_MOST_BYTES_IN_MEMORY = 2**30
# Stored embeddings and the splits of repeated views depend on this.
UNTRAINED = TrunkSettings(backbone="sievenet-1", size=64)


@cache
def untrained(colour: bool) -> tuple[Trunk, Extractor]:
    """The trunk that compares images where there is no model, held in memory."""
    trunk = entry_of(UNTRAINED.backbone)(UNTRAINED, colour)
    graph = trunk.int8_graph(None) or trunk.float_graph()
    return trunk, Extractor(graph, trunk.framing, trunk.side)


class FeatureCache:
    """Files beside the graph, keyed by the images' pixels, so they serve any split or later run."""

    def __init__(self, graph: Path, trunk: Trunk, image_set: ImageSet) -> None:
        self.graph, self.image_set = graph, image_set
        self.size, self.framing, self._threads = trunk.side, trunk.framing, trunk.threads
        self.most_views = trunk.most_views
        self._extractor = Extractor(graph, self.framing, self.size)
        self._keys: dict[Path, np.ndarray] = {}

    def view(self, number: int) -> View:
        """The view that prediction takes as its `number`th."""
        return View(VIEWS[self.framing][number])

    def costs(self, rows: np.ndarray) -> tuple[float, float]:
        """The seconds to read and frame one such image, and to run the trunk on one view."""

        def framed(batch: np.ndarray) -> np.ndarray:
            return self._extractor.frames(
                Viewer(self.image_set.particles(batch)), np.arange(_BATCH)
            )

        batches = np.random.default_rng(0).choice(rows, (4 * self._threads, _BATCH))
        self._extractor.of_frames(framed(batches[0]))
        start = time.perf_counter()
        frames = list(threaded(framed, batches, self._threads))
        middle = time.perf_counter()
        list(threaded(self._extractor.of_frames, frames, self._threads))
        return (middle - start) / batches.size, (time.perf_counter() - middle) / batches.size

    def get(self, rows: np.ndarray, views: Sequence[View] = (View(),)) -> np.ndarray:
        """(views, rows, width) float16."""
        self.compute(rows, views)
        shape = (len(views), len(rows), self._extractor.width)
        if 2 * np.prod(shape) <= _MOST_BYTES_IN_MEMORY:
            features = np.empty(shape, np.float16)
        else:
            with tempfile.TemporaryFile(dir=self.graph.parent) as spill:
                features = np.memmap(spill, np.float16, "w+", shape=shape)
        order = np.argsort(self.image_set.keys[rows])
        wanted = self.image_set.keys[rows][order]
        for layer, view in zip(features, views, strict=True):
            for path, keys in self._chunks(view).items():
                first, last = np.searchsorted(wanted, keys), np.searchsorted(wanted, keys, "right")
                # Identical images want the same stored row.
                source = np.repeat(np.arange(len(keys)), last - first)
                if len(source):
                    places = (
                        first[source] + np.arange(len(source)) - np.searchsorted(source, source)
                    )
                    with np.load(path) as chunk:
                        layer[order[places]] = chunk["features"][source]
        return features

    def compute(self, rows: np.ndarray, views: Sequence[View]) -> None:
        """Run the trunk on whatever is not stored yet."""
        keys, first = np.unique(self.image_set.keys[rows], return_index=True)
        order = np.argsort(first)
        rows, keys = rows[first[order]], keys[order]
        stored = [np.concatenate([keys[:0], *self._chunks(view).values()]) for view in views]
        missing = np.array([~np.isin(keys, known) for known in stored])
        rows, missing = rows[missing.any(0)], missing[:, missing.any(0)]
        if len(rows) == 0:
            return

        def extract(start: int) -> list[np.ndarray]:
            span = slice(start, start + _BATCH)
            return self._extract(rows[span], views, missing[:, span])

        with progress.task(f"Looking at images ({self.size} px)", int(missing.sum())) as advance:
            batches = threaded(extract, range(0, len(rows), _BATCH), self._threads)
            for start in range(0, len(rows), _CHUNK_IMAGES):
                span = slice(start, start + _CHUNK_IMAGES)
                done = []
                for _ in range(0, len(rows[span]), _BATCH):
                    done.append(next(batches))
                    advance(sum(map(len, done[-1])))
                for view, lacking, pieces in zip(
                    views, missing, zip(*done, strict=True), strict=True
                ):
                    self._store(view, rows[span][lacking[span]], np.concatenate(pieces))

    def _extract(
        self, rows: np.ndarray, views: Sequence[View], missing: np.ndarray
    ) -> list[np.ndarray]:
        viewer, keys = Viewer(self.image_set.particles(rows)), self.image_set.keys[rows]
        features = []
        for view, lacking in zip(views, missing, strict=True):
            if len(chosen := np.flatnonzero(lacking)):
                pixels = render(viewer, chosen, keys[chosen], view, self.size, self.framing)
                features.append(self._extractor.of_frames(pixels))
            else:
                features.append(np.empty((0, self._extractor.width), np.float16))
        return features

    def _folder(self, view: View) -> Path:
        return self.graph.with_suffix("") / view.name

    def _store(self, view: View, rows: np.ndarray, features: np.ndarray) -> None:
        if len(rows):
            keys = self.image_set.keys[rows]
            path = self._folder(view) / f"{digest(keys.tobytes())}.npz"
            with atomic(path) as temporary, temporary.open("wb") as file:
                np.savez(file, keys=keys, features=features)

    def _chunks(self, view: View) -> dict[Path, np.ndarray]:
        """The view's files with their keys. Other processes may have added some."""
        paths = sorted(self._folder(view).glob("*.npz"))
        for path in paths:
            if path not in self._keys:
                with np.load(path) as chunk:
                    self._keys[path] = chunk["keys"]
        return {path: self._keys[path] for path in paths}


def standardiser(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Scales features as in the sample, without blowing up those that hardly vary."""
    centre, spread = sample.mean(0), sample.std(0)
    return lambda features: (features - centre) / (spread + 0.05 * spread.mean() + 1e-6)
