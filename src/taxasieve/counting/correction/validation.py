"""Calibrates counting on the model's validation data, per image or per specimen."""

import numpy as np
import polars as pl

from taxasieve.counting.correction.reference import (
    Reference,
    classifier_reference,
    detector_reference,
)
from taxasieve.data.errors import listing, log
from taxasieve.data.individuals import class_codes
from taxasieve.data.results import Results, probabilities_of
from taxasieve.data.voting import mean_scores


def fit_reference(results: Results, per_specimen: bool) -> Reference | None:
    """None if there are no validation data. Either way, a specimen is one independent example."""
    classes, detector = results.manifest.classes, results.manifest.kind == "detector"
    rows = results.validation()
    truth = class_codes(rows["label"], classes)
    if detector:
        truth = np.where(truth < 0, len(classes) - 1, truth)
    rows, truth = rows.filter(pl.Series(truth >= 0)), truth[truth >= 0]
    if rows.is_empty():
        log.warning(
            "The model has no validation data, so its counts are not corrected and have no "
            "intervals. Audit them in `taxasieve review`, or train with more images."
        )
        return None
    alone = pl.when(pl.col("specimen").is_null()).then(pl.int_range(pl.len()))
    names = rows.select(pl.struct("label", "sample", "specimen", alone=alone).rank("dense") - 1)
    specimens = names.to_series().to_numpy().astype(np.int64)
    specimen_truth = truth[np.unique(specimens, return_index=True)[1]]
    examples = np.bincount(specimen_truth, minlength=len(classes))
    if unseen := [name for name, number in zip(classes, examples, strict=True) if not number]:
        log.warning(
            f"No validation image shows {listing(unseen)}, so how often the model misses them is "
            "a guess. Audit them in `taxasieve review` before you publish their counts."
        )
    scores = probabilities_of(rows)
    if per_specimen and rows["specimen"].null_count() == rows.height:
        log.warning(
            "The model was trained without --specimen, so its error rates are those of single "
            "images. Train with --specimen for a correction that fits specimens."
        )
    elif per_specimen:
        scores, truth = mean_scores(specimens, scores), specimen_truth
    return (detector_reference if detector else classifier_reference)(scores, truth, examples)
