"""Sets the review marks of audited samples anew, from how right the model was on their checks.

The constants were chosen with `benchmarks.open_world.counts --dev`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.outputs import Output
from taxasieve.counting.audits.checks import RandomChecks
from taxasieve.counting.audits.estimates import pools_of, valid_audits
from taxasieve.counting.audits.progress import AuditProgress
from taxasieve.prediction.jobs.summary import bring_up_to_date, read_summary
from taxasieve.store.checked_marks import MARKED_BY, TERMS, CheckedMarks, store_marks
from taxasieve.store.individuals import answered, unlearnt_images
from taxasieve.store.migrations import USUAL_PRECISION
from taxasieve.store.pooling import INDIVIDUAL, class_codes, numbered
from taxasieve.store.results import ResultsFolder, open_results
from taxasieve.store.review.class_changes import changed, class_changes
from taxasieve.store.review.decisions import Decisions

# Fewer checks of a pool would support hardly any answer, however good the model.
_FEWEST_CHECKS = 100
# The prior means and deviations of the common offset and of the factors, and a class's deviation.
_MEANS, _SPREADS, _CLASS_SPREAD = (0, 0.7, -0.3, -1.5), (3, 0.3, 0.3, 1), 1.0
_FOLDS, _STEPS = 10, 12
# The precision must hold by this many standard errors, since the level is the best of many.
_MARGIN = 0.7


def renew_marks(results: ResultsFolder) -> ResultsFolder:
    """Save the marks that the audits now call for. If they are new, so are the results."""
    pools = pools_of(valid_audits(results, quiet=True))
    enough = [x for pool in pools if pool.checks.height >= _FEWEST_CHECKS for x in pool.audits]
    enough = [each for each in enough if not each.aim]
    if (marks := _fitted(results, enough)) == results.checked_marks:
        return results
    try:
        store_marks(results.folder, marks)
    except (TaxasieveError, OSError) as error:
        log.warning(f"The review marks do not follow the random checks. {error}")
        return results
    if marks:
        log.info(f"Random checks have set the review marks of {len(marks.samples):,} sample(s).")
    return replace(results)


def renew_marks_and_tables(results: ResultsFolder) -> ResultsFolder:
    """Also bring predictions.csv up to date, unless `predict` is at work or never wrote one."""
    renewed, output = renew_marks(results), Output(results.folder)
    if renewed is not results and read_summary(output) and not results.manifest.adding_shards:
        with output.writing(wait=True):
            bring_up_to_date(open_results(results.folder), output, ())
    return renewed


def _fitted(results: ResultsFolder, audits: Sequence[AuditProgress]) -> CheckedMarks | None:
    manifest, checks = results.manifest, RandomChecks.of(audits)
    if manifest.kind != "classifier" or checks is None:
        return None
    rows, classes = _checked_images(results, checks, audits), manifest.classes
    if (unlearnt := unlearnt_images(results)) is not None:
        # No learnt check looks unfamiliar, so that term is left out.
        rows = rows.update(unlearnt["id", "prediction", "confidence", "novelty"], on="id")
        rows = rows.with_columns(unfamiliar=0.0)
    today = changed(pl.col("prediction"), class_changes(Decisions(results.folder)))
    rows = rows.with_columns(right=(pl.col("label") == today).fill_null(False))
    names = np.eye(len(classes))[class_codes(rows["prediction"], classes)]
    terms = np.c_[np.ones(len(rows)), rows.select(**TERMS).to_numpy(), names]
    right, share, weights = (rows[name].to_numpy() for name in ("right", "share", "weight"))
    odds, folds = np.zeros(len(rows)), numbered(rows["individual"]) % _FOLDS
    for held in (folds == fold for fold in range(_FOLDS)):
        odds[held] = terms[held] @ _logistic(terms[~held], right[~held], share[~held])
    # Rounded, so that the same checks give the very same marks on any machine.
    found, odds = _logistic(terms, right, share).round(5), odds.round(5)
    found[len(TERMS)] *= unlearnt is None
    return CheckedMarks(
        model_fingerprint=manifest.model_fingerprint,
        samples=sorted(checks.shares["sample"].unique()),
        offsets=dict(zip(classes, (found[0] + found[len(_MEANS) :]).tolist(), strict=True)),
        factors=found[1 : len(_MEANS)].tolist(),
        level=lowest_level(odds, right, weights, share, manifest.precision or USUAL_PRECISION),
    )


def _checked_images(
    results: ResultsFolder, checks: RandomChecks, audits: Sequence[AuditProgress]
) -> pl.DataFrame:
    """The checks' images. Each is a `share` of its `individual`, and has a `weight` in the pool.

    Its `label` is null where the expert was unsure.
    """
    labels = pl.concat(each.checks["id", "label"] for each in audits).unique("id")
    images = answered(results).select("id", "specimen", *MARKED_BY)
    drawn = pl.col("id").is_in(checks.ids.implode())
    specimens = images.filter(drawn).select("specimen").drop_nulls().collect().to_series()
    rows = images.filter(drawn | pl.col("specimen").is_in(specimens.implode())).collect()
    weight = (pl.col("share") / pl.col("chance")).sum()
    weights = checks.among(rows).filter("drawn").group_by("id").agg(weight=weight)
    rows = rows.join(weights.join(labels, "id"), "id", "left").sort("id")
    share = 1 / pl.len().over(INDIVIDUAL)
    return rows.with_columns(
        individual=pl.col("id").first().over(INDIVIDUAL),
        label=pl.col("label").max().over(INDIVIDUAL),
        share=share,
        weight=pl.col("weight").max().over(INDIVIDUAL) * share,
    ).drop_nulls("weight")


def _logistic(terms: np.ndarray, right: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The most probable coefficients, by Newton's method with steps of at most 1."""
    classes = terms.shape[1] - len(_MEANS)
    means, pull = np.r_[_MEANS, [0] * classes], np.r_[_SPREADS, [_CLASS_SPREAD] * classes] ** -2
    found = means.astype(float)
    for _ in range(_STEPS):
        chances = 1 / (1 + np.exp(-terms @ found))
        curvature = (terms.T * (shares * chances * (1 - chances))) @ terms + np.diag(pull)
        step = np.linalg.solve(
            curvature, shares * (right - chances) @ terms - pull * (found - means)
        )
        found += step / max(1, np.abs(step).max())
    return found


def lowest_level(
    odds: np.ndarray, right: np.ndarray, weights: np.ndarray, shares: np.ndarray, precision: float
) -> float | None:
    """The lowest of the `odds` from which the weighted checks keep the precision, by `_MARGIN`.

    The images of one individual, whose `shares` add up to 1, count as one check.
    """
    order = np.argsort(-odds, kind="stable")
    total, hits, squares = (
        x[order].cumsum() for x in (weights, weights * right, weights**2 / shares)
    )
    error = np.sqrt(precision * (1 - precision) * squares) / total
    # One imagined mistake keeps a short run of right answers from being enough.
    reached = np.flatnonzero(hits / (total + squares / total / 2) - _MARGIN * error >= precision)
    return float(odds[order][reached[-1]]) if len(reached) else None
