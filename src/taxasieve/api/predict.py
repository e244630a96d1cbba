"""Classifies images with a stored model, resumably and without PyTorch."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from taxasieve.data import progress
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath
from taxasieve.data.items import ReadOptions, Unit
from taxasieve.data.locks import locked
from taxasieve.data.results import open_results, write_part
from taxasieve.data.threads import allowed_cores
from taxasieve.formats.naming import require_matches
from taxasieve.formats.sources import list_units
from taxasieve.prediction import workers
from taxasieve.prediction.engine import require_device
from taxasieve.prediction.instrument_outputs import check_formats
from taxasieve.prediction.job import Job, part_name, shard_of
from taxasieve.prediction.model_folder import open_model
from taxasieve.prediction.predictor import Predictor
from taxasieve.prediction.summary import FORMATS, bring_up_to_date, read_summary

_MAX_SHARDS = 100_000
_WARNINGS_SHOWN = 20


def predict(
    model: StrPath,
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    formats: Sequence[str] = (),
    sample: str | None = None,
    specimen: str | None = None,
    shard: str | None = None,
    ray: str | None = None,
    device: str = "cpu",
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Classify folders, images, tables, IFCB bins or EcoTaxa archives into a results folder.

    Calling this again classifies only what is new or changed. `shard` is "I/N", counted from 1.
    The result has `classified` (images in this call) and `finished`. Once all shards have finished
    it also has `images`, `unreadable`, `needs_review`, `samples`, `predictions` and `warnings`.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths = list(dict.fromkeys(Path(path).resolve() for path in given))
    formats = [formats] if isinstance(formats, str) else formats
    if unknown := set(formats) - set(FORMATS):
        raise TaxasieveError(
            f"There is no format {listing(unknown)}. Choose from {listing(FORMATS)}."
        )
    if ray is None or device != "cuda":
        require_device(device)
    options = ReadOptions(specimen, sample)
    folder = Path(output).resolve()
    job = Job(folder, open_model(model), list(map(str, paths)), options, *_parse_shard(shard))
    job.require_suitable(overwrite)
    check_formats(paths, formats)
    units = _checked(list_units(paths, options), paths, options)
    with locked(folder, job.lock):
        job.claim(overwrite)
        listed, classified = _classify(job, units, threads or allowed_cores(), device, ray)
        with locked(folder, "manifest", wait=True):
            if len(job.finish(listed).finished_shards) < job.shards:
                return {"classified": classified, "finished": False}
            summary = bring_up_to_date(open_results(folder), formats, job.model.manifest.precision)
    for warning in summary["warnings"][:_WARNINGS_SHOWN]:
        log.warning(warning)
    if len(summary["warnings"]) > _WARNINGS_SHOWN:
        log.warning(f"There are more warnings in {Path(output, 'summary.json')}.")
    shown = ("images", "unreadable", "needs_review", "samples", "predictions", "warnings")
    return {"classified": classified, "finished": True, **{key: summary[key] for key in shown}}


def _parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard or "1/1")
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= _MAX_SHARDS:
        raise TaxasieveError(
            f"--shard '{shard}' is not I/N with I from 1 to N, and N up to {_MAX_SHARDS:,}. "
            "The third of ten shards is 3/10."
        )
    return int(found[1]), int(found[2])


def _checked(units: Iterator[Unit], paths: list[Path], options: ReadOptions) -> Iterator[Unit]:
    """The units, after a look at the first: a wrong path or pattern should not cost a night."""
    if absent := [path for path in paths if not path.exists()]:
        raise TaxasieveError(f"{absent[0]} does not exist. Check the path.")
    first = next(units, None)
    if first is None:
        raise TaxasieveError(
            f"There is nothing to classify in {listing(paths) or 'no input'}. Give PNG, JPEG, TIFF "
            "or BMP images, a table that lists them, IFCB bins or an EcoTaxa archive."
        )
    if first.size is not None and options.specimen:
        require_matches(first.read().items, ReadOptions(options.specimen))
    return chain([first], units)


def _classify(
    job: Job, units: Iterator[Unit], threads: int, device: str, ray: str | None
) -> tuple[dict[str, int], int]:
    """Do this shard's missing parts. Return every part's shard, and how many images were done."""
    parts, listed = job.folder / "parts", {}
    done = {path.name for path in parts.glob("*.parquet")}
    done -= set(read_summary(job.folder).get("retry", ()))

    missing = []
    for unit in units:
        name = part_name(unit)
        listed[name] = shard_of(unit, job.shards)
        if listed[name] == job.shard and name not in done:
            missing.append(unit)
    # How many images a bin has is not known before it is read.
    by_image = all(unit.size is not None for unit in missing)
    total = sum(unit.size or 0 for unit in missing) if by_image else len(missing)
    setup = partial(_worker, job.model.folder, job.model.manifest.fingerprint, parts, device)
    # A spare unit keeps the cores busy while another is being read or saved.
    overlap = threads + (threads > 1)
    results = workers.run(setup, missing, threads, ray, overlap=overlap, gpu=device == "cuda")
    classified = 0
    with progress.task(f"Classifying {'images' if by_image else 'samples'}", total) as advance:
        for name, images in results:
            if not (parts / name).exists():
                raise TaxasieveError(
                    f"A worker's results did not arrive in {job.folder}. Choose an output on a "
                    "file system that all machines share, under the same path."
                )
            classified += images
            advance(images if by_image else 1)
    return listed, classified


def _worker(
    folder: Path, fingerprint: str, parts: Path, device: str, threads: int
) -> Callable[[Unit], tuple[str, int]]:
    model = open_model(folder)
    if model.manifest.fingerprint != fingerprint:
        raise TaxasieveError(f"The model in {folder} was replaced while it was in use.")
    predictor = Predictor(model, threads, device)

    def work(unit: Unit) -> tuple[str, int]:
        dataset = unit.read()
        rows, unlike = predictor.classify(dataset.items)
        write_part(parts / part_name(unit), rows, dataset, unlike)
        return part_name(unit), rows.height

    return work
