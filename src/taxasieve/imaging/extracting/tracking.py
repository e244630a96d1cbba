"""Follows animals through the frames of a video, so that each counts once."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from taxasieve.imaging.extracting.backgrounds import Box
from taxasieve.imaging.extracting.patches import Patch
from taxasieve.imaging.extracting.segmentation import Cutout, Segmented, edges_of

MOST_VIEWS = 6
# An animal that is not seen for this many frames has gone.
_PATIENCE = 12
# How far from where it is expected an animal may be, in its own lengths and in its own steps. One
# whose speed is not yet known may have gone this share of the frame.
_LENGTHS, _STEPS, _FIRST_STEP = 0.8, 0.7, 0.12
# The cost of an animal that is e times as large or as dark, where the greatest distance costs 1.
_UNLIKE, _DEAREST = 0.7, 1.8
# An animal that vanishes has hopped if one as like as this appears within this share of the frame.
_ALIKE, _HOP = 0.35, 0.4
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
    # In how many it lay in one patch with another.
    joined: int = 0
    views: list[View] = field(default_factory=list)
    # Whether it was ever seen clear of the frame's edges.
    whole: bool = False
    _offered: int = 0
    _stride: int = 1

    def offer(self, number: int, frame: Segmented, patch: int, whole: bool) -> None:
        """Keep views that are spread over its stay. Those of the whole animal take precedence."""
        if whole and not self.whole and (cutout := frame.cut_out(patch)):
            self.views, self.whole, self._offered, self._stride = [View(number, cutout)], True, 1, 1
        elif whole == self.whole:
            if not self._offered % self._stride and (cutout := frame.cut_out(patch)):
                self.views.append(View(number, cutout))
            self._offered += 1
            if len(self.views) > MOST_VIEWS:
                self.views, self._stride = self.views[::2], 2 * self._stride


def animals_in(frames: Iterable[tuple[int, Segmented]]) -> Iterator[list[View]]:
    """Each animal's views, in the order of their coming. Its most typical view is first."""
    # Which tracks were mere flickers shows only at the end. Until then, their views wait on disk.
    with TemporaryFile() as waiting:
        stays = []
        for track in _Tracker().follow(frames):
            if track.views and track.apart and not _is_piece(track):
                stays.append((track.views[0].frame, waiting.tell(), track.apart))
                pickle.dump(track.views, waiting)
        lengths = np.array([each[2] for each in stays], int)
        usual = np.median(np.repeat(lengths, lengths)) if stays else 0
        for _, place, length in sorted(stays):
            if usual < _LONG or length >= _FLICKER:
                waiting.seek(place)
                yield _typical_first(pickle.load(waiting))


class _Tracker:
    def __init__(self) -> None:
        self._present: list[Track] = []
        self._drift = np.zeros(2)

    def follow(self, frames: Iterable[tuple[int, Segmented]]) -> Iterator[Track]:
        """Each track, once it has ended."""
        for number, frame in frames:
            self._add(number, frame)
            size, tracks, self._present = frame.contrast.shape[::-1], self._present, []
            for track in tracks:
                left = track.unseen > 1 and not ((track.place >= 0) & (track.place < size)).all()
                if left or track.unseen > _PATIENCE:
                    yield track
                else:
                    self._present.append(track)
        yield from self._present

    def _add(self, number: int, frame: Segmented) -> None:
        tracks, patches, size = self._present, frame.patches, np.array(frame.contrast.shape[::-1])
        seen = [_as_track(each, Box.of(frame.contrast)) for each in patches]
        boxes = np.array([each.box for each in patches]).reshape(-1, 4)
        expected = np.array([t.place + self._step_of(t) for t in tracks]).reshape(-1, 2)
        outside = _distances(expected, boxes)
        pairs = self._pairs(expected, seen, size.max())
        hosts, merged = _hosts(tracks, pairs, outside)
        crowded = set(hosts.values())
        pairs |= _hops(tracks, seen, pairs | hosts, size)
        for place, track in enumerate(tracks):
            patch = pairs.get(place, hosts.get(place))
            if patch is None:
                track.place, track.unseen = expected[place], track.unseen + 1
            elif patch in crowded:
                corner, sides = boxes[patch, :2], boxes[patch, 2:]
                margin = np.minimum(track.length / 4, sides / 2)
                track.place = expected[place].clip(corner + margin, corner + sides - margin)
                track.unseen, track.hidden, track.joined = 0, track.hidden + 1, track.joined + 1
            else:
                _follow(track, seen[patch])
        owners = {patch: tracks[place] for place, patch in pairs.items()}
        for patch in range(len(patches)):
            if patch not in crowded:
                if patch not in owners:
                    tracks.append(owners.setdefault(patch, seen[patch]))
                owners[patch].apart += _is_apart(patch, patches, boxes)
                owners[patch].offer(number, frame, patch, seen[patch].whole)
        self._present = tracks = [each for each in tracks if each not in merged]
        if steps := [t.step for t in tracks if t.step is not None and not t.unseen]:
            self._drift = np.median(steps, axis=0)

    def _step_of(self, track: Track) -> np.ndarray:
        return self._drift if track.step is None else track.step

    def _pairs(self, expected: np.ndarray, seen: list[Track], side: int) -> dict[int, int]:
        """From the places of tracks to those of their patches, at the least cost in all."""
        if not (tracks := self._present) or not seen:
            return {}
        reach = np.array([_reach(each, side) for each in tracks])
        places, looks = np.array([s.place for s in seen]), np.array([s.looks for s in seen])
        distance = np.linalg.norm(expected[:, None] - places, axis=2) / reach[:, None]
        unlike = np.abs(np.array([t.looks for t in tracks])[:, None] - looks).mean(2)
        # Little can be said from the size of an animal that the frame's edge cuts.
        cut = ~np.outer([each.whole for each in tracks], [each.whole for each in seen])
        cost = distance + _UNLIKE * np.where(cut, unlike.clip(0, 0.5), unlike)
        cost += 0.3 * np.array([each.apart < _FLICKER for each in tracks])[:, None]
        cost = np.where(distance < 1, cost.clip(0, _DEAREST), _DEAREST)
        found = zip(*linear_sum_assignment(cost), strict=True)
        return {int(row): int(column) for row, column in found if cost[row, column] < _DEAREST}


