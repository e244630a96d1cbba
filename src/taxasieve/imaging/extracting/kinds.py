"""The kinds of frame, and how each is searched.

A contrast is the share of the background's light that a pixel lacks, from 0 to 1. In a dark field
it is the share of the way to white. The constants were chosen with `benchmarks.frames.finding
--dev`.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

KindName = Literal["tray", "scan", "flow", "video"]
# The search runs on a reduced frame, in which the smallest organism is so many pixels across.
_ACROSS = 4.5
# That frame keeps at least this many pixels on its short side, and has at most so many in all.
_FEWEST_ROWS, _MOST_PIXELS = 500, 40_000_000


@dataclass(frozen=True)
class Kind:
    name: KindName
    # An organism has some pixels of `clear` contrast, and reaches as far as those of `faint`.
    faint: float
    clear: float
    # The default for the smallest diameter: a share of the short side, within these pixels.
    smallest: tuple[float, float, float]
    # Pieces belong together across a gap of twice this many pixels of the reduced frame.
    reach: int
    # Two bodies are parted where they meet in a neck thinner than this share of the thinner one.
    # With a neck up to `doubtful_neck`, they are marked as a clump.
    neck: float
    doubtful_neck: float

    @property
    def is_still(self) -> bool:
        """Whether each frame must be its own background."""
        return self.name in ("tray", "scan")


TRAY = Kind("tray", 0.11, 0.28, (0.012, 6, math.inf), 1, 0.5, 0.8)
SCAN = Kind("scan", 0.05, 0.15, (0.006, 6, 20), 2, 0.3, 0.5)
FLOW = Kind("flow", 0.035, 0.11, (0.007, 7, 10), 4, 0.0, 0.2)
VIDEO = replace(FLOW, name="video")
KINDS: dict[str, Kind] = {each.name: each for each in (TRAY, SCAN, FLOW, VIDEO)}


@dataclass(frozen=True)
class Search:
    """How frames of one size are searched. `min_size` is a diameter in the frame's own pixels."""

    kind: Kind
    min_size: float
    # The frame is reduced by this whole number.
    factor: int
    # Pieces from this diameter are looked at. A larger `min_size` only leaves some organisms out,
    # and does not change how the others are found.
    finest: float

    @classmethod
    def of(cls, kind: Kind, shape: tuple[int, ...], min_size: float | None) -> "Search":
        height, width = shape[:2]
        share, least, most = kind.smallest
        usual = min(max(share * min(height, width), least), most)
        min_size = usual if min_size is None else min_size
        finest = min(min_size, usual)
        factor = min(round(finest / _ACROSS), round(min(height, width) / _FEWEST_ROWS))
        factor = max(factor, math.ceil((height * width / _MOST_PIXELS) ** 0.5))
        return cls(kind, min_size, factor, finest)

    @property
    def min_area(self) -> float:
        return math.pi / 4 * self.min_size**2
