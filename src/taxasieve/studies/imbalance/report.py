"""From the answers of a study's models to its table, its recommendation and its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.core import files
from taxasieve.evaluation.comparing import comparison_plots
from taxasieve.evaluation.comparing.comparison import BETTER, NOISE, in_words
from taxasieve.evaluation.figures import Plot
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.report import save_report
from taxasieve.studies.imbalance import repeated
from taxasieve.studies.imbalance.methods import METHODS, REFERENCE, configured
from taxasieve.studies.imbalance.repeated import Outcome, Scoring
from taxasieve.studies.imbalance.splits import Splits
from taxasieve.studies.store import VERSION
from taxasieve.training.config import Config
from taxasieve.training.data.labelled import Labelled
from taxasieve.training.data.splits import TEST, VAL
from taxasieve.training.recipes import to_toml

Outcomes = Mapping[str, Sequence[Outcome]]
# More lines than this cannot be told apart in one plot.
_OVERLAID = 5
# The columns of study.csv that hold a change from the reference.
_CHANGE = {"difference": "change", "low": "change_low", "high": "change_high", "verdict": "verdict"}
_TITLES = {"macro_f1": "macro F1", "importance_weighted_f1": "F1 weighted by importance"}


def write_report(
    folder: Path,
    outcomes: Mapping[str, Outcomes],
    splits: Splits,
    data: Labelled,
    base: Config,
    studied: Config,
    warnings: Sequence[str],
) -> dict[str, Any]:
    """Write the study's files, and return what study.json holds.

    `outcomes` is by part (validation, test, vote), method and split. The trials ran with the
    `studied` settings, and the recommendation is a change to `base`.
    """
    sizes = dict(splits.items["label"].value_counts().rows())
    classes = sorted(sizes)
    images = np.array([sizes[name] for name in classes])
    tested = np.concatenate([each.truth for each in outcomes["test"][REFERENCE]])
    rare = repeated.rarest_quarter(images, np.isin(np.arange(len(classes)), tested))
    worth = np.array([data.importance[name] for name in classes]) if data.importance else None
    scoring = Scoring(classes, rare, data.taxonomy, worth)
    parts = {"validation": VAL, "test": TEST}
    if splits.items["specimen"].is_not_null().any():
        parts["vote"] = TEST
    tables = {
        part: repeated.summarise(outcomes[part], REFERENCE, scoring, splits.overlap(subset))
        for part, subset in parts.items()
    }
    criterion = "importance_weighted_f1" if data.importance else "macro_f1"
    least = repeated.resolution(outcomes["validation"][REFERENCE])
    choice = _recommend(tables["validation"], criterion, splits.overlap(VAL), least)
    result = {
        "format_version": VERSION,
        "reference": REFERENCE,
        **choice,
        "sentence": _sentence(choice, tables["test"]),
        "splits": len(splits.subsets),
        "split": splits.description,
        "images": splits.items.height,
        "test_images_left_out": splits.left_out,
        "classes": len(classes),
        "rare_classes": {classes[code]: int(images[code]) for code in np.flatnonzero(rare)},
        "settings": studied.model_dump(mode="json", include={"recipe", "seed", "head", "network"}),
        **tables,
        "warnings": list(warnings),
    }
    plots = _plots(outcomes["test"], result, scoring, images, splits.overlap(TEST))
    files.write_text(folder / "recommended.toml", to_toml(configured(base, choice["recommended"])))
    files.write_csv(folder / "study.csv", _long_table(tables))
    page = render("study_imbalance.html", result=result, plots=plots, methods=METHODS)
    save_report(folder, page, plots, "study.json", result)
    return result


def _recommend(
    validation: Mapping[str, Any], criterion: str, overlap: float, resolution: float
) -> dict[str, Any]:
    """The method with the best mean (of equals, the first), and those within noise of it."""
    values = {name: np.array(row[criterion]["splits"]) for name, row in validation.items()}
    best, *others = sorted(values, key=lambda name: -values[name].mean())
    behind = {
        name: repeated.paired(criterion, values[name] - values[best], overlap, resolution)
        for name in others
    }
    return {
        "recommended": best,
        "criterion": criterion,
        "ranking": [best, *others],
        "as_good": [name for name in others if behind[name]["verdict"] == NOISE],
    }


def _sentence(choice: Mapping[str, Any], test: Mapping[str, Any]) -> str:
    best, criterion = choice["recommended"], choice["criterion"]
    first = f"{best} had the best {_TITLES[criterion]} on validation images."
    if best == REFERENCE:
        return f"{first} That is plain training: no method against imbalance did better."
    change = test[best][criterion]["change"]
    if change["verdict"] == NOISE:
        claim = "its difference from plain training is within noise"
    else:
        but = "" if change["verdict"] == BETTER else "nevertheless "
        claim = f"it is {but}{change['verdict']} than plain training by more than noise"
    return f"{first} On test images {claim} ({in_words(change)})."


def _long_table(tables: Mapping[str, Mapping[str, Any]]) -> pl.DataFrame:
    rows = []
    for part, table in tables.items():
        for method, scores in table.items():
            for key, found in scores.items():
                row = {"scored_on": part, "method": method, "score": key}
                row |= {name: found[name] for name in ("mean", "low", "high")}
                row |= {column: found.get("change", {}).get(k) for k, column in _CHANGE.items()}
                rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


def _plots(
    test: Outcomes, result: Mapping[str, Any], scoring: Scoring, sizes: np.ndarray, overlap: float
) -> dict[str, Plot]:
    ranking = [name for name in result["ranking"] if name != REFERENCE]
    counts = {name: repeated.pooled(test[name], scoring) for name in (REFERENCE, *ranking)}
    clear = {
        name: repeated.changed_classes(test[REFERENCE], test[name], scoring, overlap)
        for name in ranking
    }
    plots = comparison_plots.draw_all(counts, scoring.classes, sizes, clear, _OVERLAID)
    plots["changes"] = comparison_plots.changes({name: result["test"][name] for name in ranking})
    return plots
