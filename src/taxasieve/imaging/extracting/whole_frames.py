"""Notices a whole frame that was given in place of an image of one organism."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.core.errors import ImageError, TaxasieveError, listing
from taxasieve.formats.frames.acquisitions import acquisition_in
from taxasieve.formats.frames.decoding import read_frame, read_header
from taxasieve.imaging.extracting.backgrounds import reduced, sampled, strongest
from taxasieve.imaging.extracting.kinds import SCAN, Search
from taxasieve.imaging.extracting.segmentation import Segmented
from taxasieve.store.images import MAX_PIXELS, Pixels
from taxasieve.store.items import Unit

WHOLE_FRAME = "it shows several separate organisms; cut them out with `taxasieve extract`"
# No frame has fewer pixels on its short side. One with more than the second may hold only two.
SMALLEST, _LARGE = 480, 1000
# In an image of one organism, that spans more than this share of the longer side.
_SPAN = 0.4
# A separate organism has this share of the largest one's ink. It lies this share of its own length
# from all others, and this share of the image's. The cells of a colony or a chain lie closer.
_INK, _GAP, _IMAGE_GAP = 0.04, 0.5, 0.03
# A body differs from the usual level by so many grey levels, and by this share of it.
_BODY_LEVELS, _BODY_SHARE = 25, 0.45
_SQUARE = np.ones((3, 3), np.uint8)
_MOST_COMPARED = 300
# Of so many images that are spread over an input, this share stops the command.
_PROBES, _MANY = 12, 0.25


def is_whole_frame(pixels: Pixels) -> bool:
    if (short := min(pixels.shape[:2])) < SMALLEST:
        return False
    if _has_one_large_body(small := reduced(pixels, max(short // 400, 1))):
        return False
    try:
        least = 0.01 * min(small.shape[:2])
        patches = Segmented(small, Search(SCAN, least, 1, least), rough=True).patches
    except ImageError:
        return False
    patches = sorted(patches, key=lambda each: -each.ink)[:_MOST_COMPARED]
    boxes = np.array([p.box for p in patches if p.ink >= _INK * patches[0].ink]).reshape(-1, 4)
    lengths, side = boxes[:, 2:].max(1), max(small.shape[:2])
    if len(boxes) < 2 or lengths[0] > _SPAN * side:
        return False
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    gaps = np.linalg.norm(
        np.maximum(starts[:, None] - ends, starts - ends[:, None]).clip(0), axis=2
    )
    np.fill_diagonal(gaps, np.inf)
    apart = gaps.min(1) > np.maximum(_GAP * lengths, _IMAGE_GAP * side)
    return bool(apart.sum() >= max(2 if short >= _LARGE else 3, len(boxes) / 10))


def _has_one_large_body(small: np.ndarray) -> bool:
    """The search would take it for the background or the table. No table reaches the middle."""
    grey = strongest(small)
    level = float(np.median(sampled(grey, 32, 32)))
    far = np.abs(grey - np.float32(level)) > max(_BODY_LEVELS, _BODY_SHARE * level)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(far.view(np.uint8), _SQUARE))
    down, across = (side // 4 for side in grey.shape)
    middle = np.unique(labels[down:-down, across:-across]).astype(int)
    return bool((boxes[middle[middle > 0], 2:4] > _SPAN * max(grey.shape)).any())


def refuse_frames_among(units: Sequence[Unit], inputs: Sequence[str], advice: str = "") -> None:
    """As `refuse_frames`, going by a few units. One whose size is unknown is an instrument's."""
    ends = np.cumsum([0, *(unit.size or 0 for unit in units)])
    places = np.arange(0, ends[-1], ends[-1] // _PROBES + 1)
    owners, rows = np.searchsorted(ends, places, "right") - 1, []
    for number in np.unique(owners):
        items, own = units[number].read().items, places[owners == number] - ends[number]
        rows.append(items[own[own < items.height]])
    if rows:
        refuse_frames(pl.concat(rows), inputs, advice)


def refuse_frames(items: pl.DataFrame, inputs: Sequence[str], advice: str = "") -> None:
    """Stop if the items are whole frames. A few among single organisms cost only their own rows."""
    paths = _probes(items)["path"].to_list()
    if (frames := list(filter(_is_frame, paths))) and len(frames) >= _MANY * len(paths):
        named = shlex.join(inputs) if len(inputs) < 4 else "INPUT..."
        advice = advice or (
            "Cut the organisms out first, and then give the folder `particles` in their place: "
            f"taxasieve extract {named} -o particles"
        )
        raise TaxasieveError(
            f"These are whole frames, and each would count as one organism: {listing(frames, 2)}. "
            + advice
        )


def _probes(items: pl.DataFrame) -> pl.DataFrame:
    plain = items.filter(pl.col("reader") == "file", pl.col("error").is_null())
    return plain.gather_every(-(-plain.height // _PROBES) or 1)


def _is_frame(path: str) -> bool:
    with suppress(ImageError, OSError):
        header = read_header(path)
        if min(header.width, header.height) < SMALLEST:
            return False
        if header.width * header.height > MAX_PIXELS:
            return header.pixel_um is not None
        # Most of an instrument's raw frames may be empty.
        folder, own = Path(path).parent, pl.Series([Path(path).name])
        beside = pl.Series([each.name for each in folder.glob("metadata.json")], dtype=pl.String)
        said = acquisition_in(folder, beside, own)[0]
        return bool(said and said.stated.facts) or is_whole_frame(read_frame(path))
    return False
