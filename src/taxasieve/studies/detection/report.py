"""From a detection study's trials to its tables and its report."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from taxasieve.core import files
from taxasieve.evaluation.figures import MARKERS, plain_axes, plot
from taxasieve.evaluation.pages import render
from taxasieve.evaluation.report import save_report
from taxasieve.studies.detection.protocol import RATIOS, SCORES, at_ratio, under_shift
from taxasieve.studies.detection.rounds import Round, StudyPlan
from taxasieve.studies.detection.trials import METHODS
from taxasieve.studies.store import VERSION, Arrays
from taxasieve.training.detectors import plots as detector_plots


def write_report(
    folder: Path, plan: StudyPlan, results: Iterable[Mapping[str, Arrays]], warnings: list[str]
) -> dict[str, Any]:
    """Write study.json, trials.csv and report.html. `results` has each round's trials by method."""
    records, kept, notes = [], [], list(warnings)
    for each, trials in zip(plan.rounds, results, strict=True):
        about = {"targets": "; ".join(each.config.detector.targets), "seed": each.config.seed}
        for method, trial in trials.items():
            tests = _score(plan, each, trial)
            records += [{**about, "method": method, "test": t, **s} for t, s in tests.items()]
            notes += trial["warnings"].tolist()
            if each is plan.rounds[0]:
                kept.append((method, trial["background"], trial["kept"]))
    table = pl.DataFrame(records)
    summary: dict[str, dict[str, Any]] = {}
    for (method, test), rows in table.group_by("method", "test", maintain_order=True):
        spreads = {s: {"mean": rows[s].mean(), "sd": rows[s].std()} for s in SCORES}
        summary.setdefault(str(method), {})[str(test)] = spreads
    study = {
        "format_version": VERSION,
        "recall": plan.rounds[0].config.detector.recall,
        "shift": "simulated" if plan.days is None else "days",
        "split": plan.split,
        "rounds": [
            {"targets": r.config.detector.targets, "novel": r.novel, "seed": r.config.seed}
            for r in plan.rounds
        ],
        "methods": summary,
        "warnings": list(dict.fromkeys(notes)),
    }
    titles = {method: METHODS[method][0] for method in summary}
    curves = {titles[m]: [tests[f"1:{r}"] for r in RATIOS] for m, tests in summary.items()}
    plots = {
        f"novel-{score.replace('_', '-')}": _by_ratio(curves, score, title)
        for score, title in (("accuracy", "Accuracy"), ("macro_f1", "Macro F1"))
    }
    names = np.array([*plan.names, "(unlabelled)"])[plan.labels]
    mixes = {
        titles[method]: names[rows[chosen]] for method, rows, chosen in kept if not chosen.all()
    }
    if mixes:
        plots["class-mix"] = detector_plots.class_mix(names[kept[0][1]], mixes)
    files.write_csv(folder / "trials.csv", table)
    page = render("detection_study.html", study=study, titles=titles, plots=plots)
    save_report(folder, page, plots, "study.json", study)
    return study


def _score(plan: StudyPlan, each: Round, trial: Arrays) -> dict[str, dict[str, float]]:
    """A trial's scores by test. Every method of a round gets the same folds and simulated days."""
    rows, predicted, count = trial["rows"], trial["predicted"], len(each.config.detector.targets)
    truth = np.full(len(rows), count)
    for number, name in enumerate(each.config.detector.targets):
        truth[plan.labels[rows] == plan.names.index(name)] = number
    rng, novel = np.random.default_rng(each.config.seed), each.layout.novel[rows]
    among = novel | (truth < count)
    tests = {
        f"1:{ratio}": at_ratio(truth[among], predicted[among], count, ratio, rng)
        for ratio in RATIOS
    }
    groups = (plan.labels if plan.days is None else plan.days)[rows]
    tests["shift"] = under_shift(
        truth[~novel], predicted[~novel], count, groups[~novel], plan.days is None, rng
    )
    return tests


@plot
def _by_ratio(curves: Mapping[str, Sequence[Mapping[str, Any]]], score: str, title: str) -> Figure:
    """Each method's mean and standard deviation of one score, at each of `RATIOS`."""
    figure, axes = plain_axes()
    for index, (name, tests) in enumerate(curves.items()):
        places = np.arange(len(RATIOS)) + 0.05 * (index - (len(curves) - 1) / 2)
        means, spreads = ([test[score][key] or 0 for test in tests] for key in ("mean", "sd"))
        axes.errorbar(places, means, spreads, marker=MARKERS[index], ms=4, lw=1.2, label=name)
    axes.set_xticks(range(len(RATIOS)), [f"1:{ratio}" for ratio in RATIOS])
    axes.set(xlabel="Targets to novel images", ylabel=title, ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=2)
    return figure
