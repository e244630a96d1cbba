"""Has DINOv2-small describe a sample of the corpus, for our trunk to imitate.

    python pretraining/teacher.py WORK [--per-class N]

Class labels alone would teach the trunk to drop whatever these two instruments' classes do not
need. The teacher's weights do not ship.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import torch
from corpus import Corpus
from transformers import Dinov2Model

from taxasieve.core.threads import allowed_cores
from taxasieve.imaging.framing import ZERO, frame

FEATURES = "teacher.npz"
_SIZE, _BATCH = 98, 16


def describe(work: Path, per_class: int) -> None:
    """Saves corpus rows, and for each the class token and the mean of the patch tokens."""
    corpus = Corpus(work)
    place = pl.int_range(pl.len()).shuffle(0).over("source", "label", "split")
    rows = np.flatnonzero(corpus.table.select((pl.col("split") == "train") & (place < per_class)))
    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    model.to(device)
    torch.set_num_threads(1)

    @torch.inference_mode()
    def run(batch: np.ndarray) -> np.ndarray:
        frames = np.stack([frame(corpus.foreground(row), _SIZE, stretch=0.3) for row in batch])
        dark_on_light = 1.8 - 3.6 * (torch.from_numpy(frames).float() - ZERO) / (255 - ZERO)
        tokens = model(dark_on_light[:, None].expand(-1, 3, -1, -1).to(device)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).half().cpu().numpy()

    with ThreadPoolExecutor(allowed_cores()) as pool:
        features = list(pool.map(run, np.split(rows, range(_BATCH, len(rows), _BATCH))))
    np.savez(work / FEATURES, rows=rows, features=np.concatenate(features))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--per-class", type=int, default=200)
    describe(**vars(parser.parse_args()))
