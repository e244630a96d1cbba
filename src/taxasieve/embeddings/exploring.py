"""Fills a results folder without a model: each image's record, and its vector."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import PassingImageError, TaxasieveError
from taxasieve.core.files import write_parquet
from taxasieve.embeddings import store
from taxasieve.embeddings.space import DIMENSIONS, SAMPLE, Space, batches
from taxasieve.networks.features import UNTRAINED
from taxasieve.networks.sievenet.weights import SHIPPED
from taxasieve.prediction.jobs.job import Job, part_name
from taxasieve.prediction.jobs.running import do_missing
from taxasieve.prediction.model_folder import EXAMPLE_SCHEMA
from taxasieve.prediction.predictor import readable_view_first
from taxasieve.store.items import Unit, conform, make_items
from taxasieve.store.record import IDENTITY_SCHEMA, part_schema, write_part
from taxasieve.store.results import EXAMPLES, VALIDATION, ResultsManifest

UNLABELLED = "unlabelled"
_UNITS_SAMPLED = 300
# What stands in each readable image's record in place of a prediction.
_ANSWER = {
    "prediction": UNLABELLED,
    "confidence": 0.0,
    "needs_review": False,
    "rejected": False,
    "probabilities": [1.0],
}


class NoModel:
    """What a `Job` takes in place of a model when it only embeds."""

    folder = source = SHIPPED.with_stem(UNTRAINED.backbone)
    fingerprint, precision = f"explore-{UNTRAINED.backbone}", None

    def begin_results(self, folder: Path, inputs: Sequence[str]) -> ResultsManifest:
        for name in (VALIDATION, EXAMPLES):
            write_parquet(folder / name, EXAMPLE_SCHEMA.to_frame())
        return ResultsManifest(
            model_fingerprint=self.fingerprint,
            model_path="explore",
            kind="exploration",
            classes=[UNLABELLED],
            thresholds=[0],
            inputs=list(inputs),
        )


def embed_missing(job: Job, units: Sequence[Unit], threads: int) -> tuple[dict[str, int], int]:
    """Embed the units that the job's folder lacks. It returns what `do_missing` does."""
    space = store.space_of(job.folder, partial(_sample, units), threads)
    return do_missing(job, units, partial(_worker, job.folder, space), "Looking at", threads)


def _sample(units: Sequence[Unit]) -> pl.DataFrame:
    """Items from all over the input, in proportion to their numbers."""
    some = (unit.read().items for unit in units[:: len(units) // _UNITS_SAMPLED + 1])
    items = pl.concat([make_items({}), *some]).filter(pl.col("error").is_null())
    if items.is_empty():
        raise TaxasieveError("The inputs hold no readable images.")
    return items.gather_every(items.height // SAMPLE + 1)


def _worker(folder: Path, space: Space, threads: int) -> Callable[[Unit], tuple[str, int]]:
    pool = ThreadPoolExecutor(threads)

    def work(unit: Unit) -> tuple[str, int]:
        items = (dataset := unit.read()).items
        extracted = list(pool.map(space.networks.extract, batches(items)))
        failures = [error for each in extracted for error in each.errors]
        known = (identity for each in extracted for identity in each.identities)
        identities = [(None,) * 3 if error else next(known) for error in failures]
        rows = items.hstack(pl.DataFrame(identities, IDENTITY_SCHEMA, orient="row")).with_columns(
            error=pl.Series([error and str(error) for error in failures], dtype=pl.String)
        )
        read = pl.col("error").is_null()
        rows = rows.with_columns(pl.when(read).then(pl.lit(x)).alias(n) for n, x in _ANSWER.items())
        rows = conform(readable_view_first(rows), part_schema(1))
        vectors = np.concatenate(
            [np.zeros((0, DIMENSIONS), np.int8), *map(space.vectors, extracted)]
        )
        store.save_vectors(store.path_of(folder, space, rows), vectors)
        retry = any(isinstance(error, PassingImageError) for error in failures)
        write_part(folder / "parts" / part_name(unit), rows, dataset, retry=retry)
        return part_name(unit), rows.height

    return work
