"""From labelled images to a model and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, log, require_extra
from taxasieve.data.files import StrPath
from taxasieve.data.threads import allowed_cores
from taxasieve.training import run_folder
from taxasieve.training.config import Config
from taxasieve.training.further_labels import with_previous_split
from taxasieve.training.labelled import choose_subsets, grouping, load_labelled
from taxasieve.training.recipes import changed, resolve, to_toml


def train(
    data: StrPath | None,
    output: StrPath,
    *,
    recipe: str | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    taxonomy: StrPath | None = None,
    importance: StrPath | None = None,
    specimen: str | None = None,
    sample: str | None = None,
    fold: int | None = None,
    unvalidated: bool = False,
    seed: int | None = None,
    precision: float | None = None,
    backbone: str | None = None,
    weights: StrPath | None = None,
    targets: Sequence[str] = (),
    background: StrPath | None = None,
    recall: float | None = None,
    detector: str | None = None,
    background_sampling: str | None = None,
    reviews: StrPath | Sequence[StrPath] = (),
    previous: StrPath | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a classifier, or with `targets` a detector. Return what metrics.json holds.

    `config` is a TOML file or a mapping of the same shape, and the other arguments win over it.
    Without it, a `previous` run's settings are used. `data` may be None if the settings name it.
    Calling this again after an interruption resumes.
    """
    require_extra("train", "Training", "torch", "timm", "accelerate", "onnx", "safetensors")
    options = {
        "data": data,
        "recipe": recipe,
        "taxonomy": taxonomy,
        "importance": importance,
        "specimen": specimen,
        "sample": sample,
        "fold": fold,
        "unvalidated": unvalidated or None,
        "seed": seed,
        "precision": precision,
        "previous": previous,
        "network": {"backbone": backbone, "weights": weights},
        "detector": {
            "targets": ([targets] if isinstance(targets, str) else list(targets)) or None,
            "background": background,
            "recall": recall,
            "method": detector,
            "sampling": background_sampling,
        },
    }
    settings = resolve(config if config is not None else _config_of(previous), options)
    folders = [reviews] if isinstance(reviews, str | Path) else reviews
    every = [*settings.reviews, *(str(Path(each).resolve()) for each in folders)]  # type: ignore[union-attr]
    settings = changed(settings, {"reviews": list(dict.fromkeys(every))})
    if not settings.detector.targets and (recall or detector or background_sampling):
        raise TaxasieveError(
            "--recall, --detector and --background-sampling are for a detector. "
            "Name what to detect with --target."
        )
    folder = Path(output)
    run_folder.require_free(folder, overwrite)
    if settings.data and Path(settings.data) in (folder.resolve(), *folder.resolve().parents):
        raise TaxasieveError(
            f"{folder} is inside the data, where its plots would count as a taxon. "
            "Choose an output elsewhere."
        )
    return _train(settings, folder, threads or allowed_cores())


def _config_of(previous: StrPath | None) -> Path | None:
    if previous is not None and not Path(previous, run_folder.CONFIG).is_file():
        raise TaxasieveError(f"{previous} is not a finished training run. Check --previous.")
    return None if previous is None else Path(previous, run_folder.CONFIG)


def _train(config: Config, folder: Path, threads: int) -> dict[str, Any]:
    labelled = load_labelled(config, threads)
    items = labelled.items
    if config.previous:
        items = with_previous_split(items, Path(config.previous))
    split = choose_subsets(items, config, earlier=bool(config.previous))
    warnings = [*labelled.warnings, *split.warnings]
    for warning in warnings:
        log.warning(warning)

    # Imported only now, since PyTorch takes seconds to load and most mistakes show without it.
    from taxasieve.training.image_set import ImageSet
    from taxasieve.training.run_writer import RunWriter
    from taxasieve.training.torch.cross_fitting import fit, out_of_fold
    from taxasieve.training.torch.trainer import Trainer

    with run_folder.staged(folder) as staging:
        if config.previous:
            run_folder.inherit_cache(Path(config.previous), folder.resolve())
        trainer = Trainer(ImageSet.of(items), folder.resolve() / run_folder.CACHE, threads)
        model = fit(trainer, config, split.subsets, labelled.importance)
        for warning in model.warnings:
            log.warning(warning)
        answers = out_of_fold(trainer, config, split.subsets, grouping(items), model)
        log.info("Writing the model and its report.")
        trained = RunWriter(config, labelled, trainer.image_set, split, model, answers)
        trained.write_model(staging, folder.resolve())
        metrics = trained.write_report(staging, [*warnings, *model.warnings])
        left_out = labelled.left_out.with_columns(split=pl.lit("left out"))
        table = trained.rows.select("id", "label", "split", "specimen", "sample")
        files.write_csv(staging / "split.csv", pl.concat([table, left_out], how="diagonal"))
        files.write_text(staging / run_folder.CONFIG, to_toml(config))
    return metrics
