"""Keeps classifying, counting and alerting as an instrument's files arrive."""

import time as clock
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from taxasieve.api.arguments import measuring, several, table_files
from taxasieve.core import files, progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.locks import locked
from taxasieve.core.threads import allowed_cores
from taxasieve.counting.counts import CountOptions
from taxasieve.extraction.settings import Settings, smallest
from taxasieve.formats.tables.counting.count_tables import read_samples, read_taxa
from taxasieve.formats.tables.origins import Table
from taxasieve.imaging.extracting.whole_frames import refuse_frames_among
from taxasieve.prediction.jobs.inputs import Inputs
from taxasieve.prediction.jobs.job import Job
from taxasieve.prediction.jobs.listing import units_of
from taxasieve.prediction.jobs.tables import PREDICTIONS
from taxasieve.prediction.model_folder import open_model
from taxasieve.station import record, table
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.channels import channels_of
from taxasieve.station.alerts.standing import TRIGGERS, Policy
from taxasieve.station.arrivals import Arrivals
from taxasieve.station.frames import FrameArrivals
from taxasieve.station.log_file import logging_to
from taxasieve.station.predecessors import take_over
from taxasieve.station.watcher import Watcher
from taxasieve.store.items import ReadOptions
from taxasieve.store.results import ResultsFolder

_PARTICLES = "particles"


