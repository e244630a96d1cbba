"""The page that shows the outlines on some frames."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.evaluation.pages import render
from taxasieve.extraction.rows import is_counted
from taxasieve.imaging.extracting.backgrounds import reduced
from taxasieve.imaging.extracting.kinds import Kind
from taxasieve.imaging.extracting.segmentation import Cutout
from taxasieve.store.images import Pixels
from taxasieve.store.particles.folder import read_preview

SHOWN = 12
_WIDEST, _ERRORS_SHOWN = 2400, 100
# Blue, green and red, as OpenCV orders them.
_COUNTED, _CLUMP, _UNCOUNTED = (255, 150, 0), (0, 110, 255), (190, 90, 220)


def drawn(pixels: Pixels, cutouts: Sequence[Cutout], kind: Kind) -> bytes:
    """A frame with its organisms outlined, as a JPEG file."""
    factor = min(-(-max(pixels.shape[:2]) // _WIDEST), *pixels.shape[:2])
    small = reduced(pixels, factor)
    canvas = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR if small.ndim == 2 else cv2.COLOR_RGB2BGR)
    width = 1 + (max(canvas.shape) > 900)
    for each in cutouts:
        colour = _UNCOUNTED if not is_counted(each, kind) else _CLUMP if each.clump else _COUNTED
        outlines = cv2.findContours(each.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        lines = [((line + each.box[:2]) // factor).astype(np.int32) for line in outlines]
        cv2.polylines(canvas, lines, True, colour, 1, cv2.LINE_AA)
        x, y, across, down = (side // factor for side in each.box)
        cv2.rectangle(canvas, (x - 4, y - 4), (x + across + 4, y + down + 4), colour, width)
    return cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def spread(count: int) -> set[int]:
    """Up to `SHOWN` of so many places, evenly apart."""
    return set(np.linspace(0, count - 1, min(count, SHOWN)).round().astype(int).tolist())


def page(parts: Sequence[Path], frames: pl.DataFrame, samples: pl.DataFrame) -> str:
    previews = list(filter(None, map(read_preview, parts)))
    kinds = frames.filter(pl.col("searched") > 0).group_by("kind", maintain_order=True)
    failed = frames.drop_nulls("error")
    return render(
        "particles.html",
        particles=frames["particles"].sum(),
        clumps=frames["clumps"].sum(),
        searched=frames["searched"].sum(),
        samples=samples.height,
        kinds=kinds.agg(pl.sum("searched", "particles"), pl.median("min_size_px")).to_dicts(),
        previews=[previews[place] for place in sorted(spread(len(previews)))],
        failed=failed.height,
        errors=failed["name", "error"].head(_ERRORS_SHOWN).rows(),
        notes=samples["sample", "note"].drop_nulls().head(_ERRORS_SHOWN).rows(),
    )
