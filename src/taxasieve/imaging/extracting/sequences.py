"""Finds the organisms in frames that each show other water, as those of a flow cell do."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.imaging.extracting.backgrounds import Scene, reduced
from taxasieve.imaging.extracting.kinds import Search
from taxasieve.imaging.extracting.patches import Patch
from taxasieve.imaging.extracting.segmentation import Cutout, Segmented
from taxasieve.store.images import Pixels

# Neighbouring frames share a background in runs of this many, or of up to twice as many at the end.
RUN = 8
# Fewer frames than this are too few to be taken for a sequence.
FEWEST_FRAMES = 4
# At a particle that has stuck, and so many pixels around it, the frame before differs by less than
# this share of its contrast.
_AROUND, _UNCHANGED = 2, 0.45


def runs_of(count: int) -> list[range]:
    ends = [*range(0, max(count - RUN + 1, 1), RUN), count]
    return [range(*each) for each in pairwise(ends)]


def in_flow(
    frames: Sequence[Pixels], before: Pixels | None, search: Search
) -> Iterator[list[Cutout] | ImageError]:
    """The organisms in each of a run of frames. One that was there a frame `before` is left out."""
    scene = Scene(frames, search.factor) if len(frames) > 1 else None
    earlier = None if before is None else reduced(before, search.factor)
    for pixels in frames:
        try:
            frame = Segmented(pixels, search, scene)
        except ImageError as error:
            yield error
            continue
        fresh = (n for n, each in enumerate(frame.patches) if not has_stuck(frame, each, earlier))
        yield list(filter(None, map(frame.cut_out, fresh)))
        earlier = frame.small


def has_stuck(frame: Segmented, patch: Patch, earlier: np.ndarray | None) -> bool:
    """Whether an `earlier` reduced frame shows the same in the same place."""
    if earlier is None:
        return False
    box = patch.box.grown(_AROUND, earlier.shape)
    mask = cv2.dilate(patch.within(box), np.ones((2 * _AROUND + 1,) * 2, np.uint8))
    change, contrast = (
        cv2.norm(frame.small[box.window], other[box.window], cv2.NORM_L2, mask)
        for other in (earlier, frame.behind)
    )
    return change < _UNCHANGED * contrast


def is_counted_in_flow(cutout: Cutout) -> bool:
    """The unbiased counting frame of Gundersen (1977): two edges count, and the other two do not.

    Large organisms touch an edge more often, so counting all or none of those would favour a size.
    """
    return not {"right", "bottom"} & {*cutout.edges}
