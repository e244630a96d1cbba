"""The readable images that a model learns from and is judged on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.data.errors import ImageError, TaxasieveError
from taxasieve.data.labels import class_codes
from taxasieve.formats.pixels import load_images
from taxasieve.prediction.preprocessing import SIZE_FEATURES, Particle, prepare


@dataclass(frozen=True)
class ImageSet:
    """Checked items. Everything in training refers to them by row number.

    A null label marks unlabelled background.
    """

    items: pl.DataFrame
    colour: bool

    @classmethod
    def of(cls, checked: pl.DataFrame) -> "ImageSet":
        """Use colour if more than 2% of the images have any."""
        return cls(checked, bool(checked["colour"].sum() > 0.02 * checked.height))

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each image's pixels."""
        return self.items["pixels"].to_numpy()

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.ascontiguousarray(self.items["measures"].to_numpy()[:, :SIZE_FEATURES])

    def codes(self, classes: list[str], otherwise: int = -1) -> np.ndarray:
        """Each row's position in `classes`."""
        return class_codes(self.items["label"], classes, otherwise)

    def particles(self, rows: np.ndarray, colour: bool = True) -> list[Particle]:
        """They have colour only if the set has."""
        colour &= self.colour
        items = self.items[rows].drop("pixel_hash")  # Checking it again would slow every epoch.
        particles = []
        for name, loaded in zip(items["id"], load_images(items, not colour), strict=True):
            if isinstance(loaded, ImageError):
                raise TaxasieveError(
                    f"{name} changed during training: {loaded}. Run the command again to go on."
                )
            particles.append(prepare(loaded, colour))
        return particles
