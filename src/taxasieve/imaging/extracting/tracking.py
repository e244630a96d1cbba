"""Follows animals through the frames of a video, so that each counts once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from taxasieve.core.errors import ImageError
from taxasieve.imaging.extracting.backgrounds import Scene
from taxasieve.imaging.extracting.kinds import Search
from taxasieve.imaging.extracting.patches import Patch
from taxasieve.imaging.extracting.segmentation import Cutout, Segmented, edges_of
from taxasieve.imaging.extracting.sequences import FEWEST_FRAMES
from taxasieve.store.images import Pixels

MOST_VIEWS = 6
# A stretch of this many frames has one scene, which is taken from up to this many of them.
_STRETCH, _GLANCES = 3000, 16
# An animal that is not seen for this many frames has gone.
_PATIENCE = 12
# How far from where it is expected an animal may be, in its own lengths and in its own steps. One
# whose speed is not yet known may have gone this share of the frame.
_LENGTHS, _STEPS, _FIRST_STEP = 0.8, 0.7, 0.12
# The cost of an animal that is e times as large or as dark, where the greatest distance costs 1.
_UNLIKE, _DEAREST = 0.7, 1.8
# Where most animals are seen in this many frames, one seen in fewer than the second is a flicker.
_LONG, _FLICKER = 10, 3


class View(NamedTuple):
    frame: int
    cutout: Cutout


@dataclass(eq=False)
class Track:
    """One animal. Places and lengths are in pixels of the reduced frame."""

    place: np.ndarray
    length: float
    # The logs of its area, its ink and its length.
    looks: np.ndarray
    step: np.ndarray | None = None
    unseen: int = 0
    hidden: int = 0
    # In how many frames it was seen apart from any larger animal.
    apart: int = 0
    views: list[View] = field(default_factory=list)
    whole: bool = False
    _offered: int = 0
    _stride: int = 1

    def offer(self, number: int, frame: Segmented, patch: int) -> None:
        """Keep views that are spread over its stay. Those of the whole animal take precedence."""
        whole = not edges_of(frame.patches[patch].box, frame.contrast.shape)
        if whole and not self.whole and (cutout := frame.cut_out(patch)):
            self.views, self.whole, self._offered, self._stride = [View(number, cutout)], True, 1, 1
        elif whole == self.whole:
            if not self._offered % self._stride and (cutout := frame.cut_out(patch)):
                self.views.append(View(number, cutout))
            self._offered += 1
            if len(self.views) > MOST_VIEWS:
                self.views, self._stride = self.views[::2], 2 * self._stride


class Tracker:
    """Give it each frame in turn, and then ask for the `animals`."""

    def __init__(self) -> None:
        self._present: list[Track] = []
        self._gone: list[Track] = []
        self._drift = np.zeros(2)

    def add(self, number: int, frame: Segmented) -> None:
        tracks, patches, size = self._present, frame.patches, np.array(frame.contrast.shape[::-1])
        seen = [_as_track(each) for each in patches]
        boxes = np.array([each.box for each in patches]).reshape(-1, 4)
        expected = np.array([t.place + self._step_of(t) for t in tracks]).reshape(-1, 2)
        outside = _distances(expected, boxes)
        pairs = self._pairs(expected, seen, boxes, size)
        hosts = _hosts(tracks, pairs, outside)
        crowded = set(hosts.values())
        for place, track in enumerate(tracks):
            patch = pairs.get(place, hosts.get(place))
            if patch is None:
                track.place, track.unseen = expected[place], track.unseen + 1
            elif patch in crowded:
                corner, sides = boxes[patch, :2], boxes[patch, 2:]
                margin = np.minimum(track.length / 4, sides / 2)
                track.place = expected[place].clip(corner + margin, corner + sides - margin)
                track.unseen, track.hidden = 0, track.hidden + 1
            else:
                _follow(track, seen[patch])
        owners = {patch: tracks[place] for place, patch in pairs.items()}
        for patch in range(len(patches)):
            if patch not in crowded:
                if patch not in owners:
                    tracks.append(owners.setdefault(patch, seen[patch]))
                owners[patch].apart += _is_apart(patch, patches, boxes)
                owners[patch].offer(number, frame, patch)
        if steps := [t.step for t in tracks if t.step is not None and not t.unseen]:
            self._drift = np.median(steps, axis=0)
        self._present = []
        for track in tracks:
            left = track.unseen > 1 and not ((track.place >= 0) & (track.place < size)).all()
            (self._gone if left or track.unseen > _PATIENCE else self._present).append(track)

    def _step_of(self, track: Track) -> np.ndarray:
        return self._drift if track.step is None else track.step

    def _pairs(
        self, expected: np.ndarray, seen: list[Track], boxes: np.ndarray, size: np.ndarray
    ) -> dict[int, int]:
        """From the places of tracks to those of their patches, at the least cost in all."""
        if not (tracks := self._present) or not seen:
            return {}
        reach = np.array([_reach(each, size.max()) for each in tracks])
        places, looks = np.array([s.place for s in seen]), np.array([s.looks for s in seen])
        distance = np.linalg.norm(expected[:, None] - places, axis=2) / reach[:, None]
        unlike = np.abs(np.array([t.looks for t in tracks])[:, None] - looks).mean(2)
        # Little can be said from the size of an animal that the frame's edge cuts.
        cut = (boxes[:, :2] == 0).any(1) | (boxes[:, :2] + boxes[:, 2:] >= size).any(1)
        cut = cut | np.array([not each.whole for each in tracks])[:, None]
        cost = distance + _UNLIKE * np.where(cut, unlike.clip(0, 0.5), unlike)
        cost += 0.3 * np.array([each.apart < _FLICKER for each in tracks])[:, None]
        cost = np.where(distance < 1, cost.clip(0, _DEAREST), _DEAREST)
        found = zip(*linear_sum_assignment(cost), strict=True)
        return {int(row): int(column) for row, column in found if cost[row, column] < _DEAREST}

    def animals(self) -> list[list[View]]:
        """Each animal's views, in the order of their coming. Its most typical view is first."""
        tracks = [each for each in (*self._gone, *self._present) if each.views]
        stays = np.array([each.apart for each in tracks])
        usual = np.median(np.repeat(stays, stays)) if stays.any() else 0
        fewest = _FLICKER if usual >= _LONG else 1
        kept = sorted((t.views for t in tracks if t.apart >= fewest), key=lambda v: v[0].frame)
        return list(map(_typical_first, kept))


