"""From labelled images to a model and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

from taxasieve.api.arguments import several, table_files
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import StrPath
from taxasieve.core.outputs import file_of
from taxasieve.core.threads import allowed_cores
from taxasieve.formats.tables.origins import Table
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.config import Config
from taxasieve.training.data.labelled import Labelled, load_labelled
from taxasieve.training.data.previous_split import with_previous_split
from taxasieve.training.data.subsets import Subsets, choose_subsets, require_scored
from taxasieve.training.overlap import allow_for_pretraining
from taxasieve.training.recipes import changed, resolve
from taxasieve.training.run.run_folder import (
    CACHE,
    CONFIG,
    RunFolder,
    inherit_cache,
    require_outside_data,
)


def train(
    data: Table | None,
    output: StrPath,
    *,
    recipe: str | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    taxonomy: Table | None = None,
    importance: Table | None = None,
    specimen: str | None = None,
    sample: str | None = None,
    time: str | None = None,
    fold: int | None = None,
    unvalidated: bool = False,
    nested: bool = False,
    seed: int | None = None,
    precision: float | None = None,
    minutes: float | None = None,
    backbone: str | None = None,
    weights: StrPath | None = None,
    targets: Sequence[str] = (),
    background: Table | None = None,
    recall: float | None = None,
    detector: str | None = None,
    background_sampling: str | None = None,
    reviews: StrPath | Sequence[StrPath] = (),
    previous: StrPath | None = None,
    classes: Table | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a classifier, or with `targets` a detector, and write the model and its report.

    Calling this again after an interruption resumes.

    Args:
        data: A folder per taxon, a table, annotated IFCB bins, an EcoTaxa archive, or results that
            were labelled in `review`. It is not needed if the settings name it.
        output: The folder to write the run to.
        recipe: A named set of settings: quick (the default), fast, accurate, inception-reference or
            background-resampling.
        config: A TOML file of settings. The other options win over it, and it wins over the recipe.
            In Python, a mapping of the same shape will do too.
        taxonomy: A table with a label column and one column a rank.
        importance: A table with the columns label and importance, which weights the taxa.
        specimen: The column, or a regular expression on the path, that names the specimen. A
            specimen's images are never split between training and testing.
        sample: The column, or a regular expression on the path, that names the sample.
        time: The column, or a regular expression on the path, that gives the time.
        fold: Which of a table's several split columns to use, counted from 1. Default: the first.
        unvalidated: EcoTaxa: take predicted categories as labels too.
        nested: The innermost folders are the taxa, and those around them their taxonomy.
        seed: The seed of every random choice. Default: 0.
        precision: How often the answers that are not marked for review must be right. Default: 0.9.
        minutes: How long the recipe accurate may take. Default: 55.
        backbone: The network: sievenet-2, dinov2-small, or a timm model such as resnet18.a1_in1k.
            Default: whichever of the first two suits the images, or both.
        weights: A file with the weights of the network that `backbone` names.
        targets: A taxon to detect. Naming any trains a detector in place of a classifier.
        background: For a detector: unlabelled images or bins of what is not a target.
        recall: For a detector: the share of targets to find. Default: 0.95.
        detector: How a detector learns to reject: background-taxa, background-class or
            outlier-exposure.
        background_sampling: Which background images a detector learns from: all, random, balanced,
            hard or mixed.
        reviews: A results folder whose reviewed labels are learnt from too.
        previous: An earlier run whose test set and cache are reused, and without `config` its
            settings too.
        classes: A table with the columns label and new_label, which merges, renames or drops
            classes.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace earlier results in the output.

    Returns:
        What metrics.json holds.
    """
    start = monotonic()
    options = {
        **table_files(output, data=data, taxonomy=taxonomy, importance=importance, classes=classes),
        "recipe": recipe,
        "specimen": specimen,
        "sample": sample,
        "time": time,
        "fold": fold,
        "unvalidated": unvalidated or None,
        "nested": nested or None,
        "seed": seed,
        "precision": precision,
        "minutes": minutes,
        "previous": previous,
        "network": {"backbone": backbone, "weights": weights},
        "detector": {
            "targets": several(targets) or None,
            **table_files(output, background=background),
            "recall": recall,
            "method": detector,
            "sampling": background_sampling,
        },
    }
    settings = resolve(
        config if config is not None else _config_of(previous), options, choosing=True
    )
    every = [*settings.reviews, *(str(Path(each).resolve()) for each in several(reviews))]
    settings = changed(settings, {"reviews": list(dict.fromkeys(every))})
    if not settings.detector.targets and (recall or detector or background_sampling):
        raise TaxasieveError(
            "--recall, --detector and --background-sampling are for a detector. "
            "Name what to detect with --target."
        )
    if minutes is not None and not any(each.timed for each in settings.every_network):
        raise TaxasieveError(
            "--minutes limits the fine-tuning of SieveNet and DINOv2, and these settings have "
            "none. Use it with --recipe accurate."
        )
    settings.require_libraries()
    folder = RunFolder(Path(output), overwrite)
    require_outside_data(folder.path, settings)
    labelled, split, warnings = _prepare(settings, threads := threads or allowed_cores())

    # Imported only now, since they take seconds to load and most mistakes show without them.
    from taxasieve.counting.estimators.backtest import plan_counting
    from taxasieve.training.choosing import choose_networks
    from taxasieve.training.cross_fitting import fit_and_test
    from taxasieve.training.run.writer import RunWriter
    from taxasieve.training.trainer import Trainer

    with folder.staged() as staging:
        if settings.previous:
            inherit_cache(Path(settings.previous), folder.path)
        images = ImageSet.of(labelled.items)
        trainer = Trainer(images, folder.path / CACHE, threads, reuse=bool(settings.previous))
        trial = choose_networks(trainer, settings, split.subsets)
        affordable = trainer.begin(settings := trial.config, split.subsets, start)
        model, held = fit_and_test(trainer, affordable, split.subsets, labelled.importance)
        log.info("Writing the model and its report.")
        run = RunWriter(settings, labelled, images, split, model, held, trial)
        detects = bool(settings.detector.targets)
        counting = plan_counting(
            run.backtests, held.basis, model.classes, detects, held.rule.pooling
        )
        saved = run.write_model(staging, counting)
        run = run.answered_by(saved, threads)
        run.write_results(staging, saved, folder.path)
        run.write_tables(staging)
        for warning in run.mark_warnings:
            log.warning(warning)
        warnings += [*trial.warnings, *model.warnings, *run.mark_warnings]
        return run.write_report(staging, warnings, counting)


def _config_of(previous: StrPath | None) -> Path | None:
    if previous is not None and not file_of(Path(previous), CONFIG).is_file():
        raise TaxasieveError(f"{previous} is not a finished training run. Check --previous.")
    return None if previous is None else file_of(Path(previous), CONFIG)


def _prepare(config: Config, threads: int) -> tuple[Labelled, Subsets, list[str]]:
    labelled = load_labelled(config, threads)
    if config.previous:
        labelled = replace(labelled, items=with_previous_split(labelled, Path(config.previous)))
    # These come first, since they may explain why no split can be made.
    for warning in labelled.warnings:
        log.warning(warning)
    split = choose_subsets(labelled.items, config, earlier=bool(config.previous))
    require_scored(split.subsets)
    split = allow_for_pretraining(labelled.items, split, config)
    for warning in split.warnings:
        log.warning(warning)
    return labelled, split, [*labelled.warnings, *split.warnings]