def watch(
    model: StrPath,
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    counts: StrPath | None = None,
    taxa: Table | None = None,
    samples: Table | None = None,
    method: str | None = None,
    notify: str | Sequence[str] = (),
    command: str | None = None,
    alert_when: Literal["possible", "likely", "certain"] = "likely",
    silence: float | None = None,
    link: str = Policy.link,
    once: bool = False,
    every: float = 60,
    settle: float = 10,
    after: StrPath | None = None,
    frames: Literal["tray", "scan", "flow", "video"] | None = None,
    min_size: str | float | None = None,
    sample: str | None = None,
    time: str | None = None,
    measure: bool = False,
    pixel_size: float | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Classify and count what arrives, and send alerts, until interrupted.

    Args:
        model: A training run, its model folder, or a model.zip.
        inputs: The folders in which files arrive.
        output: The results folder to keep up to date.
        counts: The CSV file to keep as `count` would write it.
        taxa: A table with alert levels, as for `count`.
        samples: A table of facts about the samples, as for `count`.
        method: How to estimate, as for `count`.
        notify: An Apprise address to send alerts to.
        command: A program that gets each alert as JSON on its input.
        alert_when: Alert when the upper limit (possible), the estimate (likely) or the lower limit
            (certain) is above the level.
        silence: Alert if nothing arrives for this many hours. Default: six usual gaps.
        link: Where the alerts' readers find the review page.
        once: Do what is there and stop, as for cron.
        every: The pause between looks, in seconds.
        settle: For how many seconds files must stay unchanged before they are taken.
        after: The results folder of an earlier model, whose series this one continues.
        frames: What arrives is whole frames of this kind, whose organisms are cut out first.
        min_size: With `frames`: the smallest diameter to keep, as for `extract`.
        sample: The column, or a regular expression on the path, that names the sample.
        time: The column, or a regular expression on the path, that gives the time.
        measure: Also measure the size and biovolume of each organism that has none.
        pixel_size: The side of a pixel in micrometres, for sizes.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace a `counts` file that is there already.

    Returns:
        With `once`, the alerts that were raised. Otherwise an empty list.
    """
    _check(alert_when, every, settle, silence)
    folder, stored = Path(output).resolve(), open_model(model)
    if (given := Inputs.of(several(inputs), folder)).table:
        raise TaxasieveError("Nothing can arrive in a table in memory. Give a folder to watch.")
    options = ReadOptions(None, sample, time=time)
    tables = table_files(output, samples=samples, taxa=taxa)
    counting = CountOptions("sample", method, None, tables.get("samples"), tables.get("taxa"))
    target = Path(counts).resolve() if counts else None
    _check_places(given.names, folder, target, list(tables.values()))
    if counting.taxa and not record.path_of(folder).exists():  # Reviews may add taxa later.
        read_taxa(counting.taxa, stored.manifest.classes)
    if counting.samples:
        read_samples(counting.samples, [], others=True)
    channels = channels_of(several(notify), command)
    how = measuring(measure, False, pixel_size)
    names, cutter = given.names, None
    if frames:
        asked = Settings(frames, *smallest(min_size), pixel_size, sample, time)
        cutter = FrameArrivals(names, folder / _PARTICLES, asked, threads or allowed_cores())
        names, options = [str(folder / _PARTICLES)], ReadOptions()
    elif min_size is not None:
        raise TaxasieveError("--min-size is for whole frames. Add --frames with their kind.")
    job = Job(folder, stored, names, options, 1, 1, False, how, stored.manifest)
    job.require_suitable(overwrite=False)
    if cutter:
        cutter.require_suitable()
    elif not record.path_of(folder).exists():
        _refuse_frames(job)
    with locked(folder, "watch"):
        earlier = _predecessor(after, folder)
        (job := job.continued(overwrite=False, after=earlier)).resume()
        if earlier:
            with locked(earlier.folder, "watch"):
                take_over(earlier.folder, folder)
        if target:
            table.claim(folder, target, overwrite)
        delivery.enrol(folder, channels)
        files.remove_unfinished(folder, "parts")
        arrivals = Arrivals(job, settle, threads or allowed_cores())
        policy = Policy(alert_when, silence, link)
        watcher = Watcher(folder, arrivals, counting, target, policy, channels, cutter)
        with logging_to(folder):
            if (folder / PREDICTIONS).exists():
                log.warning(
                    f"`watch` leaves {PREDICTIONS} as it is. `predict` brings it up to date."
                )
            with progress.hidden():
                return (_once if once else _until_stopped)(watcher, every, settle)


def _refuse_frames(job: Job) -> None:
    """Any other fault in the inputs may pass, and is for each look to report."""
    units = []
    with suppress(TaxasieveError, OSError):
        units = units_of(job.continued(overwrite=False))
    refuse_frames_among(
        units, job.inputs, "Add --frames with their kind: tray, scan, flow or video."
    )


def _predecessor(after: StrPath | None, folder: Path) -> ResultsFolder | None:
    """The results that `after` names. Once a station has run, they may have been deleted."""
    if not after or (not Path(after).exists() and record.path_of(folder).exists()):
        return None
    results = ResultsFolder.unlisted(Path(after).resolve())
    return results.named(results.manifest.parts)


def _check(alert_when: str, every: float, settle: float, silence: float | None) -> None:
    if alert_when not in TRIGGERS:
        raise TaxasieveError(f"--alert-when is '{alert_when}'. Choose from {listing(TRIGGERS)}.")
    if not (0 < every <= 86_400 and 0 <= settle <= 86_400):
        raise TaxasieveError("--every and --settle are seconds, up to a day. --every is above 0.")
    if silence is not None and not silence > 0:
        raise TaxasieveError(f"--silence is {silence}. Give a number of hours above 0.")


def _check_places(paths: list[str], folder: Path, target: Path | None, tables: list[Path]) -> None:
    if any(map(folder.is_relative_to, paths)):
        raise TaxasieveError(f"{folder} is inside the input. Choose an output elsewhere.")
    # A station that has run before may well start before its share is back.
    if not record.path_of(folder).exists() and (
        absent := [p for p in paths if not Path(p).exists()]
    ):
        raise TaxasieveError(f"{absent[0]} does not exist. Check the path.")
    if target and (target.suffix.lower() != ".csv" or target.is_dir()):
        raise TaxasieveError(f"--counts is a CSV file, not '{target}'. Try counts.csv.")
    if target in [each.resolve() for each in (*tables, folder / PREDICTIONS)]:
        raise TaxasieveError(f"{target} is in use for something else. Choose another --counts.")


def _once(watcher: Watcher, every: float, settle: float) -> list[dict[str, Any]]:
    alerts = (last := watcher.round()).alerts
    if last.unsettled:
        clock.sleep(settle)
        alerts += (last := watcher.round()).alerts
    if last.problems:
        raise TaxasieveError(f"{last.problems[0]} What could be done is saved.")
    return alerts


def _until_stopped(watcher: Watcher, every: float, settle: float) -> list[dict[str, Any]]:
    log.info(f"Looking every {every:g} s. Press Ctrl+C to stop.")
    with suppress(KeyboardInterrupt):
        while True:
            watcher.round()
            clock.sleep(every)
    return []
