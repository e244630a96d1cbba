"""Classifies a table of items with a stored model."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.data.errors import ImageError
from taxasieve.data.results import part_schema
from taxasieve.formats.pixels import load_images
from taxasieve.prediction.appearance import count_unlike
from taxasieve.prediction.cascade import Answers, Evidence, Scorer, decide, gather, pool
from taxasieve.prediction.engine import Engine
from taxasieve.prediction.model_folder import Member, StoredModel
from taxasieve.prediction.preprocessing import (
    SIZE_FEATURES,
    SYMMETRIES,
    Particle,
    measure,
    prepare,
    reorient,
    squares,
)

# Images that one thread decodes and then classifies.
_BATCH = 128


class _Network:
    def __init__(self, model: StoredModel, member: Member, device: str) -> None:
        trunk = member.trunk if device == "cpu" else member.float_trunk
        self._trunk = Engine(model.folder / trunk, device)
        self._head = Engine(model.folder / member.head)
        self._size = member.size

    def scorer(self, particles: Sequence[Particle], measures: np.ndarray) -> Scorer:
        def score(rows: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
            batch = squares([particles[row] for row in rows], self._size)
            features = self._trunk.features(reorient(batch, SYMMETRIES[view]))
            evidence, novelty = self._head(features=features, sizes=measures[rows, :SIZE_FEATURES])
            return evidence, novelty

        return score


class _Batch(NamedTuple):
    """One error or None for each item; the other fields cover the readable ones."""

    errors: list[str | None]
    sides: list[tuple[int, int]]
    evidence: Evidence | None
    unlike: Counter[str]


class Predictor:
    """While one thread decodes its next batch, the others keep their cores in the network."""

    def __init__(self, model: StoredModel, threads: int, device: str = "cpu") -> None:
        self.manifest = manifest = model.manifest
        self._members = [_Network(model, member, device) for member in manifest.members]
        self._gate = _Network(model, manifest.gate, device) if manifest.gate else None
        self._pool = ThreadPoolExecutor(threads)

    def classify(self, items: pl.DataFrame) -> tuple[pl.DataFrame, Counter[str]]:
        """The items with their answers, in `part_schema`, and how they differ from training."""
        schema = part_schema(len(self.manifest.classes))
        batches = list(self._pool.map(self._run, items.iter_slices(_BATCH)))
        errors = pl.Series([error for batch in batches for error in batch.errors], dtype=pl.String)
        items = items.with_columns(error=errors).with_row_index("row")
        if scored := [batch.evidence for batch in batches if batch.evidence is not None]:
            evidence = Evidence(*map(np.concatenate, zip(*scored, strict=True)))
            readable = items.filter(pl.col("error").is_null())
            if items["view"].max():
                evidence = pool(evidence, readable["id"].rank("dense").to_numpy() - 1)
                items = _readable_view_first(items)
            sides = np.array([side for batch in batches for side in batch.sides])
            answers = answer_table(decide(evidence, self.manifest.rule), self.manifest.classes)
            answers = answers.with_columns(
                row=readable["row"], width=pl.Series(sides[:, 0]), height=pl.Series(sides[:, 1])
            )
            items = items.join(answers, on="row", how="left", maintain_order="left")
        rows = pl.concat([pl.DataFrame(schema=schema), items], how="diagonal_relaxed")
        unlike = sum((batch.unlike for batch in batches), Counter[str]())
        return rows.select(schema.names()).cast(schema), unlike

    def _run(self, items: pl.DataFrame) -> _Batch:
        colour = self.manifest.colour
        errors: list[str | None] = []
        particles = []
        for loaded in load_images(items, grey=not colour):
            if isinstance(loaded, ImageError):
                errors.append(str(loaded))
            else:
                errors.append(None)
                particles.append(prepare(loaded, colour))
        if not particles:
            return _Batch(errors, [], None, Counter())
        measures = measure(particles)
        evidence = gather(
            np.arange(len(particles)),
            [member.scorer(particles, measures) for member in self._members],
            self._gate.scorer(particles, measures) if self._gate else None,
            self.manifest.cascade,
        )
        sides = [(particle.width, particle.height) for particle in particles]
        return _Batch(errors, sides, evidence, count_unlike(measures, self.manifest.appearance))


def _readable_view_first(items: pl.DataFrame) -> pl.DataFrame:
    """View 0 stands for its object in tables and counts, so it should be one with an answer."""
    order = pl.col("error").is_not_null().cast(pl.Int64) * 2**32 + pl.col("view")
    return items.with_columns(view=order.rank("ordinal").over("id") - 1)


def answer_table(answers: Answers, classes: Sequence[str]) -> pl.DataFrame:
    """Answers as the columns of a results part."""
    columns = answers._asdict()
    return pl.DataFrame(
        {"prediction": pl.Series(classes).gather(columns.pop("predicted")), **columns}
    )
