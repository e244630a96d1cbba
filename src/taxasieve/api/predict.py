"""Classifies images with a stored model, resumably and without PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from taxasieve.api.arguments import measuring, several
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.locks import locked
from taxasieve.core.threads import allowed_cores
from taxasieve.formats.tables.origins import Table
from taxasieve.networks.engine import require_device
from taxasieve.prediction.jobs.inputs import Inputs
from taxasieve.prediction.jobs.instrument_outputs import IFCB_FEATURES, check_formats
from taxasieve.prediction.jobs.job import Job, parse_shard
from taxasieve.prediction.jobs.listing import require_units_of
from taxasieve.prediction.jobs.running import classify_missing
from taxasieve.prediction.jobs.summary import FORMATS, bring_up_to_date, report_archived
from taxasieve.prediction.model_folder import open_model
from taxasieve.station import record
from taxasieve.store.items import ReadOptions, Unit
from taxasieve.store.record import part_names
from taxasieve.store.results import ResultsFolder, open_results
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import report_set_aside

_WARNINGS_SHOWN = 20


def predict(
    model: StrPath,
    inputs: Table | Sequence[Table],
    output: StrPath,
    *,
    formats: Sequence[str] = (),
    sample: str | None = None,
    specimen: str | None = None,
    time: str | None = None,
    embed: bool = False,
    measure: bool = False,
    pixel_size: float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    device: str = "cpu",
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Classify images into a results folder.

    Calling this again classifies only what is new or changed. A changed table is read anew.

    Args:
        model: A training run, its model folder, or a model.zip.
        inputs: Folders, images, tables, or an instrument's own files.
        output: The results folder to write.
        formats: Also write parquet, ifcb-h5, ifcb-h5-flat, ifcb-features or ecotaxa.
        sample: The column, or a regular expression on the path, that names the sample.
        specimen: The column, or a regular expression on the path, that names the specimen.
        time: The column, or a regular expression on the path, that gives the time.
        embed: Also store each image's embedding.
        measure: Also measure the size and biovolume of each organism that has none.
        pixel_size: The side of a pixel in micrometres, for sizes.
        shard: I/N does the I-th of N shares of the input, counted from 1.
        ray: Run on the Ray cluster at this address.
        device: Where the network runs: cpu or cuda.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Discard the earlier predictions in the output. Reviews are kept.

    Returns:
        `classified`, the number of images in this call, and `finished`. Once all shards have
        finished, also `images`, `unreadable`, `needs_review`, `samples`, `predictions`, `warnings`,
        `new_groups` and `drift`, which lists the samples to audit or to retrain for.
    """
    formats = several(formats)
    if unknown := set(formats) - set(FORMATS):
        raise TaxasieveError(
            f"There is no format {listing(unknown)}. Choose from {listing(FORMATS, 9)}."
        )
    if ray is None or device != "cuda":
        require_device(device)
    options = ReadOptions(specimen, sample, time=time)
    how = measuring(measure, IFCB_FEATURES in formats, pixel_size)
    folder, place = Path(output).resolve(), parse_shard(shard)
    stored, given = open_model(model), Inputs.of(several(inputs), folder)
    job = Job(folder, stored, given.names, options, *place, embed, how, stored.manifest)
    job.require_suitable(overwrite)
    with given.readable(job, overwrite):
        job = job.continued(overwrite)
        check_formats(list(map(Path, given.names)), formats)
        units = require_units_of(job, "classify")
    with locked(job.folder, job.lock):
        job.claim(overwrite)
        if record.path_of(folder).exists():
            units = _of_this_model(units, folder)
        listed, classified = classify_missing(job, units, threads or allowed_cores(), device, ray)
        with (written := job.output()).writing(wait=True):
            if len(job.finish(listed).finished_shards) < job.shards:
                return {"classified": classified, "finished": False}
            results = _with_checked_marks(open_results(job.folder))
            summary = bring_up_to_date(results, written, formats)
    report_set_aside(results)
    report_archived(summary["archived"])
    summary["warnings"] = [*filter(None, [summary["announcement"]]), *summary["warnings"]]
    for warning in summary["warnings"][:_WARNINGS_SHOWN]:
        log.warning(warning)
    if len(summary["warnings"]) > _WARNINGS_SHOWN:
        log.warning(f"There are more warnings in {Path(output, 'summary.json')}.")
    shown = ["images", "unreadable", "needs_review", "samples", "predictions", "warnings"]
    shown += ["drift", "new_groups"]
    return {"classified": classified, "finished": True, **{key: summary[key] for key in shown}}


def _with_checked_marks(results: ResultsFolder) -> ResultsFolder:
    if not Decisions(results.folder).audits():
        return results
    from taxasieve.counting.audits.marks import renew_marks  # Counting is slow to load.

    return renew_marks(results)


def _of_this_model(units: list[Unit], folder: Path) -> list[Unit]:
    """In a station's folder, leave out what an earlier model (`watch --after`) has counted."""
    from taxasieve.station.inheritance import Inheritance  # This loads SciPy.

    return Inheritance(folder).left_of(units, part_names(folder / "parts"))
