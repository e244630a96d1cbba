"""Scores any tool's predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import polars as pl

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import StrPath, write_parquet
from taxasieve.core.outputs import report_output
from taxasieve.core.threads import allowed_cores
from taxasieve.evaluation import scoring
from taxasieve.evaluation.scores import answers
from taxasieve.evaluation.scores.assessment import Judging
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables import prediction_tables
from taxasieve.formats.tables.importance import read_importance
from taxasieve.formats.tables.origins import Origin, Table, optional_origin, origin_of
from taxasieve.formats.tables.prediction_tables import Columns
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.prediction.model_folder import StoredModel, open_model
from taxasieve.store.categories import categories_of
from taxasieve.store.items import ReadOptions
from taxasieve.store.pooling import ModelPooling, Pooling
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import is_results


def evaluate(
    table: Table,
    output: StrPath,
    *,
    model: StrPath | None = None,
    truth: str | None = None,
    predicted: str | None = None,
    specimen: str | None = None,
    fold: str | None = None,
    scores: str | None = None,
    taxonomy: Table | None = None,
    importance: Table | None = None,
    trust_level: float = 0.8,
    beta: float = 1.0,
    pooling: Pooling | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score any tool's predictions, or a model on new labels, and write the report.

    Args:
        table: A table of predictions, or one of counts with the columns label, tp, fp, fn and tn.
            With `model`, any labelled input.
        output: The folder to write the report to.
        model: Classify the labelled images with this run's model, and score that. Specimens are
            then named as the model names them.
        truth: The column of true labels. Default: label.
        predicted: The column of predictions. Default: prediction, or the highest score.
        specimen: The column of specimens. Default: specimen.
        fold: The column of folds. Default: fold.
        scores: What precedes the label in the names of score columns. Default: score_.
        taxonomy: A table with a label column and one column a rank.
        importance: A table with the columns label and importance, which weights the taxa.
        trust_level: A taxon is trusted when its precision and recall surely reach this.
        beta: Also give F-beta. Above 1 favours recall.
        pooling: How a specimen's images give one answer: majority or mean. Default: majority, or as
            `model` does.
        seed: The seed of every random choice.
        overwrite: Replace earlier results in the output.

    Returns:
        What metrics.json holds.
    """
    origin = origin_of(table, "predictions" if model is None else "image")
    target = report_output(Path(output))
    _check_choices(trust_level, beta, pooling)
    target.require_free(overwrite)
    tree = read_taxonomy(given) if (given := optional_origin(taxonomy, "taxonomy")) else None
    columns = Columns(truth, predicted, specimen, fold, scores)
    way: ModelPooling = pooling or "majority"
    if model is not None:
        stored = open_model(model)
        rows, warnings = _classified(origin, stored, columns, target.folder)
        counted, way = False, pooling or stored.manifest.pooling
    else:
        counted = prediction_tables.holds_counts(origin, columns)
        read = prediction_tables.read_counts if counted else prediction_tables.read_predictions
        rows, warnings = read(origin, columns)
    labels = answers.in_order(rows["label"] if counted else answers.labels_in(rows))
    if tree:
        tree.require(labels)
    if pooling == "mean" and not answers.scored_labels(rows):
        raise TaxasieveError("--pooling mean needs score columns. Name them with --scores.")
    given = optional_origin(importance, "importance")
    weights = read_importance(given, labels) if given else None
    with target.replacing(overwrite) as staging:
        if counted:
            how = Judging(tree, weights, trust_level, beta, seed)
            metrics = scoring.write_counts_assessment(staging, rows, how, warnings)
        else:
            metrics = scoring.write_assessment(
                staging,
                rows,
                taxonomy=tree,
                importance=weights,
                trust_level=trust_level,
                seed=seed,
                beta=beta,
                pooling=way,
                warnings=warnings,
            )
            kept = pl.col("^(id|label|prediction|sample|specimen|fold)$")
            write_parquet(staging / scoring.ANSWERS, rows.select(kept))
    for warning in metrics["warnings"]:
        log.warning(warning)
    return metrics


def _classified(
    data: Origin, model: StoredModel, columns: Columns, output: Path
) -> tuple[pl.DataFrame, list[str]]:
    from taxasieve.evaluation.new_labels import answers_for  # This loads ONNX Runtime.

    if any((columns.truth, columns.predicted, columns.fold, columns.scores)):
        raise TaxasieveError("--truth, --predicted, --fold and --scores are not for --model.")
    if isinstance(data, Path) and output.resolve().is_relative_to(data.resolve()):
        raise TaxasieveError(f"{output} is inside the data. Choose an output elsewhere.")
    classes = categories_of(model.manifest.classes, model.manifest.taxonomy)
    dataset = read_dataset(data, ReadOptions(columns.specimen, classes=classes))
    if (rule := model.manifest.specimen) and not dataset.items["specimen"].count():
        try:
            dataset = read_dataset(data, ReadOptions(rule, classes=classes))
        except TaxasieveError:
            problem = (
                f"The model's rule for specimens, '{rule}', does not fit these images, so each "
                "counts as an animal. If that is wrong, give --specimen."
            )
            dataset = replace(dataset, problems=(*dataset.problems, problem))
    rows, warnings = answers_for(dataset, model, allowed_cores())
    hashes = rows.drop_in_place("pixel_hash")
    if is_results(run := model.folder.parent / "results"):
        learnt = open_results(run).scan().filter(pl.col("split") != "test").select("pixel_hash")
        if known := hashes.is_in(learnt.collect()["pixel_hash"].implode()).sum():
            warnings.append(
                f"The model learnt from {known:,} of these images, so the scores are too high."
            )
    return rows, warnings


def _check_choices(trust_level: float, beta: float, pooling: str | None) -> None:
    if not 0 < trust_level < 1:
        raise TaxasieveError(f"--trust-level is {trust_level}. Give a share such as 0.8.")
    if not 0 < beta <= 1000:
        raise TaxasieveError(f"--beta is {beta}. Give a number above 0 and up to 1000, such as 2.")
    if pooling not in (None, *get_args(Pooling)):
        raise TaxasieveError(f"--pooling is '{pooling}'. Choose majority or mean.")
