"""From frames in memory to their organisms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from taxasieve.api.arguments import measuring
from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.extraction.rows import described
from taxasieve.extraction.settings import Settings, smallest
from taxasieve.imaging.extracting.guessing import kind_of
from taxasieve.imaging.extracting.kinds import FLOW, KINDS, SCAN, Kind
from taxasieve.imaging.extracting.segmentation import Cutout, Segmented
from taxasieve.imaging.extracting.sequences import in_flow, in_video, runs_of
from taxasieve.imaging.extracting.tracking import animals_in
from taxasieve.prediction.in_memory import is_one_image
from taxasieve.store.images import MAX_PIXELS, Pixels, from_array, white_of
from taxasieve.store.particles.folder import PARTICLE_SCHEMA
from taxasieve.store.sizes import SIZES

_Result = TypeVar("_Result")
_SCHEMA = {"frame": pl.Int32(), **{n: kind for n, kind in PARTICLE_SCHEMA.items() if n != "frame"}}


@dataclass(frozen=True)
class Particles:
    """The organisms that `find_particles` found.

    Attributes:
        table: One row an organism, as in particles.csv. `frame` is counted from 0.
        images: Each organism with a margin, as `Model.predict` takes them.
        masks: Which pixels of its box belong to each organism.
    """

    table: pl.DataFrame
    images: list[np.ndarray]
    masks: list[np.ndarray]


def find_particles(
    frames: np.ndarray | Sequence[np.ndarray],
    *,
    kind: Literal["tray", "scan", "flow", "video"] | None = None,
    min_size: str | float | None = None,
    pixel_size: float | None = None,
) -> Particles:
    """Find the organisms in frames that are in memory, as `extract` does for files.

    Args:
        frames: One frame, or several in their order. Each is an array of (height, width), or of
            (height, width, 3) in RGB order.
        kind: What the frames are. Default: it is told from them.
        min_size: The smallest diameter to keep, as for `extract`.
        pixel_size: The side of a pixel in micrometres.

    Returns:
        The organisms. An animal in a video has its most typical view.

    >>> import numpy as np
    >>> tray = np.full((600, 800), 200, np.uint8)
    >>> tray[100:120, 300:360] = 40
    >>> taxasieve.find_particles(tray).table["x", "y", "width", "height"].rows()
    [(300, 100, 60, 20)]
    """
    settings = Settings(kind, *smallest(min_size), measuring(False, False, pixel_size).pixel_size)
    arrays = [np.asarray(each) for each in ([frames] if is_one_image(frames) else frames)]
    deep = [each for each in arrays if each.dtype != np.uint8 and each.dtype.kind in "uif"]
    white = max(map(white_of, deep), default=None)
    pixels = [from_array(each, False, white, None) for each in arrays]
    if kind or any(each.shape[0] * each.shape[1] > MAX_PIXELS for each in pixels):
        chosen = KINDS[kind or SCAN.name]
    else:
        chosen = kind_of(pixels.__getitem__, len(pixels), "this sequence")
    found = list(_organisms(pixels, chosen, settings))
    rows = [described(each, chosen) | {"frame": n, "pixel_um": pixel_size} for n, each in found]
    table = pl.DataFrame(rows, _SCHEMA).select(
        *("frame", "x", "y", "width", "height", "clump", "at_edge", "counted"),
        **{name: size for name, size in SIZES.items() if name != "size_source"},
    )
    return Particles(table, [c.image for _, c in found], [c.mask.astype(bool) for _, c in found])


def _organisms(
    frames: list[Pixels], kind: Kind, settings: Settings
) -> Iterator[tuple[int, Cutout]]:
    if kind.is_still or not frames:
        for number, pixels in enumerate(frames):
            frame = Segmented(pixels, settings.search(kind, pixels.shape, None))
            yield from ((number, each) for each in frame.cutouts())
        return
    if len({each.shape for each in frames}) > 1:
        raise TaxasieveError(f"The frames of a {kind.name} must all have one shape.")
    search = settings.search(kind, frames[0].shape, None)
    if kind == FLOW:
        for run in runs_of(len(frames)):
            before = frames[run.start - 1] if run.start else None
            results = in_flow(frames[run.start : run.stop], before, search)
            for number, cutouts in _numbered(results, run.start):
                yield from ((number, each) for each in cutouts)
    else:
        searched = _numbered(in_video(lambda: iter(frames), search), 0)
        yield from (views[0] for views in animals_in(searched))


def _numbered(results: Iterable[_Result | ImageError], first: int) -> Iterator[tuple[int, _Result]]:
    for number, result in enumerate(results, first):
        if isinstance(result, ImageError):
            raise ImageError(f"Frame {number}: {result}.")
        yield number, result
