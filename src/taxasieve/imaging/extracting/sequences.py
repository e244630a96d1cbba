"""Searches the frames of a flow or a video against the scene that they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise

import cv2
import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.imaging.extracting.backgrounds import reduced
from taxasieve.imaging.extracting.kinds import Search
from taxasieve.imaging.extracting.patches import Patch
from taxasieve.imaging.extracting.scenes import Scene
from taxasieve.imaging.extracting.segmentation import Cutout, Segmented
from taxasieve.store.images import Pixels

# Neighbouring frames share a background in runs of this many, or of up to twice as many at the end.
RUN = 8
# Fewer frames than this are too few to be taken for a sequence.
FEWEST_FRAMES = 4
# A stretch of this many frames of a video has one scene, which is taken from up to this many.
_STRETCH, _GLANCES = 3000, 16
# At a particle that has stuck, and so many pixels around it, the frame before differs by less than
# this share of its contrast.
_AROUND, _UNCHANGED = 2, 0.45
# The light changes by up to this share. The grey levels are added so that black has a ratio too.
_FLICKER, _GLOW = 0.15, 10
# A nudge moves the dirt by up to so many pixels of the reduced frame. It shows when so many
# particles, and this share of the new ones, have moved as one.
_NUDGE, _TOGETHER, _NUDGED = 8, 3, 0.2
# Only particles of up to so many pixels are looked for, and found from this correlation.
_LARGEST_DIRT, _ITS_LIKE = 60, 0.85


def runs_of(count: int) -> list[range]:
    ends = [*range(0, max(count - RUN + 1, 1), RUN), count]
    return [range(*each) for each in pairwise(ends)]


def in_flow(
    frames: Sequence[Pixels], before: Pixels | None, search: Search
) -> Iterator[list[Cutout] | ImageError]:
    """The organisms in each of a run of frames. One that was there a frame `before` is left out."""
    scene = Scene.of(frames, search.factor) if len(frames) > 1 else None
    earlier = None if before is None else reduced(before, search.factor)
    for following, pixels in enumerate(frames, 1):
        try:
            frame = Segmented(pixels, search, scene)
        except ImageError as error:
            yield error
            continue
        # What the very first frame shares with the next has been there from the start.
        if earlier is None and following < len(frames):
            earlier = reduced(frames[following], search.factor)
        yield list(filter(None, map(frame.cut_out, _fresh(frame, earlier))))
        earlier = frame.small


def _fresh(frame: Segmented, earlier: np.ndarray | None) -> list[int]:
    """The numbers of the patches that an `earlier` reduced frame lacks, also after a nudge."""
    if earlier is None:
        return list(range(len(frame.patches)))
    fresh = [n for n, each in enumerate(frame.patches) if not has_stuck(frame, each, earlier)]
    shifts = [_shift_of(frame, frame.patches[number], earlier) for number in fresh]
    for (x, y), _ in Counter(filter(None, shifts)).most_common(1):
        moved = cv2.warpAffine(earlier, np.array([[1.0, 0, x], [0, 1, y]]), earlier.shape[1::-1])
        dirt = [number for number in fresh if has_stuck(frame, frame.patches[number], moved)]
        if len(dirt) >= max(_TOGETHER, _NUDGED * len(fresh)):
            return sorted({*fresh} - {*dirt})
    return fresh


def _shift_of(frame: Segmented, patch: Patch, earlier: np.ndarray) -> tuple[int, int] | None:
    """How far it has moved, if the earlier frame has its like close by."""
    box = patch.box.grown(_AROUND, earlier.shape)
    around = box.grown(_NUDGE, earlier.shape)
    now, then = frame.small[box.window], earlier[around.window]
    if max(box[2:]) > _LARGEST_DIRT or np.ptp(then) < np.ptp(now) / 2:
        return None
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(then, now, cv2.TM_CCOEFF_NORMED))
    return (box.x - around.x - x, box.y - around.y - y) if best > _ITS_LIKE else None


def has_stuck(frame: Segmented, patch: Patch, earlier: np.ndarray) -> bool:
    """Whether an `earlier` reduced frame shows the same in the same place."""
    box = patch.box.grown(2 * _AROUND, earlier.shape)
    mask = cv2.dilate(patch.within(box), np.ones((2 * _AROUND + 1,) * 2, np.uint8))
    now, then = frame.small[box.window], earlier[box.window]
    # The light may have changed since, as the pixels around it show.
    lights = [sum(cv2.mean(each, 1 - mask)) + _GLOW for each in (now, then)]
    gain = min(max(lights[0] / lights[1], 1 - _FLICKER), 1 + _FLICKER)
    change, contrast = (
        cv2.norm(now, other, cv2.NORM_L2, mask)
        for other in (cv2.convertScaleAbs(then, alpha=gain), frame.behind[box.window])
    )
    return change < _UNCHANGED * contrast


def is_counted_in_flow(cutout: Cutout) -> bool:
    """The unbiased counting frame of Gundersen (1977): two edges count, and the other two do not.

    Large organisms touch an edge more often, so counting all or none of those would favour a size.
    """
    return not {"right", "bottom"} & {*cutout.edges}


def in_video(
    play: Callable[[], Iterator[Pixels]], search: Search
) -> Iterator[Segmented | ImageError]:
    """Each frame, to follow its animals. The video is played twice: first for its scenes."""
    ahead, frames, last = play(), play(), None
    scene: Scene | None = None
    while glances := _spread(islice(ahead, _STRETCH)):
        if len(glances) >= FEWEST_FRAMES and (scene is None or len(glances) >= _GLANCES // 2):
            old, scene = scene, Scene.of(glances, search.factor)
            scene = scene.without_slow_animals(glances, search)
            if old and last:
                # An animal that rests all through this stretch must not turn into dirt.
                scene = scene.cleared(last.labels > 0, old.background(scene.small))
        del glances
        for pixels in islice(frames, _STRETCH):
            try:
                yield (last := Segmented(pixels, search, scene))
            except ImageError as error:
                yield error


def _spread(frames: Iterable[Pixels]) -> list[Pixels]:
    kept, stride = list[Pixels](), 1
    for number, pixels in enumerate(frames):
        if not number % stride:
            kept.append(pixels)
        if len(kept) > _GLANCES:
            kept, stride = kept[::2], 2 * stride
    return kept
