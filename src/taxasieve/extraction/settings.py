"""What the user asks of an extraction."""

import re
from dataclasses import dataclass

from taxasieve.core.errors import ImageError, TaxasieveError, listing
from taxasieve.imaging.extracting.kinds import KINDS, Kind, Search

_MICROMETRES = {"um": 1, "\u00b5m": 1, "\u03bcm": 1, "mm": 1000}
_SIZE = re.compile(rf"(?i)\s*(\d{{1,9}}(?:[.,]\d+)?)\s*(px|pixels?|{'|'.join(_MICROMETRES)})?\s*")
_SMALLEST_PIXELS = 3
NO_SCALE = "--min-size is in micrometres, but the size of a pixel is unknown; add --pixel-size"


@dataclass(frozen=True)
class Settings:
    """The smallest diameter is in `min_pixels` or in `min_um`, or is left to the kind of frame."""

    kind: str | None = None
    min_pixels: float | None = None
    min_um: float | None = None
    pixel_size: float | None = None
    sample: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise TaxasieveError(f"There is no kind '{self.kind}'. Choose from {listing(KINDS)}.")

    def search(
        self,
        kind: Kind,
        shape: tuple[int, ...],
        pixel_um: float | None,
        mesh_um: float | None = None,
    ) -> Search:
        """The last two are what the frames' own files state."""
        pixels, pixel_um = self.min_pixels, self.pixel_size or pixel_um
        if self.min_um and not pixel_um:
            raise ImageError(NO_SCALE)
        if pixel_um and not pixels and (micrometres := self.min_um or mesh_um):
            pixels = micrometres / pixel_um
        if pixels and pixels > min(shape[:2]):
            raise ImageError(
                f"the smallest size comes to {pixels:,.0f} pixels, which is more than the frame "
                "has; check --min-size, and that --pixel-size is in micrometres"
            )
        return Search.of(kind, shape, pixels and max(pixels, _SMALLEST_PIXELS))


def smallest(text: str | float | None) -> tuple[float | None, float | None]:
    """A --min-size as `min_pixels` and `min_um`."""
    if text is None:
        return None, None
    found = _SIZE.fullmatch(str(text))
    doubtful = found and re.fullmatch(r"[1-9]\d{0,2},\d{3}", found[1])
    if not found or doubtful or not (number := float(found[1].replace(",", "."))):
        raise TaxasieveError(
            f"--min-size '{text}' is not a size. Give a diameter such as 20px, 300um or 0.5mm."
        )
    unit = _MICROMETRES.get((found[2] or "").lower())
    return (None, number * unit) if unit else (number, None)