def _as_track(patch: Patch, frame: Box) -> Track:
    moments = cv2.moments(patch.mask, True)
    place = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + patch.box[:2]
    length = 4 * ((moments["mu20"] + moments["mu02"]) / moments["m00"] + 1) ** 0.5
    looks = np.log([moments["m00"], patch.ink, length**2])
    return Track(place, length, looks, whole=not edges_of(patch.box, frame))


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


def _hosts(
    tracks: list[Track], pairs: dict[int, int], outside: np.ndarray
) -> tuple[dict[int, int], list[Track]]:
    """The patch in which each unmatched animal has met another, and the tracks to give up.

    Tentacles come into the frame one by one, and then prove to be one animal. So a track that meets
    another before it was ever whole ends. If it was an animal, that gets a new one when they part.
    """
    hosts, merged = {}, []
    for place, track in enumerate(tracks):
        if place not in pairs and outside.size and track.apart >= _FLICKER and track.unseen < 2:
            patch = int(outside[place].argmin())
            if outside[place, patch] > 0.3 * track.length:
                continue
            if track.whole:
                hosts[place] = patch
            else:
                merged.append(track)
    # Alone in a patch, it has only changed its looks.
    taken = [*pairs.values(), *hosts.values()]
    for place in [place for place, patch in hosts.items() if taken.count(patch) == 1]:
        pairs[place] = hosts.pop(place)
    return hosts, merged


def _hops(
    tracks: list[Track], seen: list[Track], taken: dict[int, int], size: np.ndarray
) -> dict[int, int]:
    """Copepods and water fleas rest and then dart off, further than their pace lets one expect."""
    lost = [
        place
        for place, each in enumerate(tracks)
        if place not in taken
        and each.apart >= _FLICKER
        and each.unseen <= _FLICKER
        and each.whole
        and ((each.place > each.length / 2) & (each.place < size - each.length / 2)).all()
    ]
    new = sorted({n for n, each in enumerate(seen) if each.whole} - {*taken.values()})
    if not lost or not new:
        return {}
    cost = np.array([[_cost_of_hop(tracks[a], seen[b], size.max()) for b in new] for a in lost])
    found = zip(*linear_sum_assignment(cost), strict=True)
    return {lost[row]: new[column] for row, column in found if cost[row, column] < 1}


def _cost_of_hop(track: Track, seen: Track, side: int) -> float:
    distance = np.linalg.norm(track.place - seen.place) / (_HOP * side)
    return float(min(max(distance, np.abs(track.looks - seen.looks).mean() / _ALIKE), 1))


def _is_piece(track: Track) -> bool:
    """Such as a tentacle that came into the frame before its owner."""
    return track.apart < min(_LONG, track.joined / 2)


def _is_apart(number: int, patches: list[Patch], boxes: np.ndarray) -> bool:
    """Otherwise it may be a piece of a larger animal, which has come loose for a moment."""
    middle = boxes[number, :2] + boxes[number, 2:] / 2
    near = _distances(middle[None], boxes)[0] < 0.3 * boxes[:, 2:].max(1)
    return not any(patches[other].ink > patches[number].ink for other in np.flatnonzero(near))


def _typical_first(views: list[View]) -> list[View]:
    """A view that is far larger or smaller than most shows two animals, or half of one."""
    areas = np.log([np.count_nonzero(each.cutout.mask) for each in views])
    spans = np.log([np.hypot(*each.cutout.box[2:]) for each in views])
    odd = np.max([np.abs(x - np.quantile(x, 0.5, method="lower")) for x in (areas, 1.5 * spans)], 0)
    odd -= odd.min()
    return [views[place] for place in np.argsort(odd, kind="stable") if odd[place] < np.log(2)]
