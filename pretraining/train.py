"""Pretrains SieveNet on the corpus for a given time. Run it again to resume.

    python pretraining/train.py WORK --minutes N [--start WEIGHTS] [--without LABEL...]

The loss is cross-entropy within each image's own data set, plus the cosine distance to the
teacher's features. Part of each label is the network's own mean answer for earlier views of that
image, which makes one view answer like many and softens wrong labels.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import torch
from corpus import Corpus
from torch import nn
from torch.nn import functional

from taxasieve.core.threads import allowed_cores
from taxasieve.imaging.augmentation import degraded, posed
from taxasieve.imaging.framing import frame
from taxasieve.imaging.preprocessing import SIZE_FEATURES, reorient
from taxasieve.networks.sievenet.module import SieveNetModule
from taxasieve.networks.sievenet.weights import LAYERS, load
from taxasieve.training.finetuning.loop import Learner, in_bfloat16, piece_pool, sum_gradients
from taxasieve.training.finetuning.muon import Muon

CHECKPOINT = "checkpoint.pt"
_PIECES, _PIECE = 4, 128
_MUON_RATE, _ADAM_RATE = 0.016, 2e-3
# The new heads learn alone for the first of these steps, and the trunk fully from the second.
_WARMING = 40, 150
_TEACHER_WIDTH, _TEACHER_WEIGHT = 256, 2.0
_OWN_ANSWER = 0.35
_HARSHNESS = 0.4
# Each data set's share of a batch. A class of n images is drawn in proportion to n^power.
_SHARES = {"planktonset": 0.4, "lifewatch": 0.6}
_POWERS = {"planktonset": 0.75, "lifewatch": 0.45}
# From each share of the time on, the frame sizes and how often each is drawn.
SIZES = {0.0: {48: 0.65, 64: 0.25, 32: 0.1}, 0.4: {64: 0.7, 48: 0.2, 32: 0.1}}
SIZES[0.85] = {64: 0.6, 80: 0.1, 96: 0.05, 48: 0.15, 32: 0.1}
_REPORTS = 12


class Student(nn.Module):
    """The hidden layer keeps the trunk from shaping its features after these classes alone."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.trunk, width = SieveNetModule(), LAYERS[-1].width
        self.hidden = nn.Linear(width + SIZE_FEATURES, 512, bias=False)
        self.classes = nn.Sequential(
            nn.BatchNorm1d(512), nn.GELU(), nn.Dropout(0.2), nn.Linear(512, classes)
        )
        self.imitation = nn.Linear(width, _TEACHER_WIDTH)

    def forward(self, pixels: torch.Tensor, sizes: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with in_bfloat16(pixels.device.type):
            features = self.trunk.pooled(pixels)
        return self.classes(self.hidden(torch.cat([features, sizes], 1))), self.imitation(features)


class Examples:
    """The corpus as training examples: frames, labels and the teacher's features."""

    def __init__(self, work: Path, device: str, without: list[str]) -> None:
        self.corpus, self.device = Corpus(work), device
        withheld = pl.when(pl.col("label").is_in(without)).then(pl.lit("withheld"))
        self.table = table = self.corpus.table.with_columns(split=withheld.otherwise("split"))
        self.labels = table.select(pl.struct("source", "label").rank("dense") - 1).to_series()
        self.labels = self.labels.to_numpy().astype(np.int64)
        self.classes = int(self.labels.max()) + 1
        sources = table["source"].rank("dense").to_numpy() - 1
        owner = np.zeros(self.classes, int)
        owner[self.labels] = sources
        self._foreign = torch.tensor(-1e4 * (owner[:, None] != owner), dtype=torch.float32)
        self.sizes = (self.corpus.sizes - self.corpus.sizes.mean(0)) / self.corpus.sizes.std(0)
        power = pl.col("source").replace_strict(_POWERS)
        weight = (pl.col("split") == "train") * pl.len().over("source", "label", "split") ** (
            power - 1
        )
        share = pl.col("source").replace_strict(_SHARES)
        chances = table.with_columns(weight=weight).select(
            share * pl.col("weight") / pl.col("weight").sum().over("source")
        )
        self._ladder = chances.to_series().to_numpy().cumsum()
        self._teacher = self._teacher_features(work, len(table))
        self.answers = functional.one_hot(torch.from_numpy(self.labels)).half()

    @staticmethod
    def _teacher_features(work: Path, rows: int) -> torch.Tensor:
        """The teacher's main directions, half whitened. An image that it never saw has zeros."""
        with np.load(work / "teacher.npz") as saved:
            features, described = torch.from_numpy(saved["features"]).float(), saved["rows"]
        features -= features.mean(0)
        variances, directions = torch.linalg.eigh(features.T @ features)
        main = directions[:, -_TEACHER_WIDTH:] / variances[-_TEACHER_WIDTH:] ** 0.25
        teacher = torch.zeros(rows, _TEACHER_WIDTH)
        teacher[described] = functional.normalize(features @ main)
        return teacher

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, torch.Tensor]:
        """Rows, and a distorted frame of each."""
        rows = np.searchsorted(self._ladder, rng.random(_PIECE) * self._ladder[-1], "right")
        frames = [
            degraded(posed(self.corpus.foreground(r), size, rng), _HARSHNESS, rng) for r in rows
        ]
        quarters = np.split(np.stack(frames)[..., None], 4)
        pixels = np.concatenate([reorient(each, flip) for flip, each in enumerate(quarters)])
        return rows, torch.from_numpy(pixels).to(self.device)

    def answer(
        self, student: Student, rows: np.ndarray, pixels: torch.Tensor, sizes: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        logits, imitation = student(pixels, torch.from_numpy(sizes).float().to(self.device))
        return logits.cpu() + self._foreign[self.labels[rows]], imitation.cpu()

    def losses(self, student: Student, size: int, rng: np.random.Generator) -> torch.Tensor:
        """The losses on the labels and on the teacher's features, for one piece of a batch."""
        rows, pixels = self.draw(size, rng)
        sizes = self.sizes[rows] + rng.normal(0, 0.12, (len(rows), 1))
        logits, imitation = self.answer(student, rows, pixels, sizes)
        labels = functional.one_hot(torch.from_numpy(self.labels[rows]), self.classes).float()
        earlier = self.answers[rows].float()
        self.answers[rows] = earlier.lerp(logits.detach().softmax(1), 0.25).half()
        teacher = self._teacher[rows]
        likeness = (functional.normalize(imitation) * teacher).sum() / teacher.square().sum().clamp(
            1
        )
        fit = functional.cross_entropy(logits, labels.lerp(earlier, _OWN_ANSWER))
        return torch.stack([fit, 1 - likeness])

    @torch.no_grad()
    def validate(self, student: Student, size: int) -> dict[str, float]:
        """Accuracy in one view. Each piece is normalised by its own statistics, so it is rough."""
        student.classes.eval()
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.table["split"] == "val"))
        right, rows = [], rows[:3072]
        for piece in np.array_split(rows, 24):
            frames = np.stack([frame(self.corpus.foreground(row), size) for row in piece])[
                ..., None
            ]
            pixels = torch.from_numpy(frames).to(self.device)
            logits = self.answer(student, piece, pixels, self.sizes[piece])[0]
            right.append(logits.argmax(1).numpy() == self.labels[piece])
        student.train()
        sources = self.table["source"][rows].to_numpy()
        return {name: float(np.concatenate(right)[sources == name].mean()) for name in _POWERS}


