"""Between the bytes of an image file and 8-bit pixels."""

import hashlib
import io
import warnings
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from taxasieve.core.errors import ImageError

# (height, width) for grey, (height, width, 3) in RGB order for colour.
Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512 * 2**20
BLANK = "the image is blank"
_TOO_LARGE = (
    f"the image is too large: more than the limit of {MAX_PIXELS // 10**6} megapixels; "
    "crop it to one organism, or give a scan to `taxasieve extract`"
)
# Large images are converted this many pixels at a time, as floats take four times the memory.
_STRIP_PIXELS = 2**20
# An image whose values differ by no more than this shows nothing.
_BLANK_RANGE = 2

# Work is spread over images by our own threads, and failures are reported by our own messages.
cv2.setNumThreads(0)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(
    data: bytes, grey: bool = False, white: float | None = None, usual: float | None = None
) -> Pixels:
    """Decode a PNG, JPEG, TIFF or BMP file. With `grey`, colour is dropped while decoding.

    `white` is the value that becomes 255 if it has over 8 bits. By default it is `white_of` it.
    `usual` is a model's own white, which takes its place for every image that fits that scale.
    """
    return normalised(raw_samples(data, grey), grey, white, usual)


def raw_samples(data: bytes, grey: bool = False) -> np.ndarray:
    """A file's values at their own depth, in OpenCV's channel order."""
    if not data:
        raise ImageError("the file is empty")
    try:
        # OpenCV decodes several times faster, but only Pillow tells the size without decoding.
        header = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "BMP"))
    except Image.DecompressionBombError as error:
        raise ImageError(_TOO_LARGE) from error
    except (OSError, ValueError) as error:
        raise ImageError("the file is damaged, or not a PNG, JPEG, TIFF or BMP image") from error
    if header.width * header.height > MAX_PIXELS:
        raise ImageError(_TOO_LARGE)
    plain = header.format == "JPEG" and grey
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION if plain else cv2.IMREAD_UNCHANGED
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ImageError("the image is truncated or damaged")
    return pixels


def from_memory(
    image: np.ndarray | Image.Image,
    grey: bool = False,
    white: float | None = None,
    usual: float | None = None,
) -> Pixels:
    """What `decode` gives for a lossless file of a Pillow image, or of a grey or RGB(A) array."""
    if isinstance(image, Image.Image):
        if image.width * image.height > MAX_PIXELS:
            raise ImageError(_TOO_LARGE)
        if image.mode not in ("L", "RGBA", "I", "I;16", "I;16B", "F"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image = np.asarray(image)
    if image.ndim > 1 and image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise ImageError(_TOO_LARGE)
    return from_array(image, grey, white, usual)


def from_array(image: np.ndarray, grey: bool, white: float | None, usual: float | None) -> Pixels:
    """As `from_memory`, at any size."""
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (3, 4))
    if not shaped or not image.size or image.dtype.kind not in "buif":
        raise ImageError(
            f"an array of shape {image.shape} and type {image.dtype} is no image; give numbers in "
            "the shape (height, width) or (height, width, 3)"
        )
    if image.dtype == np.uint8 and image.shape[2:] == (3,) and not grey:
        return np.ascontiguousarray(image)
    blue_first = image if image.ndim == 2 else image[..., [2, 1, 0, 3][: image.shape[2]]]
    return normalised(np.ascontiguousarray(blue_first), grey, white, usual)


def pixel_hash(pixels: Pixels) -> int:
    """64 bits that are equal for equal pixels, whatever the file's name or format."""
    digest = hashlib.sha256(pixels.shape[1].to_bytes(4) + pixels.tobytes()).digest()
    return int.from_bytes(digest[:8])


def has_colour(pixels: Pixels) -> bool:
    """Grey pictures are often saved with three channels, and JPEG tints them a little."""
    if pixels.ndim == 2:
        return False
    # NumPy is fifty times as quick across whole planes as along an axis of three.
    planes = pixels[::2, ::2].transpose(2, 0, 1).copy()
    return bool((np.ptp(planes, axis=0) > 12).mean() > 0.005)


def is_blank(pixels: Pixels) -> bool:
    for plane in (pixels,) if pixels.ndim == 2 else pixels.transpose(2, 0, 1):
        # A few rows nearly always settle it.
        for part in (plane[:: len(plane) // 4 + 1], plane):
            darkest, brightest, _, _ = cv2.minMaxLoc(part)
            if brightest - darkest > _BLANK_RANGE:
                return False
    return True


def white_of(samples: np.ndarray) -> float:
    """The top of the narrowest usual depth that holds these values.

    Cameras store 10 to 14 bits in 16-bit files, which would be nearly black if divided by 257.
    """
    colours = samples[..., :3] if samples.ndim == 3 else samples
    peak = float(colours.max(where=np.isfinite(colours), initial=0))
    return next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)


def _white_for(samples: np.ndarray, white: float | None, usual: float | None) -> float:
    own = white_of(samples)
    # Values from 0 to 1 are shares of white, and no dark image from a deep camera.
    fits = usual is not None and own <= usual and (own > 1 or usual <= 255)
    return (usual if fits else white) or own


def normalised(pixels: np.ndarray, grey: bool, white: float | None, usual: float | None) -> Pixels:
    """From OpenCV's channel order, at any depth. The other arguments are those of `decode`."""
    if pixels.dtype != np.uint8:
        pixels = _eight_bit(pixels, 255 / _white_for(pixels, white, usual))
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] == 4:
        pixels = _flatten_alpha(pixels)
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if grey else cv2.COLOR_BGR2RGB))


def _strips(pixels: np.ndarray) -> Iterator[slice]:
    rows = _STRIP_PIXELS // pixels.shape[1] + 1
    return (slice(top, top + rows) for top in range(0, len(pixels), rows))


def _eight_bit(pixels: np.ndarray, factor: float) -> Pixels:
    scaled = np.empty(pixels.shape, np.uint8)
    for rows in _strips(pixels):
        values = np.nan_to_num(pixels[rows].astype(np.float32), posinf=1e30, neginf=0)
        scaled[rows] = np.clip(values * factor + 0.5, 0, 255)
    return scaled


def _flatten_alpha(pixels: Pixels) -> Pixels:
    """Lay a cut-out on white, or on black if the organism itself is bright."""
    colour, alpha = np.ascontiguousarray(pixels[..., :3]), np.ascontiguousarray(pixels[..., 3])
    if alpha.min() == 255:
        return colour
    ground = 0 if np.mean(cv2.mean(colour, mask=alpha)[:3]) > 200 else 255
    for rows in _strips(colour):
        weight = alpha[rows, :, None].astype(np.float32) / 255
        colour[rows] = colour[rows] * weight + ground * (1 - weight) + 0.5
    return colour


def encode_png(pixels: Pixels, longest: int | None = None) -> bytes:
    """Encode pixels as PNG, shrunk if their longer side exceeds `longest`."""
    image = Image.fromarray(pixels)
    if longest is not None:
        image.thumbnail((longest, longest))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
