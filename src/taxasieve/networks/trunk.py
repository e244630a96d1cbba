"""What training needs to know of a kind of network. docs/new-network.md shows how to add one."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from taxasieve.imaging.viewing import Framing
from taxasieve.store.images import Pixels

# Weights use 7 bits, because processors without VNNI overflow on 8 and would answer differently.
WEIGHT_LEVELS = 63


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrunkSettings(Settings):
    """A configuration's `[network]`, without its fine-tuning."""

    backbone: str = "sievenet-2"
    weights: str | None = None
    pretrained: bool = True
    size: int = Field(default=80, ge=16, le=1024)
    cut: int = Field(default=1, ge=0, le=3)
    # "plain" is the papers' design: the mean of the last layer only, and no size features.
    design: Literal["multilayer", "plain"] = "multilayer"
    int8: bool = True


class Trunk(Protocol):
    """A network that turns frames into features. A subclass needs only `name` and `float_graph`.

    Its graphs are ONNX files from `pixels`, (n, side, side, 3 if colour else 1) uint8, to
    (n, features) float32. A graph may fix n at 1. Making a trunk reads and downloads nothing: its
    methods do that.
    """

    # The backbone that selects it.
    name: ClassVar[str]
    framing: ClassVar[Framing] = "square"
    # The side of a frame is rounded up to a multiple of this.
    patch: ClassVar[int] = 1
    # What it changes in the recipes of these names, nested as in a configuration file.
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # The settings that it follows, beside `backbone`, `weights`, `size` and `int8`.
    options: ClassVar[Collection[str]] = ()
    # The modules of the `train` extra that it needs.
    libraries: ClassVar[Sequence[str]] = ()
    # The module of training/finetuning that can fine-tune it. The first two run against the clock.
    tuning: ClassVar[Literal["sievenet", "dinov2", "by_epochs"] | None] = None
    # Whether its int8 graph is made from the user's frames, and kept only if it scores as well.
    checks_int8: ClassVar[bool] = False
    # Whether further views go only to doubtful images.
    spares_views: ClassVar[bool] = True
    # Of the validation answers that further views would change, this share then gets them. The
    # rest change for the worse as often as for the better.
    changes_by_views: ClassVar[float] = 0.8
    # The order in which a classifier takes the views, from 0, if not as they are numbered.
    view_order: ClassVar[tuple[int, ...]] = ()
    # The most turned or flipped views that are worth their time, in learning and in prediction.
    most_views: ClassVar[int] = 32
    # Whether it is quick on small frames, so that it can be a detector's first stage.
    suits_a_gate: ClassVar[bool] = True
    # The time of one view at 64 px and of making its graphs, with SieveNet's view as 1.
    view_cost: ClassVar[float] = 1
    export_cost: ClassVar[float] = 0

    settings: TrunkSettings
    colour: bool
    seed: int
    threads: int

    def __init__(
        self, settings: TrunkSettings, colour: bool = False, seed: int = 0, threads: int = 1
    ) -> None:
        """`seed` is for weights that start at random."""
        self.settings, self.colour, self.seed, self.threads = settings, colour, seed, threads

    @classmethod
    def offers(cls, backbone: str) -> bool:
        return backbone == cls.name

    @classmethod
    def backbones(cls) -> list[str]:
        """The names to suggest for a mistyped one."""
        return [cls.name]

    @property
    def side(self) -> int:
        return -(-self.settings.size // self.patch) * self.patch

    def weights_file(self) -> Path | None:
        """The file that it is made from, downloaded if need be. Its hash names cached features."""
        return None if self.settings.weights is None else Path(self.settings.weights)

    @abstractmethod
    def float_graph(self) -> bytes: ...

    def int8_graph(self, frames: Pixels | None) -> bytes | None:
        """None if it has none. With `checks_int8`, `frames` are of some training images."""
        return None

    def weights(self) -> Mapping[str, np.ndarray]:
        """What a model folder keeps for further training."""
        return {}

    def blocks(self) -> Sequence[tuple[int, float]]:
        """The width of each group of features, and its weight in the search for look-alikes.

        Without any, all features count alike.
        """
        return ()

    def pretraining_hashes(self) -> np.ndarray:
        """The pixel hashes of the labelled images that it was pretrained on, where known."""
        return np.zeros(0, np.uint64)