class Pretraining(Learner):
    def __init__(self, examples: Examples, pool: ThreadPoolExecutor, start: Path | None) -> None:
        self.examples, self._pool, self._losses, self._reports = examples, pool, [], 0
        student = Student(examples.classes)
        if start:
            student.trunk.load_weights(load(start), 64)
        student.to(examples.device, memory_format=torch.channels_last)
        kernels = list(student.trunk.convolutions.parameters())
        rest = [each for each in student.parameters() if not any(each is k for k in kernels)]
        adam = torch.optim.AdamW(rest, weight_decay=0.02, fused=True)
        self.model, self.optimisers = student, [Muon(kernels, _MUON_RATE), adam]

    @property
    def _shares(self) -> dict[int, float]:
        return SIZES[max(begin for begin in SIZES if begin <= self.done)]

    def differentiate(self) -> None:
        parameters, rng = list(self.model.parameters()), np.random.default_rng(self.step)

        def piece(size: int, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
            losses = self.examples.losses(self.model, size, rng)
            self._losses.append(losses.numpy(force=True))
            return torch.autograd.grad(losses[0] + _TEACHER_WEIGHT * losses[1], parameters)

        sizes = rng.choice(list(self._shares), _PIECES, p=list(self._shares.values())).tolist()
        largest_first = sorted(sizes, reverse=True)
        sum_gradients(parameters, self._pool.map(piece, largest_first, rng.spawn(_PIECES)))

    def rates(self) -> list[float]:
        warm, left = float(np.interp(self.step, _WARMING, (0, 1))), 1.005 - self.done
        return [_MUON_RATE * warm * left, _ADAM_RATE * left]

    def state(self) -> dict[str, torch.Tensor]:
        learnt = (self.examples.table["split"] == "train").to_numpy()
        return {"answers": self.examples.answers, "learnt": torch.tensor(learnt)}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        self.examples.answers = state["answers"]

    def report(self, parts: int) -> None:
        """Print the mean losses and the validation accuracy, a dozen times in all."""
        if self._losses and int(self.done * _REPORTS) > self._reports:
            scores = self.examples.validate(self.model, max(self._shares, key=self._shares.get))
            frames = self.step * _PIECES * _PIECE
            print(f"{frames:,} frames:", np.mean(self._losses, 0), scores, flush=True)
            self._losses, self._reports = [], int(self.done * _REPORTS)


def train(work: Path, minutes: float, start: Path | None, without: list[str]) -> None:
    torch.manual_seed(0)
    examples = Examples(work, "cuda" if torch.cuda.is_available() else "cpu", without)
    with piece_pool(allowed_cores()) as pool:
        pretraining = Pretraining(examples, pool, start)
        pretraining.resume(work / CHECKPOINT)
        if pretraining.done == 1 or minutes <= 0:
            sys.exit(f"Nothing is left to do. For a longer training, remove {work / CHECKPOINT}.")
        seconds = 60 * minutes * (1 - pretraining.done)
        pretraining.train(work / CHECKPOINT, pretraining.report, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--start", type=Path, help="a weights file to go on from")
    parser.add_argument("--without", nargs="*", default=[], help="classes to leave out")
    train(**vars(parser.parse_args()))