def in_video(
    play: Callable[[], Iterator[Pixels]], search: Search
) -> Iterator[Segmented | ImageError]:
    """Each frame, for a `Tracker`. The video is played twice: first for its scenes."""
    ahead, frames, scene = play(), play(), None
    while glances := _spread(islice(ahead, _STRETCH)):
        if len(glances) >= FEWEST_FRAMES and (scene is None or len(glances) >= _GLANCES // 2):
            scene = Scene(glances, search.factor)
        del glances
        for pixels in islice(frames, _STRETCH):
            try:
                yield Segmented(pixels, search, scene)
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


def _as_track(patch: Patch) -> Track:
    moments = cv2.moments(patch.mask, True)
    place = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + patch.box[:2]
    length = 4 * ((moments["mu20"] + moments["mu02"]) / moments["m00"] + 1) ** 0.5
    return Track(place, length, np.log([moments["m00"], patch.ink, length**2]))


def _reach(track: Track, side: int) -> float:
    moves = _FIRST_STEP * side if track.step is None else _STEPS * np.linalg.norm(track.step)
    doubt = 1 + 0.2 * min(track.unseen + track.hidden, 5)
    return float(max(_LENGTHS * track.length, 0.015 * side) + moves) * doubt


def _follow(track: Track, seen: Track) -> None:
    if not (track.unseen or track.hidden):
        step = seen.place - track.place
        track.step = step if track.step is None else (track.step + step) / 2
    weight = 0.3 if track.whole else 1
    track.looks += weight * (seen.looks - track.looks)
    track.length += weight * (seen.length - track.length)
    track.place, track.unseen, track.hidden = seen.place, 0, 0


def _distances(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(points, boxes), and 0 inside."""
    beyond = np.maximum(
        boxes[:, :2] - points[:, None], points[:, None] - boxes[:, :2] - boxes[:, 2:]
    )
    return np.asarray(np.linalg.norm(beyond.clip(0), axis=2))


def _hosts(tracks: list[Track], pairs: dict[int, int], outside: np.ndarray) -> dict[int, int]:
    """The patch in which each unmatched animal has met another."""
    hosts = {}
    for place, track in enumerate(tracks):
        if place not in pairs and outside.size and track.apart >= _FLICKER and track.unseen < 2:
            patch = int(outside[place].argmin())
            if outside[place, patch] <= 0.3 * track.length:
                hosts[place] = patch
    # Alone in a patch, it has only changed its looks.
    taken = [*pairs.values(), *hosts.values()]
    for place in [place for place, patch in hosts.items() if taken.count(patch) == 1]:
        pairs[place] = hosts.pop(place)
    return hosts


def _is_apart(number: int, patches: list[Patch], boxes: np.ndarray) -> bool:
    """Otherwise it may be a piece of a larger animal, which has come loose for a moment."""
    middle = boxes[number, :2] + boxes[number, 2:] / 2
    near = _distances(middle[None], boxes)[0] < 0.3 * boxes[:, 2:].max(1)
    return not any(patches[other].ink > patches[number].ink for other in np.flatnonzero(near))


def _typical_first(views: list[View]) -> list[View]:
    """A view that is far larger or smaller than most shows two animals, or half of one."""
    areas = np.log([np.count_nonzero(each.cutout.mask) for each in views])
    odd = np.abs(areas - np.quantile(areas, 0.5, method="lower"))
    return [views[place] for place in np.argsort(odd, kind="stable") if odd[place] < np.log(2)]
