"""Has DINOv2-small describe a sample of the corpus, for our trunk to imitate.

    python pretraining/teacher.py WORK [--per-class N]

Class labels alone would teach the trunk to drop whatever these two instruments' classes do not
need. The teacher's weights do not ship.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from corpus import Corpus

from taxasieve.core.threads import allowed_cores, threaded
from taxasieve.imaging.framing import ZERO, frame
from taxasieve.networks.dinov2.trunk import DinoV2
from taxasieve.networks.engine import Extractor
from taxasieve.networks.trunk import TrunkSettings

FEATURES = "teacher.npz"
_SIZE, _BATCH = 98, 64
# DINOv2 gets the organism dark on light, as in a photograph.
_SHADES = np.clip(220 - 205 * (np.arange(256) - ZERO) / (255 - ZERO), 0, 255).astype(np.uint8)


def describe(work: Path, per_class: int) -> None:
    """Saves corpus rows, and DINOv2's features of each."""
    corpus = Corpus(work)
    place = pl.int_range(pl.len()).shuffle(0).over("source", "label", "split")
    rows = np.flatnonzero(corpus.table.select((pl.col("split") == "train") & (place < per_class)))
    trunk = DinoV2(TrunkSettings(backbone=DinoV2.name, size=_SIZE))
    extractor = Extractor(trunk.int8_graph(None), trunk.framing, trunk.side)

    def run(batch: np.ndarray) -> np.ndarray:
        frames = np.stack([frame(corpus.foreground(row), _SIZE, stretch=0.3) for row in batch])
        return extractor.of_frames(_SHADES[frames][..., None])

    batches = np.split(rows, range(_BATCH, len(rows), _BATCH))
    features = np.concatenate(list(threaded(run, batches, allowed_cores())))
    np.savez(work / FEATURES, rows=rows, features=features)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--per-class", type=int, default=350)
    describe(**vars(parser.parse_args()))
