"""Between the bytes of an image file and 8-bit pixels."""

import hashlib
import io
import warnings

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from taxasieve.data.errors import ImageError

# (height, width) for grey, (height, width, 3) in RGB order for colour.
Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512 * 2**20
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels; crop it to one organism"

# Work is spread over images by our own threads, and failures are reported by our own messages.
cv2.setNumThreads(0)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(data: bytes, grey: bool = False) -> Pixels:
    """Decode a PNG, JPEG, TIFF or BMP file. With `grey`, colour is dropped while decoding."""
    if not data:
        raise ImageError("the file is empty")
    try:
        # OpenCV decodes several times faster, but only Pillow tells the size without decoding.
        header = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "BMP"))
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is too large: {_TOO_LARGE}") from error
    except (OSError, ValueError) as error:
        raise ImageError("the file is damaged, or not a PNG, JPEG, TIFF or BMP image") from error
    if header.width * header.height > MAX_PIXELS:
        raise ImageError(f"the image is too large: {_TOO_LARGE}")
    plain = header.format == "JPEG" and grey
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION if plain else cv2.IMREAD_UNCHANGED
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ImageError("the image is truncated or damaged")
    return _normalised(pixels, grey)


def from_memory(image: np.ndarray | Image.Image, grey: bool = False) -> Pixels:
    """What `decode` gives for a lossless file of a Pillow image, or of a grey or RGB(A) array."""
    if isinstance(image, Image.Image):
        if image.mode not in ("L", "RGB", "RGBA", "I", "I;16", "F"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image = np.asarray(image)
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (3, 4))
    if not shaped or not image.size or image.dtype.kind not in "buif":
        raise ImageError(
            f"an array of shape {image.shape} and type {image.dtype} is no image; give numbers in "
            "the shape (height, width) or (height, width, 3)"
        )
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise ImageError(f"the image is too large: {_TOO_LARGE}")
    blue_first = image if image.ndim == 2 else image[..., [2, 1, 0, 3][: image.shape[2]]]
    return _normalised(np.ascontiguousarray(blue_first), grey)


def pixel_hash(pixels: Pixels) -> int:
    """64 bits that are equal for equal pixels, whatever the file's name or format."""
    digest = hashlib.sha256(pixels.shape[1].to_bytes(4) + pixels.tobytes()).digest()
    return int.from_bytes(digest[:8])


def _normalised(pixels: np.ndarray, grey: bool) -> Pixels:
    """From OpenCV's channel order, at any depth."""
    pixels = _eight_bit(pixels)
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] == 4:
        pixels = _flatten_alpha(pixels)
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if grey else cv2.COLOR_BGR2RGB))


def _eight_bit(pixels: np.ndarray) -> Pixels:
    """Scale deeper samples by the narrowest usual depth that holds them.

    Cameras store 10 to 14 bits in 16-bit files, which would be nearly black if divided by 257.
    """
    if pixels.dtype == np.uint8:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float32))
    peak = float(values[..., :3].max() if values.ndim == 3 else values.max())
    full = next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)
    return np.asarray(np.clip(values * (255 / full) + 0.5, 0, 255), np.uint8)


def _flatten_alpha(pixels: Pixels) -> Pixels:
    """Lay a cut-out on white, or on black if the organism itself is bright."""
    colour, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    bright = np.mean(cv2.mean(colour, mask=alpha)[:3]) > 200
    weight = alpha[..., None].astype(np.float32) / 255
    return np.asarray(colour * weight + (0 if bright else 255) * (1 - weight) + 0.5, np.uint8)


def encode_png(pixels: Pixels, longest: int | None = None) -> bytes:
    """Encode pixels as PNG, shrunk if their longer side exceeds `longest`."""
    image = Image.fromarray(pixels)
    if longest is not None:
        image.thumbnail((longest, longest))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
