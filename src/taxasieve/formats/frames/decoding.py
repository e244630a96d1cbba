"""From the file of a frame or a video to 8-bit pixels."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from taxasieve.core.errors import ImageError
from taxasieve.store.images import Pixels, normalised

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".wmv", ".mts", ".webm")
MAX_FRAME_PIXELS, _MAX_BYTES = 500_000_000, 2**31 - 1
# Cameras write a resolution too, but one that means nothing.
_SCANNER_DPI = 600
# A video's decoder may fail on this many frames in a row, and then go on.
_STUMBLES = 50
# FFmpeg would print its own complaints about a damaged video.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Header(NamedTuple):
    """What a frame's file says of it. Only a scanner gives `pixel_um`."""

    width: int
    height: int
    is_jpeg: bool
    pixel_um: float | None
    time: datetime | None


def read_header(path: str) -> Header:
    """`Image.open` is not used, since it refuses as many pixels as a scan has."""
    with open(path, "rb") as file:
        for kind in (JpegImageFile, PngImageFile, TiffImageFile, BmpImageFile):
            file.seek(0)
            with suppress(SyntaxError, OSError, ValueError, EOFError, Image.DecompressionBombError):
                return _header_of(kind(file))
    raise ImageError("the file is damaged, or not a PNG, JPEG, TIFF or BMP image")


def _header_of(image: Image.Image) -> Header:
    size, dpi = image.size, float(image.info.get("dpi", (0,))[0])
    # A PNG file would be decoded in the search for its EXIF.
    exif = Image.Exif() if image.format == "PNG" else image.getexif()
    facts = exif.get_ifd(ExifTags.IFD.Exif)
    turned = image.format == "JPEG" and exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    time = None
    with suppress(KeyError, ValueError, TypeError):
        taken = facts[ExifTags.Base.DateTimeOriginal] + facts.get(
            ExifTags.Base.OffsetTimeOriginal, "Z"
        )
        time = datetime.strptime(taken, "%Y:%m:%d %H:%M:%S%z").astimezone(UTC)
    if isinstance(image, TiffImageFile) and image.is_animated:
        image.seek(1)
        if image.size == size:
            raise ImageError("it holds several frames; save each as a file, or all as a video")
    scanned = dpi >= _SCANNER_DPI and ExifTags.Base.ExposureTime not in facts
    width, height = size[::-1] if turned else size
    return Header(width, height, image.format == "JPEG", 25_400 / dpi if scanned else None, time)


def read_frame(path: str, white: float | None = None) -> Pixels:
    """A photograph is turned upright, as programs for drawing boxes show it. `white`: `decode`."""
    header = read_header(path)
    if header.width * header.height > MAX_FRAME_PIXELS or os.path.getsize(path) > _MAX_BYTES:
        raise ImageError(
            f"it is larger than the limit of {MAX_FRAME_PIXELS // 10**6} megapixels or 2 GiB; "
            "scan it in parts"
        )
    try:
        # `imread` spares the memory of a scan's file. But it takes a JPEG file that was cut short
        # for whole, and on Windows it opens no path with accents.
        if header.is_jpeg or (os.name == "nt" and not path.isascii()):
            flags = cv2.IMREAD_ANYCOLOR if header.is_jpeg else cv2.IMREAD_UNCHANGED
            samples = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        else:
            samples = cv2.imread(path, cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise ImageError(f"it cannot be decoded: {error.err}") from error
    if samples is None:
        raise ImageError("the image is truncated or damaged")
    return normalised(samples, False, white, None)


class Video:
    """A video file. `frames` is how many it says that it has, or 0."""

    def __init__(self, path: str) -> None:
        self._path, capture = path, cv2.VideoCapture(path, cv2.CAP_FFMPEG)
        self.frames = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        readable, first = capture.read()
        if not readable:
            raise ImageError("the video is damaged, unfinished, or in a form that cannot be played")
        self.shape = first.shape

    def play(self) -> Iterator[Pixels]:
        capture, failures = cv2.VideoCapture(self._path, cv2.CAP_FFMPEG), 0
        while failures < _STUMBLES:
            readable, pixels = capture.read()
            failures = 0 if readable else failures + 1
            if readable and pixels.shape == self.shape:
                yield normalised(pixels, False, None, None)
