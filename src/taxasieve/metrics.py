"""The scores of `taxasieve evaluate`, as functions of labels and scores in memory.

`counts` turns labels into a table of one-vs-rest counts, which most of the others take. Labels are
compared and returned as text, with 3.0 the same as 3. A ratio with a zero denominator is 0.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.evaluation.scores import answers, confusion, curves, ranks
from taxasieve.evaluation.scores.confusion import ConfusionCounts
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Table
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.pooling import class_codes, mean_scores
from taxasieve.store.pooling import vote as pooled_vote

__all__ = [
    "accuracy",
    "accuracy_by_rank",
    "average",
    "average_precision",
    "counts",
    "cumulative",
    "cumulative_auc",
    "curve",
    "lcse",
    "per_class",
    "roc_auc",
    "vote",
]

Labels = Iterable[Any]
Order = Literal["metric", "size"] | Sequence[Any]


def counts(truth: Labels, predicted: Labels, folds: Labels | None = None) -> pl.DataFrame:
    """Count each class's true and false positives and negatives.

    Args:
        truth: Each item's true label.
        predicted: Each item's predicted label.
        folds: Each item's fold, to count the folds apart.

    Returns:
        A table of `label`, `tp`, `fp`, `fn` and `tn`. With `folds` it also has `fold`.
    """
    coded = answers.encode(_table(label=truth, prediction=predicted, fold=folds))
    table = pl.DataFrame(
        {
            "label": coded.classes * len(coded.fold_names),
            "fold": np.repeat(coded.fold_names, len(coded.classes)),
            **vars(coded.counts().apply(np.ravel)),
        }
    )
    return table.drop("fold") if folds is None else table


def per_class(counts: pl.DataFrame, *, beta: float = 1.0) -> pl.DataFrame:
    """Score each class against the rest, with its counts summed over folds.

    Args:
        counts: A Polars or pandas table with the columns that `counts` gives.
        beta: How many times as much recall weighs as precision in `f_beta`.

    Returns:
        A table of `label`, the four counts, `precision`, `recall`, `f1`, `f_beta`, `specificity`,
        `npv`, `g_mean`, `g_measure`, `mcc` and `one_vs_rest_accuracy`.
    """
    classes, coded = _coded(counts)
    total = coded.pooled(0)
    scores = {name: metric(total) for name, metric in confusion.with_beta(beta).items()}
    return pl.DataFrame({"label": classes, **vars(total), **scores})


def accuracy(counts: pl.DataFrame) -> float:
    """The share of items that are right.

    Args:
        counts: A Polars or pandas table with the columns that `counts` gives.

    Returns:
        A number from 0 to 1. The error is 1 minus this.
    """
    return float(confusion.accuracy(_coded(counts)[1].pooled(0)))


def average(
    counts: pl.DataFrame,
    metric: str = "f1",
    *,
    classes: Literal["micro", "macro", "geometric", "harmonic"] = "macro",
    folds: Literal["micro", "macro"] = "micro",
    beta: float = 1.0,
) -> float:
    """Average a metric over classes and folds.

    Args:
        counts: A Polars or pandas table with the columns that `counts` gives.
        metric: The name of a metric of `per_class`.
        classes: "micro" adds up the classes' counts and scores the sum. "macro", "geometric" and
            "harmonic" score each class, and take the arithmetic, geometric or harmonic mean.
        folds: "micro" adds up the folds' counts. "macro" takes the mean of their scores.
        beta: How many times as much recall weighs as precision in `f_beta`.

    Returns:
        The average. The geometric and harmonic means of negative scores are NaN.
    """
    _choice("classes", classes, ("micro", "macro", "geometric", "harmonic"))
    coded = _coded(counts)[1]
    each = [coded.pooled(0)]
    if _choice("folds", folds, ("micro", "macro")) == "macro":
        each = [coded.take(fold) for fold in range(len(coded.tp))]
    means = [confusion.averages(_metric(metric, beta), one)[classes] for one in each]
    return float(np.array(means, float).mean())


def cumulative(
    counts: pl.DataFrame, metric: str = "f1", *, order: Order = "metric", beta: float = 1.0
) -> pl.DataFrame:
    """Micro-average a metric over the first class, the first two, and so on.

    Args:
        counts: A Polars or pandas table with the columns that `counts` gives.
        metric: The name of a metric of `per_class`.
        order: "metric" or "size" to take the classes in ascending order of that, or a list of all
            the labels.
        beta: How many times as much recall weighs as precision in `f_beta`.

    Returns:
        A table of `label` and `value`: the micro-average of that class and all before it.
    """
    classes, coded = _coded(counts)
    total, score = coded.pooled(0), _metric(metric, beta)
    if isinstance(order, str):
        keys = {"metric": score(total), "size": total.support}
        key = keys[_choice("order", order, keys)]
    else:
        key = _positions(pl.Series(classes), order, "order")
    codes = confusion.ascending(key, total)[: total.present.sum()]
    values = confusion.cumulative(score, total, codes)
    return pl.DataFrame({"label": [classes[code] for code in codes], "value": values})


def cumulative_auc(
    counts: pl.DataFrame, metric: str = "f1", *, order: Order = "metric", beta: float = 1.0
) -> float:
    """The area under the `cumulative` curve, which weak classes pull down.

    Args:
        counts: A Polars or pandas table with the columns that `counts` gives.
        metric: The name of a metric of `per_class`.
        order: "metric" or "size" to take the classes in ascending order of that, or a list of all
            the labels.
        beta: How many times as much recall weighs as precision in `f_beta`.

    Returns:
        The trapezoid area, with steps of 1 / C for C classes. It is at most (C - 1) / C.
    """
    values = cumulative(counts, metric, order=order, beta=beta)["value"].to_numpy()
    return float(confusion.area(values, len(values)))


def curve(truth: Labels, scores: ArrayLike, classes: Labels, label: Any = None) -> pl.DataFrame:
    """The precision-recall and ROC curve of one label, or of all of them pooled.

    Args:
        truth: Each item's true label.
        scores: (items, classes) finite numbers, higher for a likelier class.
        classes: The label of each column of `scores`.
        label: The label to score against the rest. None pools all classes.

    Returns:
        A table of `threshold`, `recall`, `precision` and `false_positive_rate`, with a row for each
        threshold at which recall rises.
    """
    names = _text(classes, "classes")
    by_code, found = _curves(truth, scores, names)
    if label is not None:
        code = _positions(_text([label], "label"), names, "classes")[0]
        if code not in by_code:
            raise TaxasieveError(f"No item's true label is '{label}', so it has no curve.")
        found = by_code[code]
    columns = {name: vars(found)[name] for name in ("recall", "precision", "false_positive_rate")}
    return pl.DataFrame({"threshold": found.thresholds, **columns})


def average_precision(
    truth: Labels, scores: ArrayLike, classes: Labels, *, average: str = "micro"
) -> float:
    """The area under the precision-recall `curve`.

    Args:
        truth: Each item's true label.
        scores: (items, classes) finite numbers, higher for a likelier class.
        classes: The label of each column of `scores`.
        average: "micro" pools the scores of all classes. "macro" is the mean over the true labels.

    Returns:
        The mean of the precision at each positive's score, from 0 to 1.
    """
    return _area("average_precision", truth, scores, classes, average)


def roc_auc(truth: Labels, scores: ArrayLike, classes: Labels, *, average: str = "micro") -> float:
    """The area under the ROC `curve`.

    Args:
        truth: Each item's true label.
        scores: (items, classes) finite numbers, higher for a likelier class.
        classes: The label of each column of `scores`.
        average: "micro" pools the scores of all classes. "macro" is the mean over the true labels.

    Returns:
        The chance that a positive outscores a negative, with ties counting half.
    """
    return _area("roc_auc", truth, scores, classes, average)


def lcse(truth: Labels, predicted: Labels, taxonomy: Table) -> float:
    """The level-aware context-sensitive error, which charges less for naming a close relative.

    Args:
        truth: Each item's true label.
        predicted: Each item's predicted label.
        taxonomy: A table with `label` and a column for each rank, from the root down.

    Returns:
        The mean cost, from 0 to 1. A right answer costs 0. A wrong one costs max(1, H - d) / H,
        where the true label has H ranks and shares the first d with the prediction.
    """
    return float(ranks.lcse_costs(*_ranked(truth, predicted, taxonomy)).mean())


def accuracy_by_rank(truth: Labels, predicted: Labels, taxonomy: Table) -> dict[str, float]:
    """The accuracy at each rank of a taxonomy.

    Args:
        truth: Each item's true label.
        predicted: Each item's predicted label.
        taxonomy: A table with `label` and a column for each rank, from the root down.

    Returns:
        By rank, the share that is right among the items whose true label reaches that rank.
    """
    found = ranks.accuracy_by_rank(*_ranked(truth, predicted, taxonomy))
    return {rank: share for rank, (share, _) in found.items()}


def vote(
    specimens: Labels,
    predicted: Labels,
    scores: ArrayLike | None = None,
    classes: Labels | None = None,
    *,
    pooling: Literal["majority", "mean"] = "majority",
) -> dict[str, str]:
    """Give each specimen one label, from the labels of its images.

    Args:
        specimens: Each image's specimen.
        predicted: Each image's predicted label.
        scores: (images, classes) finite numbers, higher for a likelier class.
        classes: The label of each column of `scores`.
        pooling: "majority" takes the commonest label. Ties go to the higher mean score, and without
            `scores` to the first label in sorted order. "mean" takes the class with the highest
            mean score.

    Returns:
        The label of each specimen, by its name.
    """
    table = _table(specimens=specimens, predicted=predicted)
    if (scores is None) != (classes is None) or (pooling == "mean" and scores is None):
        raise TaxasieveError("Give both scores and classes to vote by scores.")
    _choice("pooling", pooling, ("majority", "mean"))
    names = answers.in_order(table["predicted"]) if classes is None else _text(classes, "classes")
    voters = answers.in_order(table["specimens"])
    codes = class_codes(table["specimens"], voters)
    means = None
    if scores is not None:
        means = mean_scores(codes, _matrix(scores, len(table), len(names)))
    chosen = pooled_vote(codes, _positions(table["predicted"], names, "classes"), means, pooling)
    return {voter: names[code] for voter, code in zip(voters, chosen.tolist(), strict=True)}


def _text(values: Labels, name: str) -> pl.Series:
    given = values if isinstance(values, pl.Series | np.ndarray) else list(values)
    text = cells.labels(pl.Series(given, strict=False).cast(pl.String))
    if text.is_empty() or text.has_nulls():
        raise TaxasieveError(f"{name} is empty or has missing values. Give one for each item.")
    return text


def _table(**columns: Labels | None) -> pl.DataFrame:
    given = {name: _text(values, name) for name, values in columns.items() if values is not None}
    lengths = [len(values) for values in given.values()]
    if len(set(lengths)) > 1:
        raise TaxasieveError(f"The sequences differ in length: {listing(lengths)}.")
    return pl.DataFrame(given)


def _choice(name: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise TaxasieveError(f"{name} is '{value}'. Choose from {listing(allowed, 20)}.")
    return value


def _metric(name: str, beta: float) -> confusion.Metric:
    known = confusion.with_beta(beta)
    return known[_choice("metric", name, known)]


def _coded(counts: pl.DataFrame) -> tuple[list[str], ConfusionCounts]:
    if missing := {"label", "tp", "fp", "fn", "tn"} - set(getattr(counts, "columns", ())):
        raise TaxasieveError(f"The counts lack {listing(sorted(missing))}. Use metrics.counts().")
    folds = _text(counts["fold"], "fold") if "fold" in counts else pl.lit("1")
    # Column by column, so that a pandas table will do.
    table = pl.DataFrame({name: np.asarray(counts[name]) for name in ("tp", "fp", "fn", "tn")})
    table = table.with_columns(label=_text(counts["label"], "label"), fold=folds)
    if table.select("label", "fold").is_duplicated().any():
        raise TaxasieveError("The counts have a label twice. Give folds a 'fold' column.")
    classes, _, coded = answers.encode_counts(table)
    return classes, coded


def _positions(labels: pl.Series, among: Labels, name: str) -> np.ndarray:
    known = _text(among, name)
    if known.is_duplicated().any():
        raise TaxasieveError(f"{name} has {listing(known.filter(known.is_duplicated()), 1)} twice.")
    if missing := set(labels.unique()) - set(known):
        raise TaxasieveError(f"{name} lacks {listing(sorted(missing))}. Name every label.")
    return class_codes(labels, known.to_list())


def _matrix(scores: ArrayLike, items: int, classes: int) -> np.ndarray:
    matrix = np.asarray(scores)
    if matrix.shape != (items, classes) or not np.isfinite(matrix).all():
        raise TaxasieveError(f"scores must be finite numbers in the shape ({items}, {classes}).")
    return matrix if matrix.dtype == np.float32 else matrix.astype(float, copy=False)


def _curves(
    truth: Labels, scores: ArrayLike, classes: pl.Series
) -> tuple[dict[int, curves.Curve], curves.Curve]:
    codes = _positions(_text(truth, "truth"), classes, "classes")
    return curves.curves(codes, _matrix(scores, len(codes), len(classes)))


def _area(name: str, truth: Labels, scores: ArrayLike, classes: Labels, average: str) -> float:
    by_code, overall = _curves(truth, scores, _text(classes, "classes"))
    macro = _choice("average", average, ("micro", "macro")) == "macro"
    areas = [getattr(each, name) for each in (by_code.values() if macro else [overall])]
    return float(np.array(areas, float).mean())


def _ranked(truth: Labels, predicted: Labels, taxonomy: Table) -> tuple[Any, ...]:
    coded = answers.encode(_table(label=truth, prediction=predicted))
    return read_taxonomy(taxonomy), coded.classes, coded.truth, coded.predicted
