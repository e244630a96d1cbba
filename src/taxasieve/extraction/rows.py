"""A particle as a row of a table."""

from typing import Any

import cv2

from taxasieve.imaging.extracting.kinds import FLOW, Kind
from taxasieve.imaging.extracting.segmentation import Cutout
from taxasieve.imaging.extracting.sequences import is_counted_in_flow
from taxasieve.imaging.measuring.blobs import Blob
from taxasieve.imaging.measuring.lengths import body_length

_SOURCE = "outline in its frame"


def is_counted(cutout: Cutout, kind: Kind) -> bool:
    """A tray or a scan is the whole sample, and in a video each animal comes and goes once."""
    return kind != FLOW or is_counted_in_flow(cutout)


def described(cutout: Cutout, kind: Kind) -> dict[str, Any]:
    """Its box, its sizes in pixels, and its marks."""
    blob = Blob(cutout.mask)
    return cutout.box._asdict() | {
        "area_px": float(blob.area),
        "major_px": blob.major,
        "minor_px": blob.minor,
        "biovolume_px": blob.volume,
        "length_px": body_length(cutout.mask),
        "size_source": _SOURCE,
        "at_edge": bool(cutout.edges),
        "clump": cutout.clump,
        "counted": is_counted(cutout, kind),
    }


def png_of(cutout: Cutout) -> bytes:
    """OpenCV's encoder is several times as fast as Pillow's."""
    image = cutout.image
    return cv2.imencode(".png", image if image.ndim == 2 else image[..., ::-1])[1].tobytes()
