"""Tests detectors on novel classes and a shifting background, as Walker and Orenstein did."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from taxasieve.api.arguments import several, table_files
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath, digest
from taxasieve.core.threads import allowed_cores
from taxasieve.formats.tables.origins import Table
from taxasieve.studies.detection.report import write_report
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.studies.detection.trials import METHODS, plan_trials, worker
from taxasieve.studies.runner import Study
from taxasieve.studies.store import usual_backbone
from taxasieve.training.recipes import resolve

MAX_REPEATS = 30
_USUAL_METHODS = ("default", "random", "balanced", "hard")


def study_detection(
    data: Table,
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
    """Test detectors on unseen taxa and a shifting background. Calling this again resumes.

    Args:
        data: Labelled images, as for `train`.
        output: The folder to write the study to.
        targets: A target of the first set. The other sets are drawn at random.
        sets: How many sets of targets to try.
        seeds: How often to train on each set.
        methods: A method to try: default, background-class, or Outlier Exposure's all, random,
            balanced, hard or mixed. Without any: default, random, balanced and hard.
        recall: The share of targets to find. Default: 0.95.
        recipe: The recipe to start from. Default: quick.
        config: A TOML file of settings to start from. In Python, a mapping will do too.
        specimen: The column, or a regular expression on the path, that names the specimen.
        sample: The column, or a regular expression on the path, that names the sample.
        seed: The seed of every random choice. Default: 0.
        cache: A folder of features to share, such as RUN/cache.
        ray: Run on the Ray cluster at this address.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace a study of other settings. The models that still apply are reused.

    Returns:
        What study.json holds.
    """
    names = list(dict.fromkeys(several(methods) or _USUAL_METHODS))
    if unknown := [name for name in names if name not in METHODS]:
        raise TaxasieveError(
            f"There is no method {listing(unknown)}. Choose from {listing(METHODS, 9)}."
        )
    for option, number in (("--sets", sets), ("--seeds", seeds)):
        if not 1 <= number <= MAX_REPEATS:
            raise TaxasieveError(f"{option} is {number}. Give a number from 1 to {MAX_REPEATS}.")
    detector = {"targets": several(targets) or None, "recall": recall}
    options = {"recipe": recipe, "specimen": specimen, "sample": sample, "seed": seed}
    tables = table_files(output, data=data)
    base = resolve(
        config, {**options, **tables, "detector": detector}, usual_backbone(Path(output), overwrite)
    )
    shared = Path(cache) if cache else None
    study = Study(base, Path(output), overwrite, shared, threads or allowed_cores(), ray)
    items = study.labelled.items
    design = draw_rounds(items, base, sets, seeds)
    warnings = study.warn(design.warnings)
    plan = plan_trials(items, base, design.rounds, names)
    trials = {trial.name: trial for row in plan for trial in row.values()}
    with study.store.begun(digest(*trials)) as folder:
        study.run(trials.values(), partial(worker, items, study.cache))
        results = ({name: study.result(trial) for name, trial in row.items()} for row in plan)
        return write_report(folder, design, results, warnings)
