"""Trains every method against class imbalance on several splits, and compares them."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

import taxasieve
from taxasieve.data import progress
from taxasieve.data.errors import TaxasieveError, log, require_extra
from taxasieve.data.files import StrPath, digest
from taxasieve.data.threads import allowed_cores
from taxasieve.prediction import workers
from taxasieve.studies.imbalance.methods import chosen, configured, shortened
from taxasieve.studies.imbalance.report import write_report
from taxasieve.studies.imbalance.splits import Scheme, make_splits, seeded
from taxasieve.studies.store import Arrays, Trials
from taxasieve.training.config import Config
from taxasieve.training.labelled import grouping, load_labelled
from taxasieve.training.recipes import resolve

if TYPE_CHECKING:
    from taxasieve.studies.imbalance.trials import SharedData, Trial

MAX_SPLITS = 100
# Settings that name files, or that cannot change a model's answers.
_INCIDENTAL = {"data", "taxonomy", "importance", "precision", "trust_level", "detector"}


def study_imbalance(
    data: StrPath,
    output: StrPath,
    *,
    splits: int = 4,
    scheme: Scheme = "repeated",
    methods: Sequence[str] = (),
    recipe: str | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    taxonomy: StrPath | None = None,
    importance: StrPath | None = None,
    specimen: str | None = None,
    sample: str | None = None,
    seed: int | None = None,
    cache: StrPath | None = None,
    ray: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare `methods` (by default all) with plain training. Return what study.json holds.

    `scheme` is `repeated` for independent splits, `folds` for grouped k-fold, or `given` for the
    data's own columns split1, split2... The first two leave out images that are marked `test`.
    `cache` is a folder of features to share, such as an earlier run's. Calling again resumes.
    """
    require_extra("train", "A study", "torch", "timm", "accelerate", "onnx", "safetensors")
    names = chosen(methods)
    options = {"data": data, "recipe": recipe, "taxonomy": taxonomy, "importance": importance}
    base = resolve(config, options | {"specimen": specimen, "sample": sample, "seed": seed})
    _check(base, scheme, splits)
    folder, threads = Path(output), threads or allowed_cores()
    store = Trials(folder, overwrite)
    if folder.resolve().is_relative_to(str(base.data)):
        raise TaxasieveError(
            f"{folder} is inside the data, where its plots would count as a taxon. "
            "Choose an output elsewhere."
        )
    labelled = load_labelled(base, threads)
    drawn = make_splits(labelled.items, base, scheme, splits)
    warnings = [*labelled.warnings, *drawn.warnings]
    for warning in warnings:
        log.warning(warning)

    from taxasieve.studies.imbalance import trials
    from taxasieve.training.image_set import ImageSet

    # Colour is judged on all images, as `train` does, so that both can share a cache.
    image_set = ImageSet(drawn.items, ImageSet.of(labelled.items).colour)
    classes, specimens = sorted(drawn.items["label"].unique()), grouping(drawn.items).specimens
    features = Path(cache or folder / "cache").resolve()
    shared_data = trials.SharedData(image_set, classes, specimens, labelled.importance, features)
    short = shortened(base)
    plan = _plan(shared_data, short, names, drawn.subsets)
    store.begin(digest([[t.name for t in own] for own in plan.values()], labelled.taxonomy))
    by_split = [trial for row in zip(*plan.values(), strict=True) for trial in row]
    results = _run_missing(by_split, shared_data, store, threads, ray)
    outcomes = {
        part: {name: [trials.outcome(results[t.name], part) for t in plan[name]] for name in names}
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
    if config.reviews or config.previous:
        raise TaxasieveError(
            "Reviewed images are hand-picked, so they cannot be test images of a study. Remove "
            "`reviews` and `previous` from the configuration."
        )


def _plan(
    shared_data: "SharedData", base: Config, methods: Sequence[str], splits: Sequence[np.ndarray]
) -> dict[str, list["Trial"]]:
    """Each method's trial on each split, named after everything that decides its result."""
    from taxasieve.studies.imbalance.trials import Trial

    image_set = shared_data.image_set
    rows = image_set.keys, image_set.codes(shared_data.classes), shared_data.specimens
    weights = [Path(n.weights) for n in (base.network, *base.companions) if n.weights]
    shared = digest(
        taxasieve.__version__,
        *(each.tobytes() for each in rows),
        *((file.stat().st_size, file.stat().st_mtime_ns) for file in weights),
        image_set.colour,
        shared_data.classes,
        shared_data.importance,
    )
    plan: dict[str, list[Trial]] = {method: [] for method in methods}
    for method, own in plan.items():
        for index, subsets in enumerate(splits):
            config = seeded(configured(base, method), index)
            name = digest(shared, config.model_dump(exclude=_INCIDENTAL), subsets.tobytes())
            own.append(Trial(name, config, subsets))
    return plan


def _run_missing(
    wanted: Sequence["Trial"],
    shared_data: "SharedData",
    store: Trials,
    threads: int,
    ray: str | None,
) -> dict[str, Arrays]:
    from taxasieve.studies.imbalance import trials
    from taxasieve.training.torch.loop import wants_gpu

    distinct = {trial.name: trial for trial in wanted}
    results = {name: found for name in distinct if (found := store.load(name)) is not None}
    if results:
        log.info(f"{len(results)} of {len(distinct)} models are already trained.")
    groups = trials.sharing_a_network(t for name, t in distinct.items() if name not in results)

    def keep(finished: Mapping[str, Arrays]) -> None:
        for name, result in finished.items():
            store.save(name, result)
        results.update(finished)

    config = wanted[0].config
    frozen = not config.network.fine_tuning.epochs
    if groups and frozen:
        # Alone, so that the workers find one trunk, and most features, in the cache.
        keep(trials.worker(shared_data, False, threads)(groups.pop(0)))
    if groups:
        with progress.task("Training the methods", len(distinct)) as advance:
            advance(len(results))
            setup, gpu = partial(trials.worker, shared_data, frozen), wants_gpu(config)
            for finished in workers.run(setup, groups, threads, ray, gpu=gpu):
                keep(finished)
                advance(len(finished))
    return results
