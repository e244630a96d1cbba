"""Tells the frames of a sequence from photographs that each stand alone."""

from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.imaging.extracting.backgrounds import is_dark_field, reduced, strongest
from taxasieve.imaging.extracting.kinds import FLOW, TRAY, Kind, Search
from taxasieve.imaging.extracting.segmentation import Segmented
from taxasieve.imaging.extracting.sequences import FEWEST_FRAMES, RUN, has_stuck
from taxasieve.store.images import Pixels

_PAIRS = 6
# Frames are of one scene if this share of their pixels agree within these grey levels, away from
# where they differ by as much as a particle makes them. Two photographs of a tray seldom do.
_AGREEING, _LEVELS, _PARTICLE = 0.96, 3, 12


def tray_or_flow(frame: Callable[[int], Pixels], count: int, name: str) -> Kind:
    """It is a flow if frames a few apart show one scene, with other particles before it."""
    if count < FEWEST_FRAMES:
        return TRAY
    gap, alike, unlike, moved, stayed = min(count // 2, RUN // 2), 0, 0, False, False
    for start in np.unique(np.linspace(0, count - 1 - gap, _PAIRS).round().astype(int)).tolist():
        with suppress(ImageError):
            first, second = frame(start), frame(start + gap)
            if np.array_equal(first, second):
                continue
            if not _show_one_scene(first, second):
                if (unlike := unlike + 1) > 1:
                    return TRAY
                continue
            alike += 1
            if not moved:
                search = Search.of(FLOW, first.shape, None)
                found, other = Segmented(first, search), reduced(second, search.factor)
                stuck = [has_stuck(found, each, other) for each in found.patches]
                moved, stayed = not all(stuck), stayed or any(stuck)
    if alike <= 2 * unlike:
        return TRAY
    if stayed and not moved:
        raise TaxasieveError(
            f"Nothing moves between the frames of {name}, so what they show could be animals or "
            "dirt. Add --kind tray to count it in every frame, or --kind flow to leave it out."
        )
    return FLOW


def _show_one_scene(first: Pixels, second: Pixels) -> bool:
    if first.shape != second.shape or is_dark_field(first) != is_dark_field(second):
        return False
    factor = max(min(first.shape[:2]) // 150, 4)
    one, other = (strongest(reduced(each, factor)).astype(np.float32) for each in (first, second))
    change = one - other * (np.median(one) + 10) / (np.median(other) + 10)
    change = np.abs(change - np.median(change))
    clear = cv2.dilate((change > _PARTICLE).view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    return bool(clear.mean() > 0.5 and (change[clear] <= _LEVELS).mean() >= _AGREEING)
