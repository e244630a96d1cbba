"""Trains every method against class imbalance on several splits, and compares them."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from taxasieve.api.arguments import table_files
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, digest
from taxasieve.core.threads import allowed_cores
from taxasieve.formats.tables.origins import Table
from taxasieve.studies.imbalance import trials
from taxasieve.studies.imbalance.methods import chosen, shortened
from taxasieve.studies.imbalance.report import write_report
from taxasieve.studies.imbalance.splits import Scheme, make_splits
from taxasieve.studies.runner import Study
from taxasieve.studies.store import usual_backbone
from taxasieve.training.config import Config
from taxasieve.training.recipes import resolve

MAX_SPLITS = 100


def study_imbalance(
    data: Table,
    output: StrPath,
    *,
    splits: int = 4,
    scheme: Scheme = "repeated",
    methods: Sequence[str] = (),
    recipe: str | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    taxonomy: Table | None = None,
    importance: Table | None = None,
    specimen: str | None = None,
    sample: str | None = None,
    seed: int | None = None,
    cache: StrPath | None = None,
    ray: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare methods against class imbalance with plain training. Calling this again resumes.

    Args:
        data: Labelled images, as for `train`.
        output: The folder to write the study to.
        splits: How many splits or folds to train on.
        scheme: Independent splits (repeated), grouped k-fold (folds), or the data's own columns
            split1, split2... (given). The first two leave out the images that are marked test.
        methods: A method to try beside plain training. Default: all.
        recipe: The recipe to start from. Default: quick.
        config: A TOML file of settings to start from. In Python, a mapping will do too.
        taxonomy: A table with a label column and one column a rank.
        importance: A table with the columns label and importance, which weights the taxa.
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
    names = chosen(methods)
    options = {"recipe": recipe, "specimen": specimen, "sample": sample, "seed": seed}
    tables = table_files(output, data=data, taxonomy=taxonomy, importance=importance)
    # The study makes no trial of networks, but leaves its recommended settings open to one.
    usual = usual_backbone(Path(output), overwrite)
    base = resolve(config, {**options, **tables}, usual, choosing=True)
    _check(base, scheme, splits)
    shared = Path(cache) if cache else None
    study = Study(base, Path(output), overwrite, shared, threads or allowed_cores(), ray)
    labelled = study.labelled
    drawn = make_splits(labelled.items, base, scheme, splits)
    warnings = study.warn(drawn.warnings)
    common, short = trials.SharedData.of(labelled, drawn.items, study.cache), shortened(base)
    plan = trials.plan_trials(common, short, names, drawn.subsets)
    stamp = digest([[trial.name for trial in own] for own in plan.values()], labelled.taxonomy)
    with study.store.begun(stamp) as folder:
        by_split = (trial for row in zip(*plan.values(), strict=True) for trial in row)
        study.run(by_split, partial(trials.worker, common), trials.sharing_a_network)
        outcomes = {
            part: {
                name: [trials.outcome(study.result(t), part) for t in plan[name]] for name in names
            }
            for part in ("validation", "test", "vote")
        }
        return write_report(folder, outcomes, drawn, labelled, base, short, warnings)


def _check(config: Config, scheme: str, splits: int) -> None:
    if scheme not in get_args(Scheme):
        raise TaxasieveError(f"--scheme is '{scheme}'. Choose repeated, folds or given.")
    if not 2 <= splits <= MAX_SPLITS:
        raise TaxasieveError(f"--splits is {splits}. Give a number from 2 to {MAX_SPLITS}.")
    if config.detector.targets or config.detector.background:
        raise TaxasieveError(
            "This configuration is a detector's. Use `taxasieve study detection`, or remove its "
            "targets and background."
        )
