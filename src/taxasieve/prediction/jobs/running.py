"""Classifies the units that a results folder still lacks, here or on Ray."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.prediction.jobs import workers
from taxasieve.prediction.jobs.job import Job, part_name, shard_of
from taxasieve.prediction.jobs.summary import read_summary
from taxasieve.prediction.model_folder import open_model
from taxasieve.prediction.predictor import Predictor
from taxasieve.store.items import Dataset, Unit
from taxasieve.store.record import part_names, write_part
from taxasieve.store.results import Measuring

# From this much work for each core, processes are worth their start and end at about the same time.
_UNITS_A_PROCESS, _IMAGES_A_PROCESS = 3, 4000
_USUAL_BIN, _MEASURING_COST = 1500, 5


def classify_missing(
    job: Job, units: Sequence[Unit], threads: int, device: str, ray: str | None
) -> tuple[dict[str, int], int]:
    """Do this shard's missing parts. Return every part's shard, and how many images were done."""
    parts, model = job.folder / "parts", job.model
    setup = partial(
        classifier, model.source, model.fingerprint, parts, device, job.embed, job.measuring
    )
    return do_missing(job, units, setup, "Classifying", threads, ray, gpu=device == "cuda")


def do_missing(
    job: Job,
    units: Sequence[Unit],
    setup: Callable[[int], Callable[[Unit], tuple[str, int]]],
    verb: str,
    threads: int,
    ray: str | None = None,
    gpu: bool = False,
) -> tuple[dict[str, int], int]:
    """The same for any work that writes a unit's part, and returns its name and its size."""
    parts, listed = job.folder / "parts", {}
    done = part_names(parts)
    done -= set(read_summary(job.output()).get("retry", ()))

    missing = []
    for unit in units:
        name = part_name(unit)
        listed[name] = shard_of(unit, job.shards)
        if listed[name] == job.shard and name not in done:
            missing.append(unit)
    if missing:
        job.begin_adding()
    # How many images a bin has is not known before it is read.
    by_image = all(unit.size is not None for unit in missing)
    total = sum(unit.size or 0 for unit in missing) if by_image else len(missing)
    # A spare unit keeps the cores busy while another is being read or saved.
    overlap = threads + (threads > 1)
    images = sum(unit.size or _USUAL_BIN for unit in missing)
    effort = _MEASURING_COST if job.measuring.sizes else 1
    large = (
        len(missing) >= _UNITS_A_PROCESS * threads
        and images * effort >= _IMAGES_A_PROCESS * threads
    )
    processes = large and threads > 1 and not gpu
    results = workers.run(
        setup, missing, threads, ray, overlap=overlap, gpu=gpu, in_processes=processes
    )
    classified = 0
    with progress.task(f"{verb} {'images' if by_image else 'samples'}", total) as advance:
        for name, images in results:
            if not (parts / name).exists():
                raise TaxasieveError(
                    f"A worker's results did not arrive in {job.folder}. Choose an output on a "
                    "file system that all machines share, under the same path."
                )
            classified += images
            advance(images if by_image else 1)
    return listed, classified


def classifier(
    folder: Path,
    fingerprint: str,
    parts: Path,
    device: str,
    embed: bool,
    measuring: Measuring,
    threads: int,
) -> Callable[[Unit], tuple[str, int]]:
    model = open_model(folder)
    if model.manifest.fingerprint != fingerprint:
        raise TaxasieveError(f"The model in {folder} was replaced while it was in use.")
    predictor = Predictor(model, threads, device)

    def work(unit: Unit) -> tuple[str, int]:
        dataset = unit.read()
        items, how = dataset.items, measuring if measuring.sizes else None
        rows, unlike, retry = predictor.classify(items, embed, measuring=how)
        rows = predictor.judged(rows, dataset.samples)
        if measuring.pixel_size:
            rows, dataset = _rescaled(rows, dataset, measuring.pixel_size, unit.group)
        write_part(parts / part_name(unit), rows, dataset, unlike, retry)
        return part_name(unit), rows.height

    return work


def _rescaled(
    rows: pl.DataFrame, dataset: Dataset, pixel_size: float, name: str
) -> tuple[pl.DataFrame, Dataset]:
    """The user's scale stands for all images, and one that it replaces is named."""
    own = rows["pixel_um"].filter((rows["pixel_um"] / pixel_size - 1).abs() > 1e-3)
    if len(own):
        problem = f"--pixel-size {pixel_size:g} replaces the {own[0]:g} um that {name} states."
        dataset = replace(dataset, problems=(*dataset.problems, problem))
    return rows.with_columns(pixel_um=pl.lit(pixel_size, pl.Float64)), dataset
