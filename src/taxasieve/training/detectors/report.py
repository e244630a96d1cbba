"""What a detector adds to a run: its operating point, and the weights of its background."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from taxasieve.core import files
from taxasieve.evaluation.figures import Plot, save_plots
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.scores.detection import operating_point
from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.cascade import Predictions
from taxasieve.store.pooling import INDIVIDUAL, numbered
from taxasieve.training.config import Config
from taxasieve.training.detectors import plots as detector_plots
from taxasieve.training.detectors import unseen
from taxasieve.training.detectors.background import at_random, balanced, by_weight
from taxasieve.training.model import TrainedModel
from taxasieve.training.run.model_contents import with_pictures

WEIGHTS, SUSPECTS = "background-weights.csv", "probable-targets.csv"
_UNLABELLED = "(unlabelled)"
_EXAMPLES, _NEGATIVES, _SUSPECTS_SHOWN, _CLASSES_SHOWN, _PANELS = 3, 9, 24, 12, 4
# A background image is a probable target from this probability up.
_PROBABLE = 0.5


def describe(
    folder: Path,
    image_set: ImageSet,
    model: TrainedModel,
    config: Config,
    rows: np.ndarray,
    answers: Predictions,
) -> tuple[dict[str, Any], list[tuple[str, Markup]]]:
    """Write the background's tables. Return further metrics, and sections for the report.

    `answers` are those for the scored `rows`.
    """
    assert model.background is not None
    items, targets = image_set.items, model.classes[:-1]
    truth = image_set.codes(targets, len(targets))
    units = numbered(items.select(INDIVIDUAL)[:, 0])
    overall, *each = operating_point(
        truth[rows], answers.predicted, len(targets), units[rows], config.seed
    )
    metrics = {
        "asked_recall": config.detector.recall,
        **overall,
        "per_target": dict(zip(targets, each, strict=True)),
        "unseen_kinds": unseen.summarise(model.unseen),
    }
    weights = _with_items(model.background, items)
    files.write_csv(
        folder / WEIGHTS, weights.select("id", "label", "time", "target", "weight", "kept")
    )
    suspects = _suspects(weights, items, targets, rows, truth[rows], answers)
    files.write_csv(
        folder / SUSPECTS, suspects.select("id", "label", "time", "target", "probability")
    )
    metrics["probable_targets_in_background"] = suspects.height

    weights = weights.with_columns(pl.col("label").fill_null(_UNLABELLED))
    by_class = _by_class(weights)
    plots = _plots(weights, by_class["label"].head(_PANELS), config)
    save_plots(folder, plots)
    rng = np.random.default_rng(config.seed)
    hardest = weights.sort("weight", descending=True, maintain_order=True)
    galleries = {
        name: (
            with_pictures(items[rng.permutation(np.flatnonzero(truth == number))[:_EXAMPLES]]),
            with_pictures(items[hardest.filter(target=name)["row"].head(_NEGATIVES)]),
        )
        for number, name in enumerate(targets)
    }
    shown = suspects.head(_SUSPECTS_SHOWN)
    background = render(
        "detector_background.html",
        detector=config.detector,
        images=weights["row"].n_unique(),
        kept=weights.filter("kept")["row"].n_unique(),
        galleries=galleries,
        by_class=by_class.head(_CLASSES_SHOWN).to_dicts() if by_class.height > 1 else [],
        plots=plots,
        suspects=suspects.height,
        pictures=with_pictures(
            items[shown["row"]].with_columns(shown.select("target", "probability"))
        ),
    )
    return {"detection": metrics}, [
        ("What the threshold means in practice", render("detector_threshold.html", point=metrics)),
        ("What is mistaken for a target", background),
    ]


def _with_items(table: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    return table.hstack(items.select("id", "label", "time")[table["row"]])


def _suspects(
    weights: pl.DataFrame,
    items: pl.DataFrame,
    targets: list[str],
    rows: np.ndarray,
    truth: np.ndarray,
    answers: Predictions,
) -> pl.DataFrame:
    """Background that is more likely a target than not, the surest first."""
    others = truth == len(targets)
    chances = answers.probabilities[others, :-1]
    scored = {
        "row": rows[others],
        "target": pl.Series(targets).gather(chances.argmax(1)),
        "probability": chances.max(1),
    }
    both = pl.concat([weights, _with_items(pl.DataFrame(scored), items)], how="diagonal_relaxed")
    probable = both.filter(pl.col("probability") >= _PROBABLE)
    surest = probable.sort("probability", descending=True, maintain_order=True)
    return surest.unique("row", keep="first", maintain_order=True)


def _by_class(weights: pl.DataFrame) -> pl.DataFrame:
    """The classes, those with the largest share of all weight first."""
    weight = pl.col("weight")
    table = weights.group_by("label").agg(
        images=pl.col("row").n_unique(),
        kept=pl.col("row").filter("kept").n_unique(),
        mean=weight.mean(),
        spread=weight.std(ddof=0),
        share=weight.sum() / max(weights["weight"].sum(), 1e-30),
        target=pl.col("target").get(weight.arg_max()),
    )
    return table.sort("share", "label", descending=[True, False])


def _plots(weights: pl.DataFrame, hardest: pl.Series, config: Config) -> dict[str, Plot]:
    plots = {}
    labels = weights["label"].to_numpy().astype(str)
    if weights["label"].n_unique() > 1:
        subsets = _downsampled(weights, labels, config)
        plots["background-class-mix"] = detector_plots.class_mix(labels, subsets)
    dated = weights.filter(pl.col("label").is_in(hardest.implode())).drop_nulls("time")
    daily = dated.group_by("label", day=pl.col("time").dt.date()).agg(
        mean=pl.col("weight").mean(), spread=pl.col("weight").std(ddof=0)
    )
    if daily["day"].n_unique() > 1:
        order = pl.col("label").cast(pl.Enum(hardest))
        plots["background-weights-by-day"] = detector_plots.weights_by_day(daily.sort(order, "day"))
    return plots


def _downsampled(
    weights: pl.DataFrame, labels: np.ndarray, config: Config
) -> dict[str, np.ndarray]:
    """The labels of what this run kept, and of what each other way of downsampling would keep."""
    gamma, rng = config.detector.gamma, np.random.default_rng(config.seed)
    kept = {
        "random": at_random(len(labels), gamma, rng),
        "balanced": balanced(labels, gamma, rng),
        "hard": by_weight(weights["weight"].to_numpy() + 1e-30, gamma, rng),
    }
    subsets = {name: labels[chosen] for name, chosen in kept.items()}
    if (used := config.detector.sampling) != "all":
        subsets.pop(used, None)
        subsets[f"{used} (this run)"] = labels[weights["kept"].to_numpy()]
    return subsets
