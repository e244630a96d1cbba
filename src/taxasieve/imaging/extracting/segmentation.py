"""Finds the organisms in one frame.

They are looked for in a reduced copy of the whole frame, so a scan has no seams. Each is then
outlined in its own window at full size, where thin legs and antennae show.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.imaging.extracting.backgrounds import (
    Box,
    own_background,
    reduced,
    reducible,
    sampled,
)
from taxasieve.imaging.extracting.kinds import Search
from taxasieve.imaging.extracting.parting import body_level, nearest_labels, part
from taxasieve.imaging.extracting.patches import Patch, area_of, filled, patch_in, with_their_pieces
from taxasieve.imaging.extracting.scenes import Scene
from taxasieve.imaging.extracting.surroundings import bodies_on_rim, is_scenery, outside_of
from taxasieve.store.images import Pixels
from taxasieve.store.particles.folder import margin_of

SMALLEST_SIDE = 32
# Contrast counts from this many standard deviations of the noise, and is clear at twice that.
_NOISES = 4
# A frame is all specks beyond this noise, or with a piece in so many pixels of the reduced frame.
_NOISIEST, _PIXELS_A_PIECE, _FEW_PIECES = 0.08 * 255, 150, 1000
_SPECKS = "it is all specks or noise; check the focus and the light, or dilute the sample"
_SQUARE = np.ones((3, 3), np.uint8)
_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
# What has more contrast than this is no shadow.
_DEEPEST_SHADOW = 0.35
# In a dark field, dust glows. It has less than this share of the brightest particle's contrast, and
# under so many times the smallest area.
_DIM, _DUST = 0.35, 20
# Less of a patch than this is clear only in a shadow or a ripple.
_CLEAR_SHARE = 0.03
# A patch's window at full size has at most this many pixels. A larger one is outlined as it is.
_LARGEST_WINDOW = 16_000_000


class Cutout(NamedTuple):
    """An organism's own box in the frame, its mask in that box, and its image with a margin."""

    box: Box
    mask: np.ndarray
    image: Pixels
    clump: bool
    # Which of the frame's edges it touches, of "left", "top", "right" and "bottom".
    edges: tuple[str, ...]


