"""The readable images that a model learns from and is judged on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.pixels import load_unidentified
from taxasieve.imaging.examining import Decoding, examine
from taxasieve.imaging.preprocessing import SIZE_FEATURES, Particle
from taxasieve.store.pooling import class_codes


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
    def decoding(self) -> Decoding:
        return Decoding(self.colour, self.items.select(pl.max("model_white")).item())

    @cached_property
    def objects(self) -> np.ndarray:
        """Rows with one number are pictures of one object, which prediction answers together."""
        if "object" not in self.items:
            return np.arange(self.items.height)
        return self.items["object"].to_numpy()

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
        decoding = self.decoding._replace(colour=colour and self.colour)
        items = self.items[rows].drop("pixel_hash")  # Checking it again would slow every epoch.
        errors, _, viewer = examine(items, decoding, load_unidentified, blanks=True)
        for name, error in zip(items["id"], errors, strict=True):
            if error:
                raise TaxasieveError(
                    f"{name} changed during training: {error}. Run the command again to go on."
                )
        return list(viewer.particles)
