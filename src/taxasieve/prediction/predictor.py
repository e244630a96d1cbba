"""Classifies images with a stored model."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError, PassingImageError
from taxasieve.formats.pixels import load_identified
from taxasieve.imaging.appearance import count_unlike
from taxasieve.imaging.examining import Decoding, Load, examine
from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.imaging.viewing import Viewer
from taxasieve.networks.engine import Engine, Extractor
from taxasieve.prediction.cascade import Evidence, Predictions, Scorer, decide, gather, pool
from taxasieve.prediction.marks import SampleJudge
from taxasieve.prediction.model_folder import Member, StoredModel
from taxasieve.prediction.second_look import seen_together, whole_individuals
from taxasieve.store.items import conform
from taxasieve.store.pooling import numbered
from taxasieve.store.record import IDENTITY_SCHEMA, part_schema
from taxasieve.store.results import VALIDATION, Measuring

# Images that one thread decodes and then classifies.
_BATCH = 128


class _Network:
    def __init__(self, model: StoredModel, member: Member, device: str) -> None:
        trunk = member.trunk if device == "cpu" else member.float_trunk
        self.trunk = Extractor(model.folder / trunk, member.framing, member.size, device)
        self._head = Engine(model.folder / member.head)

    def scorer(self, viewer: Viewer, first: np.ndarray | None = None) -> Scorer:
        """`first` holds the features of the first view, if they are known already."""

        def score(rows: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
            if view == 0 and first is not None:
                features = first[rows]
            else:
                features = self.trunk.features(viewer, rows, view)
            sizes = viewer.measures[rows, :SIZE_FEATURES]
            evidence, novelty = self._head(features=features, sizes=sizes)
            return evidence, novelty

        return score


class _Batch(NamedTuple):
    """One error or None for each item; the other fields cover the readable ones."""

    items: pl.DataFrame
    errors: list[ImageError | None]
    identities: list[tuple[int, int, int]]
    evidence: Evidence | None = None
    embeddings: np.ndarray | None = None
    unlike: Counter[str] | None = None
    sketches: np.ndarray | None = None


class Classified(NamedTuple):
    """Records in `part_schema`, and how many of the images differ from training in each way.

    `retry` says that some could not be read for a reason that may pass.
    """

    rows: pl.DataFrame
    unlike: Counter[str]
    retry: bool


class Predictor:
    """Each thread decodes and classifies whole batches of its own."""

    def __init__(self, model: StoredModel, threads: int, device: str = "cpu") -> None:
        self.manifest = manifest = model.manifest
        self._judge = manifest.rule.reliability and SampleJudge.of(
            pl.read_parquet(model.folder / VALIDATION, glob=False),
            manifest.rule.reliability,
            manifest.classes,
        )
        self._members = [_Network(model, member, device) for member in manifest.members]
        self._gate = _Network(model, manifest.gate, device) if manifest.gate else None
        self._second = _Network(model, manifest.second, device) if manifest.second else None
        self._sketcher = manifest.sketcher and Engine(model.folder / manifest.sketcher.file)
        self._pool = ThreadPoolExecutor(threads)

    def classify(
        self,
        items: pl.DataFrame,
        embed: bool = False,
        load: Load = load_identified,
        measuring: Measuring | None = None,
        blanks: bool = False,
    ) -> Classified:
        """With `embed`, the records also have `embedding`: the first trunk's features.

        An image that shows nothing gets no answer, unless `blanks` asks for one.
        """
        schema = part_schema(len(self.manifest.classes))
        if embed:
            schema["embedding"] = pl.Array(pl.Float16, self._members[0].trunk.width)
        # A single image is not worth the trip to another thread.
        spread = self._pool.map if items.height > 1 else map
        run = partial(self._run, load, embed, measuring, blanks)
        order, slices = None, list(items.iter_slices(_BATCH))
        if self.manifest.cascade.by_specimen and items.height:
            places = whole_individuals(items, _BATCH)
            order, slices = np.concatenate(places), [items[each] for each in places]
            items = items[order]
        batches = list(spread(run, slices))
        if measuring and batches:
            items = pl.concat(batch.items for batch in batches)
            schema.update({name: kind for name, kind in items.schema.items() if name not in schema})
        failures = [error for batch in batches for error in batch.errors]
        errors = pl.Series([error and str(error) for error in failures], dtype=pl.String)
        items = items.drop("pixel_hash", strict=False).with_columns(error=errors)
        if scored := [batch.evidence for batch in batches if batch.evidence is not None]:
            evidence = Evidence(*map(np.concatenate, zip(*scored, strict=True)))
            if items["view"].max():
                evidence = pool(evidence, numbered(items["id"].filter(errors.is_null())))
                items = readable_view_first(items)
            known = [each for batch in batches for each in batch.identities]
            answers = answer_table(decide(evidence, self.manifest.rule), self.manifest.classes)
            answers = answers.hstack(pl.DataFrame(known, IDENTITY_SCHEMA, orient="row"))
            if embed:
                vectors = [batch.embeddings for batch in batches if batch.embeddings is not None]
                answers = answers.with_columns(embedding=pl.Series(np.concatenate(vectors)))
            if sketches := [batch.sketches for batch in batches if batch.sketches is not None]:
                answers = answers.with_columns(sketch=pl.Series(np.concatenate(sketches)))
            if errors.count():
                answers = answers[(errors.is_null().cum_sum() - 1).set(errors.is_not_null(), None)]
            items = items.hstack(answers)
        return Classified(
            conform(items if order is None else items[order.argsort()], schema),
            sum((batch.unlike for batch in batches if batch.unlike), Counter[str]()),
            any(isinstance(error, PassingImageError) for error in failures),
        )

    def judged(self, rows: pl.DataFrame, samples: pl.DataFrame | None = None) -> pl.DataFrame:
        """The records of `classify`, after a look at each of their samples as a whole."""
        return self._judge(rows, samples) if self._judge and rows.height else rows

    def _run(
        self,
        load: Load,
        embed: bool,
        measuring: Measuring | None,
        blanks: bool,
        items: pl.DataFrame,
    ) -> _Batch:
        decoding = Decoding(self.manifest.colour, self.manifest.white)
        ruler = None
        if measuring:
            # Imported only now, since it is slow to load.
            from taxasieve.imaging.measuring.sizes import Ruler

            ruler = Ruler(items, measuring)
        also = ruler.measure if ruler else None
        errors, identities, viewer = examine(items, decoding, load, blanks, also)
        items = ruler.items() if ruler else items
        if not identities:
            return _Batch(items, errors, [])
        (first, *others), rows = self._members, np.arange(len(identities))
        features = first.trunk.features(viewer, rows) if embed or self._sketcher else None
        scorers = [first.scorer(viewer, features), *(member.scorer(viewer) for member in others)]
        gate, second = (
            each.scorer(viewer) if each else None for each in (self._gate, self._second)
        )
        cascade, readable = self.manifest.cascade, [error is None for error in errors]
        together = seen_together(items)[readable] if cascade.by_specimen else None
        evidence = gather(rows, scorers, gate, cascade, second, together)
        unlike = count_unlike(viewer.measures, self.manifest.appearance)
        sketches = None
        if self._sketcher and features is not None:
            sizes = viewer.measures[:, :SIZE_FEATURES]
            sketches = self._sketcher(features=features, sizes=sizes)[0].astype(np.int8)
        embeddings = features if embed else None
        return _Batch(items, errors, identities, evidence, embeddings, unlike, sketches)


def readable_view_first(items: pl.DataFrame) -> pl.DataFrame:
    """View 0 stands for its object in tables and counts, so it should be one with an answer."""
    order = pl.col("error").is_not_null().cast(pl.Int64) * 2**32 + pl.col("view")
    return items.with_columns(view=order.rank("ordinal").over("id") - 1)


def answer_table(answers: Predictions, classes: Sequence[str]) -> pl.DataFrame:
    """Answers as the columns of a results part."""
    columns = answers._asdict()
    return pl.DataFrame(
        {"prediction": pl.Series(classes).gather(columns.pop("predicted")), **columns}
    )
