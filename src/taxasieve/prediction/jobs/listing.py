"""Lists a job's units of work, each stamped with all that its part depends on."""

from dataclasses import replace
from pathlib import Path

from taxasieve.core.files import digest
from taxasieve.formats.images.folders import is_empty_folder
from taxasieve.formats.naming import ROLES
from taxasieve.formats.sources import list_units, nothing_to
from taxasieve.imaging.extracting.whole_frames import refuse_frames_among
from taxasieve.prediction.jobs.job import Job
from taxasieve.store.categories import categories_of
from taxasieve.store.items import ReadOptions, Unit
from taxasieve.store.results import Measuring


def units_of(job: Job) -> list[Unit]:
    """`job` is from `Job.continued`."""
    prefixes = {Path(name): job.prefixes[name] for name in job.inputs}
    options = _options(job)
    if job.learnt:
        classes = categories_of(job.learnt.classes, job.learnt.taxonomy)
        options = replace(options, classes=classes)
    units = list(list_units(list(prefixes), options, prefixes))
    if not (settings := _settings(job, options)):
        return units
    return [replace(unit, stamp=digest(unit.stamp, *settings)) for unit in units]


def require_units_of(job: Job, verb: str) -> list[Unit]:
    """`units_of`, all listed before any work, so that a wrong path or pattern fails at once.

    Empty inputs are an error, unless the folder has results whose images may be in an archive.
    """
    units, earlier = units_of(job), job.stored_manifest()
    if all(map(is_empty_folder, units)) and not (earlier and earlier.parts):
        raise nothing_to(verb, list(map(Path, job.inputs)))
    refuse_frames_among(units, job.inputs)
    return units


def _options(job: Job) -> ReadOptions:
    """Add the model's rule for specimens, and keep patterns from matching an input's prefix."""
    options = job.options
    if job.specimen_rule and not options.specimen:
        options = replace(
            options, specimen=job.specimen_rule, specimen_may_miss=True, within_inputs=("specimen",)
        )
    return replace(options, within_inputs=ROLES) if "" in job.prefixes.values() else options


def _settings(job: Job, options: ReadOptions) -> list[str | None]:
    """A unit is done again when one of these changes."""
    found: list[str | None] = []
    if job.measuring != Measuring():
        found.append(job.measuring.model_dump_json())
    if job.learnt and job.learnt.was_mismeasured:
        found.append("colour")
    if options.specimen_may_miss:
        found.append(options.specimen)
    return found
