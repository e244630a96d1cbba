"""The saved model's answers for the test images, got as `predict` gets them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.cascade import Predictions
from taxasieve.prediction.model_folder import StoredModel, open_model
from taxasieve.prediction.predictor import Predictor
from taxasieve.prediction.second_look import seen_together, whole_individuals
from taxasieve.store.items import make_items
from taxasieve.store.pooling import class_codes
from taxasieve.store.results import probabilities_of
from taxasieve.training.calibration.held_out import HeldOut, take
from taxasieve.training.data.subsets import as_predict_names

# Training and prediction run the same networks, int8 included, so they differ only by rounding:
# between batches of other sizes, or between this processor and the one that filled the cache.
_PROBABILITY_NOISE, _NOVELTY_NOISE = 0.02, 0.05
# Rounding can also tip an image over a threshold of the cascade or of the answer.
_SHARE_TIPPED = 0.01
_AT_ONCE = 2048


def with_saved_answers(
    held: HeldOut, folder: Path, images: ImageSet, rows: np.ndarray, threads: int
) -> HeldOut:
    """Replace the answers for `rows` by those of the model in `folder`. Stop if they differ."""
    model = open_model(folder)
    chunks = [rows[each] for each in whole_individuals(as_predict_names(images, rows), _AT_ONCE)]
    rows, saved = np.concatenate(chunks), _predicted(model, images, chunks, threads)
    tipping = images.objects[rows]
    if model.manifest.cascade.by_specimen:
        tipping = seen_together(as_predict_names(images, rows))
    _require_alike(take(held.answers, rows), saved, images.items["id"][rows], tipping)
    answers = Predictions(*(column.copy() for column in held.answers))
    for column, values in zip(answers, saved, strict=True):
        column[rows] = values
    return replace(held, answers=answers)


def _predicted(
    model: StoredModel, images: ImageSet, chunks: list[np.ndarray], threads: int
) -> Predictions:
    rows = np.concatenate(chunks)
    predictor, pieces = Predictor(model, threads), []
    view = pl.int_range(pl.len(), dtype=pl.Int32).over("id")
    with progress.task("Testing the saved model", len(rows)) as advance:
        for chunk in chunks:
            items = make_items(as_predict_names(images, chunk)).with_columns(view=view)
            pieces.append(predictor.classify(items).rows)
            advance(len(chunk))
    table = pl.concat(pieces).with_columns(images.items["id"][rows])
    for name, error in table.drop_nulls("error").select("id", "error").head(1).rows():
        raise TaxasieveError(
            f"{name} changed during training: {error}. Run the command again to go on."
        )
    return Predictions(
        probabilities_of(table),
        class_codes(table["prediction"], model.manifest.classes),
        *(table[name].to_numpy() for name in Predictions._fields[2:]),
    )


def _require_alike(
    own: Predictions, saved: Predictions, ids: pl.Series, tipping: np.ndarray
) -> None:
    """Images with one number in `tipping` share evidence, so one rounding can change them all."""
    gaps = np.abs(own.probabilities - saved.probabilities).max(1)
    alike = (gaps <= _PROBABILITY_NOISE) & (np.abs(own.novelty - saved.novelty) <= _NOVELTY_NOISE)
    alike &= own.predicted == saved.predicted
    if len(np.unique(tipping[~alike])) > max(1, _SHARE_TIPPED * len(np.unique(tipping))):
        differing, total = int((~alike).sum()), len(alike)
        worst = ids.filter(~alike)[int(gaps[~alike].argmax())]
        raise TaxasieveError(
            f"The saved model does not give the answers that it gave in training, for {differing:,}"
            f" of {total:,} test images, such as {worst}. Its confidence could not be trusted, so "
            "no model or report was written. An earlier run in this folder is unchanged, and the "
            "work so far is kept in its `cache`. If the images or that cache were changed "
            "meanwhile, delete the cache and train again. Otherwise this is a fault in taxasieve: "
            "please report it."
        )
