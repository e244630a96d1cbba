"""Removes the scale bar and label that an instrument's software burns in under an organism."""

import re

import cv2
import numpy as np

from taxasieve.store.images import Pixels

# The usual height of a footer. Organisms can reach into it, and then less is cut.
_FOOTER, _TALLEST_FOOTER = 31, 100
# That of ifcb-tools, which prepares an IFCB's images for EcoTaxa.
_IFCB_FOOTER = 18
# From the bottom up, with 1 for a row that has ink: a margin, the bar, and a gap with its label.
_LAYOUT = re.compile(b"\0{1,12}(\1{1,6})(?:\0{1,9}(\1{4,16}))?\0\0")
# Grey levels from the background: ink, and the faintest trace of an organism.
_INK, _TRACE = 50, 16
# A bar starts near the left edge.
_SHORTEST_BAR, _STARTS = 8, range(2, 25)


def remove_scale_bar(pixels: Pixels) -> Pixels:
    """Cut off an image's footer if it holds a scale bar; else return the image unchanged."""
    if rows := fixed_footer(pixels):
        return pixels[:-rows]
    if len(pixels) < 24:
        return pixels
    grey = pixels if pixels.ndim == 2 else pixels[..., 1]
    darkest, brightest, _, _ = cv2.minMaxLoc(grey[-13:, : _STARTS.stop])
    if brightest - darkest <= _INK:  # As in most images, at a fraction of the cost.
        return pixels
    ground = int(grey[-1, 0])
    # Rows run upwards from here on.
    away = cv2.absdiff(grey[-_TALLEST_FOOTER:], (ground, 0, 0, 0))[::-1]  # type: ignore[call-overload]
    peaks = away.max(1)
    if not (found := _LAYOUT.match((peaks > max(_INK, int(peaks[:18].max()) // 3)).tobytes())):
        return pixels
    bottom, top = found.span(1)
    if not _is_bar(away[bottom:top], labelled=found[2] is not None):
        return pixels
    cut = max(top, found.end(2))
    # The UVP's footer is of one exact shade, and of any height. The picture's rows never are.
    ends = cut + int((peaks[cut:] > 0).argmax())
    if ends > cut + 2 and np.count_nonzero(away[ends]) > 0.4 * away.shape[1] and not peaks[0]:
        cut = ends
    elif len(pixels) > _FOOTER + 2 and peaks[cut:_FOOTER].max(initial=0) <= _TRACE:
        cut = max(cut, _FOOTER)
    return pixels[:-cut] if peaks[cut:].any() or len(pixels) > _TALLEST_FOOTER else pixels


def fixed_footer(pixels: Pixels) -> int:
    """The height of a footer that is always laid out alike; 0 if the image has none."""
    grey = pixels if pixels.ndim == 2 else pixels[..., 1]
    if len(grey) <= _IFCB_FOOTER + 2 or grey.shape[1] < 8:
        return 0
    if _has_cytoprocess_footer(grey):
        return _FOOTER
    return _IFCB_FOOTER if _has_ifcb_tools_footer(grey) else 0


def _has_cytoprocess_footer(grey: Pixels) -> bool:
    """In the picture's own grey, with a black bar 2 rows high, 5 pixels from the corner."""
    ground = int(grey[-1, 0])
    if len(grey) <= _FOOTER + 2 or ground < 2 * _TRACE or grey[-6, 5] > ground // 4:
        return False
    away = np.abs(grey[-_FOOTER:].astype(np.int16) - ground)
    bar, label = away[-7:-5, 5:], away[-24:-8, 5:]
    length = int((bar > 0.7 * ground).all(0).cumprod().sum())
    # JPEG blurs the picture into the footer's first rows.
    blank = away[-5:], away[-8], away[3:-24], away[3:, :5], bar[:, length:]
    clear = all(each.max(initial=0) <= max(_TRACE, ground // 5) for each in blank)
    return bool(clear and length >= 2 and label.max() > ground // 2)


def _has_ifcb_tools_footer(grey: Pixels) -> bool:
    """Pure white under a grey picture, with a black bar that starts 2 pixels from the left."""
    if grey[-1, 0] != 255 or grey[-4, 2] != 0:
        return False
    footer = grey[-_IFCB_FOOTER:]
    margins = footer[0].min() == footer[-1].min() == footer[-6:, :2].min() == 255
    return bool(margins and not footer[-4, 2:22].any() and np.median(grey[-_IFCB_FOOTER - 1]) < 255)


def _is_bar(rows: np.ndarray, labelled: bool) -> bool:
    """Whether the ink is one straight line of even shade, with at most a tick at each end."""
    peak = int(rows.max())
    ink = rows > peak // 2
    columns = np.flatnonzero(ink.any(0))
    left, length = int(columns[0]), len(columns)
    if length < _SHORTEST_BAR or columns[-1] - left + 1 != length:
        return False
    middle = rows[:, left + 2 : left + length - 2]
    line = middle[(middle > peak // 2).any(1)]
    if not line.size or left not in _STARTS:
        return False
    # Only JPEG blurs a bar, and then it is black or white. One without a label must be solid.
    solid = peak > 200 and line.min() > peak * (0.7 if labelled else 0.85)
    return bool(solid or (labelled and line.min() == peak))
