"""From the files of whole frames to a folder of particles, resumably and without PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from taxasieve.api.arguments import measuring, several
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.threads import allowed_cores
from taxasieve.extraction.job import Job
from taxasieve.extraction.settings import Settings, smallest
from taxasieve.formats.frames.listing import list_frames
from taxasieve.prediction.jobs.job import parse_shard

_ERRORS_SHOWN = 10


def extract(
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    kind: Literal["tray", "scan", "flow", "video"] | None = None,
    min_size: str | float | None = None,
    pixel_size: float | None = None,
    sample: str | None = None,
    time: str | None = None,
    shard: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Cut the organisms out of whole frames, into a folder that every other command reads.

    Calling this again searches only the frames that are new or changed.

    Args:
        inputs: Photographs, scans, videos, or folders of those or of an instrument's raw frames.
        output: The folder to write.
        kind: What the images are. Default: it is told from each folder.
        min_size: The smallest diameter to keep, such as 20px, 300um or 0.5mm. A bare number is in
            pixels. Default: it follows from the kind and the size of the frames.
        pixel_size: The side of a pixel in micrometres. Default: what the instrument states.
        sample: A regular expression on the path that names the sample. Default: each photograph,
            scan or video is one, and so is each folder of a flow.
        time: A regular expression on the path that gives the time.
        shard: I/N does the I-th of N shares of the input, counted from 1.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Discard the particles that were found with other options, or in frames that have
            left the inputs. Corrections are kept.

    Returns:
        `searched`, the number of files in this call, and `finished`. Once all shards have finished,
        also the numbers of `frames`, `particles`, `clumps` and `samples`, the frames of each of the
        `kinds`, and `unreadable`, which gives the reason for each such file.
    """
    scale = measuring(False, False, pixel_size).pixel_size
    settings = Settings(kind, *smallest(min_size), scale, sample, time)
    place, paths = parse_shard(shard), [*map(Path, several(inputs))]
    if not (frames := list_frames(paths, log.warning)):
        raise TaxasieveError(
            f"There are no frames in {listing(paths) or 'no input'}. Give PNG, JPEG, TIFF or BMP "
            "images, videos such as MP4 or AVI, or folders of those."
        )
    job = Job.of(frames, Path(output).resolve(), settings, overwrite)
    if not (summary := job.run(*place, threads or allowed_cores()))["finished"]:
        return summary
    errors = [f"{name}: {error}." for name, error in summary["unreadable"].items()]
    if not summary["frames"]:
        raise TaxasieveError(" ".join(["No frame could be searched.", *errors[:3]]))
    for error in errors[:_ERRORS_SHOWN]:
        log.warning(error)
    if len(errors) > _ERRORS_SHOWN:
        log.warning(f"More files could not be read. They are in {Path(output, 'frames.csv')}.")
    return summary
