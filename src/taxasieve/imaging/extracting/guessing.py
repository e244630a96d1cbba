"""Tells photographs that each stand alone from a flow, and a flow from the frames of a video."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

import cv2
import numpy as np

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.imaging.extracting.backgrounds import is_dark_field, level_of, reduced, strongest
from taxasieve.imaging.extracting.kinds import FLOW, TRAY, VIDEO, Kind, Search
from taxasieve.imaging.extracting.patches import Patch, area_of
from taxasieve.imaging.extracting.scenes import Scene
from taxasieve.imaging.extracting.segmentation import Segmented
from taxasieve.imaging.extracting.sequences import FEWEST_FRAMES, RUN, has_stuck
from taxasieve.store.images import Pixels

_PAIRS = 6
# Frames are of one scene if this share of their pixels agree within these grey levels, away from
# where they differ by as much as a particle makes them. Two photographs of a tray seldom do.
_AGREEING, _LEVELS, _PARTICLE = 0.96, 3, 12
# A fixed camera shows one scene over trays too. But those are fewer than so many, have no dirt that
# stays, and differ in their exposure by more than this share.
_MANY, _STEADY = 16, 0.03
# A particle is seen again if the next frame has one within this share of its longer side, and whose
# area and ink have logs within this. In a video, this share more are seen again than by chance,
# among at least so many in a frame.
_NEAR, _ALIKE, _AGAIN, _FEWEST = 0.1, 0.2, 0.5, 3


def kind_of(frame: Callable[[int], Pixels], count: int, name: str) -> Kind:
    """It is a sequence if frames a few apart show one scene, with other particles before it."""
    if count < FEWEST_FRAMES:
        return TRAY
    gap, seen = min(count // 2, RUN // 2), Counter[str]()
    starts = np.unique(np.linspace(0, count - 1 - gap, _PAIRS).round().astype(int)).tolist()
    for start in starts:
        with suppress(ImageError):
            seen.update(_signs(frame(start), frame(start + gap), search=not seen["moved"]))
        if seen["unlike"] > 1:
            return TRAY
    if seen["alike"] <= 2 * seen["unlike"]:
        return TRAY
    if seen["stayed"] and not seen["moved"]:
        raise TaxasieveError(
            f"Nothing moves between the frames of {name}, so what they show could be animals or "
            "dirt. Add --kind tray to count it in every frame, or --kind flow to leave it out."
        )
    if count < _MANY and seen["unsteady"] and not seen["stayed"]:
        return TRAY
    return VIDEO if _are_seen_again(frame, starts[::2], gap) else FLOW


def _signs(first: Pixels, second: Pixels, search: bool) -> Iterator[str]:
    if np.array_equal(first, second):
        return
    if not _show_one_scene(first, second):
        yield "unlike"
        return
    yield "alike"
    one, other = (max(level_of(each)) for each in (first, second))
    if abs(one - other) > _STEADY * one + 2:
        yield "unsteady"
    if search:
        found = Segmented(first, Search.of(FLOW, first.shape, None), rough=True)
        small = reduced(second, found.search.factor)
        yield from ("stayed" if has_stuck(found, x, small) else "moved" for x in found.patches)


def _show_one_scene(first: Pixels, second: Pixels) -> bool:
    fields = {is_dark_field(max(level_of(each)), each) for each in (first, second)}
    if first.shape != second.shape or len(fields) > 1:
        return False
    factor = max(min(first.shape[:2]) // 150, 4)
    one, other = (strongest(reduced(each, factor)).astype(np.float32) for each in (first, second))
    change = one - other * (np.median(one) + 10) / (np.median(other) + 10)
    change -= np.median(change)
    # What noise is left shows as the difference between neighbours.
    noise = 1.05 * float(np.median(np.abs(np.diff(change))))
    change = np.abs(change)
    clear = cv2.dilate((change > _PARTICLE).view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    agree = change[clear] <= max(_LEVELS, 2.6 * noise)
    return bool(clear.mean() > 0.5 and agree.mean() >= _AGREEING)


def _are_seen_again(frame: Callable[[int], Pixels], starts: list[int], gap: int) -> bool:
    """Whether particles only move on a little. Chance is judged with the next frame upside down."""
    count = excess = 0
    for start in starts:
        with suppress(ImageError):
            frames = [frame(start + step) for step in (0, 1, gap)]
            if len({each.shape for each in frames}) > 1:
                continue
            search = Search.of(FLOW, frames[0].shape, None)
            scene = Scene.of(frames, search.factor)
            one, other = (_looks(Segmented(x, search, scene, True).patches) for x in frames[:2])
            size = np.array(scene.small.shape[1::-1])
            mirrored = np.c_[size - other[:, :2], other[:, 2:]]
            excess += _matches(one, other, size.max()) - _matches(one, mirrored, size.max())
            count += len(one)
        if count >= _FEWEST * len(starts):
            return excess >= _AGAIN * count
    return False


def _looks(patches: list[Patch]) -> np.ndarray:
    """Each one's middle, and the logs of its area and its ink."""
    boxes = np.array([each.box for each in patches]).reshape(-1, 4)
    amounts = np.array([(area_of(each.mask), each.ink) for each in patches]).reshape(-1, 2)
    return np.asarray(np.c_[boxes[:, :2] + boxes[:, 2:] / 2, np.log(amounts)])


def _matches(one: np.ndarray, other: np.ndarray, side: float) -> int:
    reach = np.array([_NEAR * side, _NEAR * side, _ALIKE, _ALIKE])
    return sum(bool((np.abs(other - each) < reach).all(1).any()) for each in one)
