"""A stored model's answers for a labelled input, as a table of predictions."""

from collections import Counter

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.imaging.appearance import describe_unlike
from taxasieve.prediction.jobs.tables import with_scores
from taxasieve.prediction.model_folder import StoredModel
from taxasieve.prediction.predictor import Predictor
from taxasieve.prediction.second_look import whole_individuals
from taxasieve.store.items import OTHER, Dataset

_AT_ONCE = 2000


def answers_for(
    dataset: Dataset, model: StoredModel, threads: int
) -> tuple[pl.DataFrame, list[str]]:
    """The table that `write_assessment` takes, with `pixel_hash`, and warnings about it."""
    items, classes = dataset.items.drop_nulls("label"), model.manifest.classes
    if items.is_empty():
        raise TaxasieveError(
            "Those images have no labels. Put them in one folder per taxon, or list them in a "
            "table with the columns `image` and `label`."
        )
    labels, warnings = set(items["label"]), list(dataset.problems)
    if model.manifest.kind == "detector":
        items = items.with_columns(
            label=pl.when(pl.col("label").is_in(classes)).then("label").otherwise(pl.lit(OTHER))
        )
    elif labels.isdisjoint(classes):
        raise TaxasieveError(
            f"The labels, such as {listing(sorted(labels), 3)}, are none of the model's, such as "
            f"{listing(classes, 3)}. Spell them as the model does."
        )
    elif unknown := sorted(labels - set(classes)):
        warnings.append(
            f"The model does not know {listing(unknown)}. Their images count as errors."
        )
    if unlabelled := dataset.items.height - items.height:
        warnings.append(f"{unlabelled:,} image(s) have no label, and are left out.")
    predictor, pieces, unlike = Predictor(model, threads, "cpu"), [], Counter[str]()
    chunks = whole_individuals(items, _AT_ONCE)
    with progress.task("Classifying images", items.height) as advance:
        for chunk in chunks:
            found = predictor.classify(items[chunk])
            pieces.append(found.rows)
            unlike.update(found.unlike)
            advance(len(chunk))
    rows = pl.concat(pieces)[np.concatenate(chunks).argsort()]
    rows = predictor.judged(rows, dataset.samples).filter(view=0)
    if (failed := rows.drop_nulls("error")).height:
        reason = f"{listing(failed['id'], 3)} ({failed['error'][0]})"
        lost = f"{failed.height:,} image(s) cannot be read: {reason}."
        if failed.height == rows.height:
            raise TaxasieveError(f"{lost} Check the input.")
        warnings.append(f"{lost} They are left out.")
    warnings += filter(None, [describe_unlike(unlike, rows.height)])
    facts = [name for name in ("sample", "specimen") if rows[name].count()]
    answers = "id", "label", "prediction", "confidence", "needs_review"
    rows = rows.drop_nulls("prediction").select(*answers, *facts, "pixel_hash", "probabilities")
    return with_scores(rows, classes), warnings
