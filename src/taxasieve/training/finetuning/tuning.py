"""Fine-tunes SieveNet until its epochs or its time are used up, whichever comes first."""

import io
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from taxasieve.core import progress
from taxasieve.core.errors import log
from taxasieve.core.files import write_bytes
from taxasieve.imaging.distortion import degraded, posed
from taxasieve.imaging.framing import FLIPS, Foreground, extract_foreground
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import reorient
from taxasieve.training.config import Config, Network
from taxasieve.training.finetuning.devices import best_device
from taxasieve.training.finetuning.muon import Muon
from taxasieve.training.finetuning.networks import Head
from taxasieve.training.finetuning.sievenet import SieveNet
from taxasieve.training.heads.fitting import require_finite
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.sievenet import weights
from taxasieve.training.sievenet.layers import LAYERS

_PIECE, _SAMPLE_PIECES, _PARTS = 64, 16, 1000
_HEAD_RATE, _HARSHNESS = 3e-3, 0.15
# The new head learns alone until the first share of the way, and the trunk fully from the second.
_WARMING = 0.02, 0.1
# A class of n images is drawn in proportion to n to this power.
_POWER = 0.6
_SAVE_SECONDS = 60
_MOST_BYTES_KEPT = 2**29


class Tuning:
    def __init__(
        self, images: ImageSet, network: Network, task: TrainingTask, config: Config, threads: int
    ) -> None:
        self._images, self._network, self._task, self._config = images, network, task, config
        self._device = best_device()
        # An Apple GPU takes commands from one thread only.
        self._threads = 1 if self._device == "mps" else threads
        self._figures: dict[int, Foreground] = {}
        self._room = _MOST_BYTES_KEPT
        torch.manual_seed(config.seed)
        self._trunk = SieveNet()
        self._trunk.take(weights.load(network), network.side)
        # Dropout would draw from one generator on several threads, in an order that varies.
        settings = config.head.model_copy(update={"dropout": 0.0})
        self._head = Head(LAYERS[-1].width, task.outputs, settings, plain=False)
        self._whole = nn.ModuleList([self._trunk, self._head])
        self._whole.to(self._device).to(memory_format=torch.channels_last)

    def run(self, seconds: float, checkpoint: Path) -> weights.Weights:
        """The tuned weights. After an interruption, it goes on from `checkpoint`."""
        threads = torch.get_num_threads()
        # Each core takes whole pieces of a batch, which is faster than sharing every layer.
        torch.set_num_threads(1)
        try:
            with ThreadPoolExecutor(self._threads) as pool:
                return self._run(pool, time.monotonic() + seconds, checkpoint)
        finally:
            torch.set_num_threads(threads)

    def _run(self, pool: ThreadPoolExecutor, end: float, checkpoint: Path) -> weights.Weights:
        schedule, start = self._network.fine_tuning, time.monotonic()
        rng = np.random.default_rng(self._config.seed)
        drawn = rng.integers(len(self._task.rows), size=(_SAMPLE_PIECES, _PIECE))
        sample, sizes = zip(*pool.map(self._inputs, drawn, rng.spawn(len(drawn))), strict=True)
        with torch.no_grad():
            self._head.standardise(self._features(sample[0]), sizes[0])
        kernels = list(self._trunk.convolutions.parameters())
        rest = [*self._trunk.norms.parameters(), *self._head.parameters()]
        muon = Muon(kernels, schedule.rate)
        adam = torch.optim.AdamW(rest, weight_decay=schedule.weight_decay, fused=True)
        parts = {"whole": self._whole, "muon": muon, "adam": adam}
        done, first = 0.0, 0
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location=self._device)
            for name, part in parts.items():
                part.load_state_dict(state[name])  # type: ignore[attr-defined]
            done, first = state["done"], state["step"]
        steps, saved, before = schedule.epochs * self._task.steps(schedule.batch), start, done
        with progress.task("Fine-tuning", _PARTS) as advance:
            advance(int(done * _PARTS))
            for step, entries in enumerate(self._batches(first), first + 1):
                warm = float(np.interp(done, _WARMING, (0, 1)))
                muon.param_groups[0]["lr"] = schedule.rate * warm * (1 - done)
                adam.param_groups[0]["lr"] = _HEAD_RATE * (1 - done)
                self._differentiate(pool, entries, step, kernels + rest)
                muon.step()
                adam.step()
                now, shown = time.monotonic(), int(done * _PARTS)
                spent = before + (1 - before) * (now - start) / (end - start)
                done = min(1.0, max(step / steps, spent))
                advance(int(done * _PARTS) - shown)
                if done == 1:
                    break
                if now - saved > _SAVE_SECONDS:
                    state = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
                    torch.save(state | {"done": done, "step": step}, buffer := io.BytesIO())
                    write_bytes(checkpoint, buffer.getvalue())
                    saved = now
        log.info(
            f"Fine-tuned for {step / steps * schedule.epochs:.1f} of {schedule.epochs} epochs."
        )
        return self._trunk.weights({self._network.side: sample})

    def _batches(self, first: int) -> Iterator[np.ndarray]:
        """Endless batches, from the one with this number on."""
        task, batch, config = self._task, self._network.fine_tuning.batch, self._config
        steps = task.steps(batch)
        for epoch in count(first // steps):
            rng = np.random.default_rng([config.seed, epoch])
            batches = task.batches(batch, rng)
            if config.prior_strength and not config.detector.targets:
                # Nothing else favours the rare classes, and short runs would hardly see them.
                chances = np.bincount(task.answers)[task.answers] ** (_POWER - 1)
                shape = steps, len(batches[-1])
                batches = list(rng.choice(len(chances), shape, p=chances / chances.sum()))
            yield from batches[max(0, first - epoch * steps) :]

    def _differentiate(
        self, pool: ThreadPoolExecutor, entries: np.ndarray, step: int, learnt: list[nn.Parameter]
    ) -> None:
        """Give each parameter its gradient on one batch."""
        count = max(1, len(entries) // _PIECE)
        pieces = [entries[k::count] for k in range(count)]

        def answer(piece: np.ndarray, rng: np.random.Generator) -> Tensor:
            pixels, sizes = self._inputs(piece, rng)
            return self._head(self._features(pixels), sizes)

        rngs = np.random.default_rng([self._config.seed, 0, step]).spawn(count)
        logits = list(pool.map(answer, pieces, rngs))
        slopes = self._task.slopes(torch.cat(logits).numpy(force=True), np.concatenate(pieces))
        require_finite(slopes)
        above = torch.from_numpy(slopes).float().to(self._device).split(list(map(len, pieces)))
        found = pool.map(torch.autograd.grad, logits, [learnt] * count, above)
        for parameter, parts in zip(learnt, zip(*found, strict=True), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(sum(parts[1:], parts[0]))

    def _features(self, pixels: Tensor) -> Tensor:
        return self._trunk(pixels)[-1].mean((2, 3))

    def _inputs(self, entries: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A distorted frame of each entry, and its sizes."""
        rows, size = self._task.rows[entries], self._network.side
        frames = [degraded(posed(each, size, rng), _HARSHNESS, rng) for each in self._lifted(rows)]
        flips = rng.choice(FLIPS if self._config.augment else FLIPS[:1], len(frames))
        pixels = np.concatenate(
            [reorient(each[None, ..., None], k) for each, k in zip(frames, flips, strict=True)]
        )
        sizes = self._images.sizes[rows]
        return torch.from_numpy(pixels).to(self._device), torch.from_numpy(sizes).to(self._device)

    def _lifted(self, rows: np.ndarray) -> list[Foreground]:
        """Figures are kept in memory for as long as there is room."""
        found = {row: self._figures.get(row) for row in rows.tolist()}
        new = [row for row, figure in found.items() if figure is None]
        for row, particle in zip(
            new, self._images.particles(np.array(new, int), False), strict=True
        ):
            found[row] = figure = extract_foreground(particle)
            if self._room > 0:
                self._figures[row] = figure
                self._room -= figure.pixels.nbytes + figure.outline.nbytes + 1024
        return [found[row] for row in rows.tolist()]  # type: ignore[misc]