class Segmented:
    """A frame's `patches`, from the top down, which `labels` numbers from 1.

    Those of a sequence are found against its `scene`. A `rough` search is for telling what an
    image is: it parts nothing, and takes no filament for a rim.
    """

    def __init__(
        self, pixels: Pixels, search: Search, scene: Scene | None = None, rough: bool = False
    ) -> None:
        if min(pixels.shape[:2]) < SMALLEST_SIDE:
            raise ImageError(f"it is less than {SMALLEST_SIDE} pixels across, and so is no frame")
        self.pixels, self.search, self._scene = pixels, search, scene
        self.searched = reducible(pixels.shape, search.factor)
        self.small = small = reduced(pixels, search.factor)
        self._background = scene.background(small) if scene else own_background(small, pixels.shape)
        self.behind, self.contrast = self._background.compared(small, search.factor)
        if (noise := self._background.noise(small, self.behind)) > _NOISIEST:
            raise ImageError(_SPECKS)
        self._faint = max(255 * search.kind.faint, _NOISES * noise)
        self._clear = max(255 * search.kind.clear, 2 * self._faint)
        self._outside = None if scene else outside_of(small, self._background)
        finest = search.finest / search.factor
        self._min_area = np.pi / 4 * finest**2
        self.patches = list(self._groups(rims=not (rough or scene)))
        if search.kind.name != "tray":
            self.patches = with_their_pieces(self.patches, np.inf if rough else finest)
        if not rough:
            self.patches = [each for group in self.patches for each in self._parted(group)]
        self.patches.sort(key=lambda each: (each.box.y, each.box.x))
        self.labels = np.zeros(self.contrast.shape, np.int32)
        for number, each in enumerate(self.patches, 1):
            self.labels[each.box.window][each.mask > 0] = number

    def _groups(self, rims: bool) -> Iterator[Patch]:
        ink = (self.contrast > self._faint).view(np.uint8)
        if _is_all_specks(ink):
            raise ImageError(_SPECKS)
        # A pixel without a neighbour is noise.
        cv2.bitwise_and(ink, cv2.dilate(ink, _AROUND), ink)
        side = 2 * self.search.kind.reach + (self.search.kind.name != "tray")
        reached = cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
        outlines, family = cv2.findContours(reached, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for number, outline in enumerate(outlines):
            box = Box(*cv2.boundingRect(outline))
            if family[0, number, 3] >= 0 or box.width * box.height < self._min_area / 2:
                continue
            box = box.grown(5, ink.shape)
            contrast, (x, y) = self.contrast[box.window], (outline[0, 0] - box[:2]).tolist()
            if cv2.minMaxLoc(contrast)[1] <= self._clear:
                continue
            own = cv2.floodFill(reached[box.window].copy(), None, (x, y), 2, flags=8)[1]
            mask = (own == 2) & ink[box.window]
            if area_of(mask & (contrast > self._clear)) < max(2, _CLEAR_SHARE * area_of(mask)):
                continue
            if self._is_dust(contrast[mask > 0]):
                continue
            if rims and (bodies := bodies_on_rim(mask, ink.shape)) is not None:
                yield from self._off_rim(box, mask, bodies)
            elif self._outside is None or not self._is_surroundings(box, mask):
                yield patch_in(box, mask, contrast)

    def _is_dust(self, contrasts: np.ndarray) -> bool:
        bright = _DIM * self._scene.brightest if self._scene else 0
        dim = contrasts.max() <= bright or contrasts.sum() < bright * self._min_area
        return bool(dim and len(contrasts) < _DUST * self._min_area)

    def _off_rim(self, box: Box, mask: np.ndarray, bodies: np.ndarray) -> Iterator[Patch]:
        """From here on the rim is outside, so that no outline runs along it."""
        assert self._outside is not None
        self._outside[box.window] |= cv2.dilate(mask & ~bodies, _SQUARE) & ~bodies
        for outline in cv2.findContours(bodies, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            own = Box(*cv2.boundingRect(outline := outline + box[:2])).grown(5, self.contrast.shape)
            body = cv2.fillPoly(np.zeros(own[:1:-1], np.uint8), [outline - own[:2]], 1)
            if not self._is_surroundings(own, body):
                yield patch_in(own, body, self.contrast[own.window])

    def _is_surroundings(self, box: Box, mask: np.ndarray) -> bool:
        assert self._outside is not None
        if (self._outside[box.window] & mask).any():
            return True
        grey = self.small[box.window]
        grey = grey if grey.ndim == 2 else cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY)
        lines = {"left": mask[:, 0], "top": mask[0], "right": mask[:, -1], "bottom": mask[-1]}
        edge = sum(area_of(lines[side]) for side in edges_of(box, Box.of(self.contrast)))
        dark = cv2.bitwise_not(grey) if self._background.dark_field else grey
        return is_scenery(mask, self.contrast[box.window], dark, edge)

    def _parted(self, group: Patch) -> Iterator[Patch]:
        box = group.box.grown(2, self.contrast.shape)
        mask, contrast = group.within(box), self.contrast[box.window]
        for own, clump in part(mask, contrast, self.search.kind, self._min_area):
            patch = patch_in(box, own, contrast, clump)
            if patch.ink >= self._min_area * self._clear / 255:
                yield patch

    def cut_out(self, number: int) -> Cutout | None:
        """One of the `patches` at full size, or None if it proves too small."""
        patch, factor = self.patches[number], self.search.factor
        around = patch.box.grown(12 // factor + max(patch.box[2:]) // 2, self.contrast.shape)
        if (pixels_around := around.width * around.height * factor**2) < self.search.min_area:
            return None
        if pixels_around > _LARGEST_WINDOW:
            return self._coarse_cutout(patch)
        window = Box(*(factor * each for each in around))
        pixels, behind = self.pixels[window.window], self._background.behind(window)
        contrast = self._background.contrast(pixels, behind)
        contrast = cv2.GaussianBlur(contrast, (3, 3), 0) if factor > 1 else contrast

        def enlarged(small: np.ndarray) -> np.ndarray:
            return sampled(small.view(np.uint8), *contrast.shape)

        labels = self.labels[around.window]
        own, others = labels == number + 1, (labels > 0) & (labels != number + 1)
        ink = (contrast > self._faint).view(np.uint8)
        if self.search.kind.name == "tray":
            body = min(body_level(self.contrast[around.window][own]), 255 * _DEEPEST_SHADOW)
            ink = _without_shadows(contrast, max(body, self._faint), self._faint, factor)
        if self._scene:
            ink &= enlarged(self._scene.tolerance[around.window]) < contrast
        if self._outside is not None:
            ink &= ~enlarged(self._outside[around.window])
        theirs = enlarged(nearest_labels(labels) != number + 1) if others.any() else None
        count, numbers = cv2.connectedComponents(ink if theirs is None else ink & ~theirs)
        pieces, kept = np.asarray(numbers, np.int32), np.zeros(count, np.uint8)
        kept[pieces[enlarged(own) > 0]] = 1
        kept[0] = 0
        mask = kept[pieces]
        box = Box(*cv2.boundingRect(mask))
        if not box.width or area_of(mask := filled(mask[box.window])) < self.search.min_area:
            return None
        margin = box.grown(margin_of(*box[2:]), contrast.shape).window
        hidden = None
        if theirs is not None:
            hidden = theirs[margin] & cv2.dilate(ink[margin], _SQUARE, iterations=2)
        image = self._background.evened(pixels[margin], behind[margin], hidden)
        box = box._replace(x=box.x + window.x, y=box.y + window.y)
        return Cutout(box, mask, image, patch.clump, edges_of(box, self.searched))

    def _coarse_cutout(self, patch: Patch) -> Cutout:
        box = Box(*(self.search.factor * each for each in patch.box))
        mask = sampled(filled(patch.mask), box.height, box.width)
        image = self.pixels[box.grown(margin_of(*box[2:]), self.pixels.shape).window]
        return Cutout(box, mask, image, patch.clump, edges_of(box, self.searched))

    def cutouts(self) -> list[Cutout]:
        return list(filter(None, map(self.cut_out, range(len(self.patches)))))


def edges_of(box: Box, frame: Box) -> tuple[str, ...]:
    touched = {
        "left": box.x <= frame.x,
        "top": box.y <= frame.y,
        "right": box.x + box.width >= frame.x + frame.width,
        "bottom": box.y + box.height >= frame.y + frame.height,
    }
    return tuple(name for name, yes in touched.items() if yes)


def _is_all_specks(ink: np.ndarray) -> bool:
    most = _FEW_PIECES + ink.size / _PIXELS_A_PIECE
    # Each piece has at least one top left corner, and those are far quicker to count.
    corners = cv2.countNonZero(cv2.subtract(ink[1:, 1:], ink[:-1, 1:] | ink[1:, :-1]))
    return corners > most and cv2.connectedComponents(ink)[0] > most


def _without_shadows(contrast: np.ndarray, body: float, faint: float, factor: int) -> np.ndarray:
    """Marks what is as dark as a body, or as thin as a leg."""
    square = np.ones((2 * factor + 3,) * 2, np.uint8)
    thin = cv2.morphologyEx(contrast, cv2.MORPH_TOPHAT, square)
    return np.asarray(((contrast > body) | (thin > 0.4 * faint)).view(np.uint8))
