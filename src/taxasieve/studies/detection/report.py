"""From a detection study's trials to its tables and its report."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.core import files
from taxasieve.evaluation.figures import save_plots
from taxasieve.evaluation.pages import render
from taxasieve.studies.detection import protocol as protocol
from taxasieve.studies.detection.plots import by_ratio
from taxasieve.studies.detection.rounds import Round, StudyPlan
from taxasieve.studies.detection.trials import METHODS
from taxasieve.studies.store import Arrays
from taxasieve.training.detectors import plots as detector_plots

VERSION = 1
_SHIFT = "shift"


def write_report(
    folder: Path, design: StudyPlan, results: Iterable[Mapping[str, Arrays]], warnings: list[str]
) -> dict[str, Any]:
    """Write study.json, trials.csv and report.html. `results` has each round's trials by method."""
    records, kept, notes = [], [], list(warnings)
    for each, trials in zip(design.rounds, results, strict=True):
        about = {"targets": "; ".join(each.config.detector.targets), "seed": each.config.seed}
        for method, trial in trials.items():
            tests = _score(design, each, trial)
            records += [{**about, "method": method, "test": t, **s} for t, s in tests.items()]
            notes += trial["warnings"].tolist()
            if each is design.rounds[0]:
                kept.append((method, trial["background"], trial["kept"]))
    table = pl.DataFrame(records)
    summary: dict[str, dict[str, Any]] = {}
    for (method, test), rows in table.group_by("method", "test", maintain_order=True):
        spreads = {s: {"mean": rows[s].mean(), "sd": rows[s].std()} for s in protocol.SCORES}
        summary.setdefault(str(method), {})[str(test)] = spreads
    study = {
        "format_version": VERSION,
        "recall": design.rounds[0].config.detector.recall,
        "shift": "simulated" if design.days is None else "days",
        "split": design.split,
        "rounds": [
            {"targets": r.config.detector.targets, "novel": r.novel, "seed": r.config.seed}
            for r in design.rounds
        ],
        "methods": summary,
        "warnings": list(dict.fromkeys(notes)),
    }
    titles = {method: METHODS[method][0] for method in summary}
    curves = {titles[m]: [tests[f"1:{r}"] for r in protocol.RATIOS] for m, tests in summary.items()}
    plots = {
        f"novel-{score.replace('_', '-')}": by_ratio(curves, score, title)
        for score, title in (("accuracy", "Accuracy"), ("macro_f1", "Macro F1"))
    }
    names = np.array([*design.names, "(unlabelled)"])[design.labels]
    mixes = {
        titles[method]: names[rows[chosen]] for method, rows, chosen in kept if not chosen.all()
    }
    if mixes:
        plots["class-mix"] = detector_plots.class_mix(names[kept[0][1]], mixes)
    save_plots(folder, plots)
    files.write_csv(folder / "trials.csv", table)
    page = render("detection_study.html", study=study, titles=titles, plots=plots)
    files.write_text(folder / "report.html", page)
    files.write_json(folder / "study.json", study)
    return study


def _score(design: StudyPlan, each: Round, trial: Arrays) -> dict[str, dict[str, float]]:
    """Every method of a round meets the same folds and the same simulated days."""
    rows, predicted, count = trial["rows"], trial["predicted"], len(each.config.detector.targets)
    truth = np.full(len(rows), count)
    for number, name in enumerate(each.config.detector.targets):
        truth[design.labels[rows] == design.names.index(name)] = number
    rng, novel = np.random.default_rng(each.config.seed), each.layout.novel[rows]
    among = novel | (truth < count)
    tests = {
        f"1:{ratio}": protocol.at_ratio(truth[among], predicted[among], count, ratio, rng)
        for ratio in protocol.RATIOS
    }
    groups = (design.labels if design.days is None else design.days)[rows]
    tests[_SHIFT] = protocol.under_shift(
        truth[~novel], predicted[~novel], count, groups[~novel], design.days is None, rng
    )
    return tests
