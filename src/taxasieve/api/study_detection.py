"""Tests detectors on novel classes and a shifting background, as Walker and Orenstein did."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from taxasieve.data import progress
from taxasieve.data.errors import TaxasieveError, listing, log, require_extra
from taxasieve.data.files import StrPath, digest
from taxasieve.data.threads import allowed_cores
from taxasieve.prediction import workers
from taxasieve.studies.detection.report import write_report
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.studies.detection.trials import METHODS, Trial, fingerprint, with_method, worker
from taxasieve.studies.store import Trials
from taxasieve.training.labelled import load_labelled
from taxasieve.training.recipes import resolve

MAX_REPEATS = 30
_USUAL_METHODS = ("default", "random", "balanced", "hard")


def study_detection(
    data: StrPath,
    output: StrPath,
    *,
    targets: Sequence[str] = (),
    sets: int = 5,
    seeds: int = 2,
    methods: Sequence[str] = (),
    recall: float | None = None,
    recipe: str | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    specimen: str | None = None,
    sample: str | None = None,
    seed: int | None = None,
    cache: StrPath | None = None,
    ray: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Try `methods` on `sets` sets of targets, `seeds` times each. Return what study.json holds.

    `targets` are the first set; the others are drawn at random. `cache` is a folder of features
    to share, such as an earlier run's. Calling again resumes.
    """
    require_extra("train", "A study", "torch", "timm")
    names = list(dict.fromkeys(methods or _USUAL_METHODS))
    if unknown := [name for name in names if name not in METHODS]:
        raise TaxasieveError(
            f"There is no method {listing(unknown)}. Choose from {listing(METHODS, 9)}."
        )
    for option, number in (("--sets", sets), ("--seeds", seeds)):
        if not 1 <= number <= MAX_REPEATS:
            raise TaxasieveError(f"{option} is {number}. Give a number from 1 to {MAX_REPEATS}.")
    detector = {"targets": list(targets) or None, "recall": recall}
    options = {"data": data, "recipe": recipe, "specimen": specimen, "sample": sample, "seed": seed}
    base = resolve(config, {**options, "detector": detector})
    if base.reviews or base.previous:
        raise TaxasieveError(
            "A study cannot test on images that were picked for review. Remove `reviews` and "
            "`previous` from the configuration."
        )
    folder, threads = Path(output), threads or allowed_cores()
    store = Trials(folder, overwrite)
    labelled = load_labelled(base, threads)
    design = draw_rounds(labelled.items, base, sets, seeds)
    warnings = [*labelled.warnings, *design.warnings]
    for warning in warnings:
        log.warning(warning)

    stamp = fingerprint(labelled.items, base)
    plan = [
        {
            name: Trial.of(stamp, with_method(each.config, name), each.layout.subsets)
            for name in names
        }
        for each in design.rounds
    ]
    trials = {trial.name: trial for row in plan for trial in row.values()}
    store.begin(digest(*trials))
    missing = [trial for name, trial in trials.items() if store.load(name) is None]
    setup = partial(worker, labelled.items, Path(cache or folder / "cache").resolve())
    with progress.task("Training the detectors", len(trials)) as advance:
        advance(len(trials) - len(missing))
        # The first goes alone, so that the workers find one trunk, and its features, in the cache.
        for batch in filter(None, (missing[:1], missing[1:])):
            for name, result in workers.run(setup, batch, threads, ray):
                store.save(name, result)
                advance(1)
    results = ({name: store.load(trial.name) or {} for name, trial in row.items()} for row in plan)
    return write_report(folder, design, results, warnings)
