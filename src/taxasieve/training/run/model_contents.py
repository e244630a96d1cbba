"""The tables that a model carries for counting and review: held-out answers, and examples."""

import io
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError
from taxasieve.formats.pixels import load_images
from taxasieve.prediction.model_folder import EXAMPLE_SCHEMA
from taxasieve.store.images import encode_png
from taxasieve.store.pooling import INDIVIDUAL, class_codes
from taxasieve.store.results import probabilities_of
from taxasieve.training.data.splits import FEWEST_TO_JUDGE

_EXAMPLES, _EXAMPLE_SIDE = 8, 256
# Cross-fitted answers fill a taxon's validation individuals up to this many.
_ENOUGH, _BARELY_ENOUGH = 100, 5
_TINY = 1e-12


def validation_rows(rows: pl.DataFrame, faithful: bool, seed: int) -> pl.DataFrame:
    """The validation images, and cross-fitted ones for the taxa that have few.

    `faithful` says that the folds' heads have the model's own trunk and task. If not, they make
    other mistakes than the model, so very few of their answers are added. `weight` restores the mix
    of taxa.
    """
    val = pl.col("split") == "val"
    unseen = rows.filter(val | pl.col("cross_fitted")).with_columns(label="truth")
    order = unseen.select("label", INDIVIDUAL.alias("who"), val.alias("val")).unique(
        maintain_order=True
    )
    order = order.sample(fraction=1, shuffle=True, seed=seed).sort(
        "val", descending=True, maintain_order=True
    )
    enough = _ENOUGH if faithful else _BARELY_ENOUGH
    chosen = order.filter(pl.col("val") | (pl.int_range(pl.len()).over("label") < enough))
    kept = INDIVIDUAL.is_in(chosen["who"].implode())
    scale = 1 if faithful else max(unseen.filter(val).height, 1) / max(unseen.height, 1)
    weight = scale * (pl.len() / kept.sum()).over("label")
    columns = "specimen", "sample", "prediction", "needs_review", "novelty", "width", "height"
    weighted = unseen.with_columns(weight=weight.cast(pl.Float32)).filter(kept)
    return weighted.select("label", *columns, "weight", "probabilities")


def learnt_checks(rows: pl.DataFrame, checks: Collection[int], classes: list[str]) -> pl.DataFrame:
    """The held-out answers for the learnt images of these pixel hashes, and of their specimens.

    A class that was too small to hold out is answered as by a head that lacks it.
    """
    hashes = pl.Series(list(checks), dtype=pl.UInt64).implode()
    checked = pl.col("pixel_hash").is_in(hashes).any().over(INDIVIDUAL)
    training = pl.col("split") == "train"
    few = INDIVIDUAL.filter(training).n_unique().over("truth") < FEWEST_TO_JUDGE
    rows = rows.with_columns(lacked=training & few).filter(
        checked, training | (pl.col("split") == "val")
    )
    rows = rows.unique("pixel_hash", keep="first", maintain_order=True)
    scores, codes = probabilities_of(rows).copy(), class_codes(rows["prediction"], classes)
    learnt = np.flatnonzero(rows["lacked"])
    scores[learnt, class_codes(rows["truth"], classes)[learnt]] = 0
    scores[learnt] = (scores[learnt] + _TINY) / (scores[learnt] + _TINY).sum(1, keepdims=True)
    codes[learnt] = scores[learnt].argmax(1)
    return rows.select("pixel_hash", "novelty").with_columns(
        prediction=pl.Series(classes).gather(codes),
        confidence=scores[np.arange(len(codes)), codes],
        probabilities=pl.Series(scores, dtype=rows["probabilities"].dtype),
    )


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer)
    return buffer.getvalue()


def with_pictures(items: pl.DataFrame, side: int = 160) -> list[dict[str, Any]]:
    """The items that can still be read, each with a `png` of at most `side` pixels a side."""
    return [
        {**item, "png": encode_png(pixels, side)}
        for item, pixels in zip(items.to_dicts(), load_images(items), strict=True)
        if not isinstance(pixels, ImageError)
    ]


def example_rows(training: pl.DataFrame, seed: int) -> pl.DataFrame:
    """A few images of each label, of different specimens, that the model agrees with if it can."""
    shuffled = training.drop_nulls("label").sample(fraction=1, shuffle=True, seed=seed)
    repeat = pl.int_range(pl.len()).over("label", INDIVIDUAL)
    ranked = shuffled.sort(pl.col("prediction") != pl.col("truth"), repeat, maintain_order=True)
    chosen = ranked.filter(pl.int_range(pl.len()).over("label") < _EXAMPLES)
    rows = with_pictures(chosen.sort("label", maintain_order=True), _EXAMPLE_SIDE)
    return pl.DataFrame(rows, EXAMPLE_SCHEMA)
